"""Reading and writing CSV files."""

import warnings
from pathlib import Path
from typing import Any

import pandas as pd

from jsarsa.storage.files import replacing

_MISSING = ["", "nan", "NaN", "NULL", "#N/A"]
"""pandas would also take labels such as "None" and "NA" for gaps."""


def read_csv(path: Path, separator: str, decimal: str) -> pd.DataFrame:
    """Return the rows that are not blank, numbered as a spreadsheet would."""
    try:
        with warnings.catch_warnings(action="error", category=pd.errors.ParserWarning):
            frame = pd.read_csv(
                path,
                sep="\t" if separator in ("tab", "\\t") else separator,
                decimal=decimal,
                index_col=False,
                skipinitialspace=True,
                skip_blank_lines=False,
                keep_default_na=False,
                na_values=_MISSING,
                low_memory=False,
            )
    except pd.errors.ParserWarning:  # pandas would drop them.
        raise ValueError(f"a row has more cells than there are column names. {_ADVICE}") from None
    except UnicodeDecodeError:
        raise ValueError("the file is not UTF-8 text; save it as CSV UTF-8") from None
    except (pd.errors.ParserError, pd.errors.EmptyDataError) as error:
        raise ValueError(f"{str(error).strip()}. {_ADVICE}") from None
    if len(frame.columns) < 2:
        raise ValueError(f"the first line reads as one column or none. {_ADVICE}")
    if twice := [name for name in frame if f"{name}.1" in frame and f"{name}.0" not in frame]:
        raise ValueError(f"two columns are called {twice[0]!r}")
    frame.index += 2
    return frame.dropna(how="all")


_ADVICE = (
    "The first line must name the columns; where commas do not part them, give --separator, "
    "and perhaps --decimal"
)


def write_csv(frame: pd.DataFrame, path: Path) -> None:
    with replacing(path) as draft:
        draft.write_text(as_csv(frame), "utf-8")


def as_csv(frame: pd.DataFrame) -> str:
    """Write text so that no spreadsheet takes it for a formula."""

    def as_text(cell: Any) -> Any:
        formula = isinstance(cell, str) and cell.startswith(("=", "+", "-", "@", "\t", "\r"))
        return f"'{cell}" if formula else cell

    safe = frame.apply(
        lambda column: column if column.dtype.kind in "biuf" else column.map(as_text)
    )
    return safe.rename(columns=as_text).to_csv(index=False, lineterminator="\n")
