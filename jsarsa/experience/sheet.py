"""Users' columns, read so that every complaint names its row and column."""

import unicodedata
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jsarsa.core.checks import LARGEST_FLOAT

_FLAGS = {"true": 1, "yes": 1, "false": 0, "no": 0}
_LIKE_A_NUMBER = r"[-+−(]?[$€£]?[\d.,' ]*\d([eE][-+]?\d+)?[%)]?"


class Column(NamedTuple):
    """`values` has a leading axis of rows, which users know by `rows`."""

    name: str
    values: Any
    rows: Any

    def only(self, rows: np.ndarray) -> Column:
        return self if rows.all() else Column(self.name, self.values[rows], self.rows[rows])

    def refuse(self, wrong: Any, problem: str) -> None:
        if not np.any(wrong):
            return
        row, *inside = np.unravel_index(np.argmax(wrong), np.shape(wrong))
        value = self.values[(row, *inside) if inside else row]
        shown = repr(value) if isinstance(value, str) else str(value)
        held = "is empty or NaN" if np.all(pd.isna(value)) else f"holds {shown}, {problem}"
        raise ValueError(f"row {self.rows[row]}, column {self.name!r} {held}")

    @property
    def is_numeric(self) -> bool:
        return isinstance(self.values, np.ndarray) and self.values.dtype.kind in "biuf"

    @property
    def has_labels(self) -> bool:
        """Whether it holds names. One that is spelled like a number would be ambiguous."""
        if self.is_numeric or isinstance(self.values, pd.Categorical):
            return not self.is_numeric
        texts = pd.Series(pd.unique(self.values)).dropna().astype(str).str.strip()
        return not (texts.str.fullmatch(_LIKE_A_NUMBER) | texts.isin(["True", "False"])).any()

    def numbers(self, words: Mapping[str, int] = {}, problem: str = "") -> np.ndarray:
        """Return finite numbers. `words` may stand for some."""
        found = self.values
        if not self.is_numeric:
            codes, distinct = pd.factorize(self.values)
            spelled = [words.get(str(x).strip().lower(), x) for x in distinct]
            parsed = pd.to_numeric(pd.Series([*spelled, np.nan], dtype=object), errors="coerce")
            found = parsed.to_numpy(float)[codes]
        if found.dtype.kind == "f":
            with np.errstate(over="ignore"):
                self.refuse(~(abs(found) <= LARGEST_FLOAT), problem or "which is no finite number")
        return found

    def flags(self) -> np.ndarray:
        found = self.numbers(_FLAGS, problem := "which is neither true nor false")
        if found.dtype != bool:
            self.refuse((found != 0) & (found != 1), problem)
        return found.astype(bool)

    def distinct(self) -> tuple[np.ndarray, list[Any]]:
        codes, distinct = pd.factorize(self.values)
        self.refuse(codes < 0, "")
        return codes, [x.strip() if isinstance(x, str) else x for x in distinct.tolist()]

    def codes(self, labels: Sequence[Any]) -> np.ndarray:
        """Return the place of each row's label among `labels`, in any letter case, or −1."""
        places = {_folded(label): place for place, label in enumerate(labels)}
        places |= {label: place for place, label in enumerate(labels)}
        codes, names = self.distinct()
        return np.array([places.get(x, places.get(_folded(x), -1)) for x in names], "i")[codes]


def _folded(label: Any) -> Any:
    return unicodedata.normalize("NFKC", label).casefold() if isinstance(label, str) else label


def labels_of(*columns: Column) -> tuple[Any, ...]:
    """Return the declared categories in their order, and then any other labels, sorted."""
    declared = dict.fromkeys(
        label for one in columns for label in getattr(one.values, "categories", ())
    )
    spellings: dict[Any, Any] = {}
    for column in columns:
        codes, names = column.distinct()
        for code, name in enumerate(names):
            if name not in declared and spellings.setdefault(_folded(name), name) != name:
                other = spellings[_folded(name)]
                column.refuse(codes == code, f"but another row has {other!r}; use one spelling")
    return (*declared, *sorted(spellings.values(), key=lambda x: (isinstance(x, str), x)))


def _plain_name(name: Any) -> str:
    return str(name).strip().lower().replace(" ", "_")


class Sheet:
    """A DataFrame or a mapping of columns, whose names match in any letter case."""

    def __init__(self, data: Any) -> None:
        if not isinstance(data, pd.DataFrame | Mapping):
            raise TypeError(
                f"the columns must be a DataFrame or a dict of arrays, got {type(data).__name__}; "
                "read a file with pandas.read_csv"
            )
        self.data = data
        self.rows: Any = getattr(data, "index", None)

    def find(self, name: Any) -> Any:
        """Return the sheet's own spelling of a name, or None."""
        found = [x for x in self.data if _plain_name(x) == _plain_name(name)]
        if len(found) > 1 and found.count(name) != 1:
            raise ValueError(f"there are {len(found)} columns called {name!r}: {found}")
        return name if name in found else next(iter(found), None)

    def columns(self, role: str, names: Any) -> list[Column]:
        """Return those with these names. A dict or tuple of arrays gives one for each."""
        found = []
        for name in names if isinstance(names, list | tuple) else [names]:
            if (own := self.find(name)) is None:
                raise ValueError(
                    f"there is no column {name!r} among {[str(x) for x in self.data][:30]}; "
                    f"name the one that holds {role}, by the keyword or option of that name"
                )
            found += self._unpacked(str(own).strip(), self.data[own])
        return found

    def column(self, role: str, name: Any) -> Column:
        first, *rest = self.columns(role, name)
        if rest or first.values.ndim > 1:
            raise ValueError(f"column {first.name!r} must have one value in each row, as {role}")
        return first

    def _unpacked(self, name: str, given: Any) -> list[Column]:
        if isinstance(given, Mapping):
            return [x for key in sorted(given) for x in self._unpacked(f"{name}.{key}", given[key])]
        if isinstance(given, tuple) and given and np.ndim(given[0]):
            return [x for i, part in enumerate(given) for x in self._unpacked(f"{name}[{i}]", part)]
        if isinstance(getattr(given, "dtype", None), pd.CategoricalDtype):
            values = pd.Categorical(given)
        elif isinstance(given, list | tuple | pd.Series):
            values = pd.Series(given).to_numpy()
        else:
            values = np.asarray(given)
        if not values.ndim or not len(values):
            raise ValueError(f"column {name!r} has no rows")
        self.rows = pd.RangeIndex(len(values)) if self.rows is None else self.rows
        if len(values) != len(self.rows):
            raise ValueError(
                f"column {name!r} has {len(values):,} rows, and others have {len(self.rows):,}"
            )
        if values.dtype == object and values.ndim == 1 and np.ndim(values[0]):
            shape = np.shape(values[0])
            blank = np.full(shape, np.nan)
            cells = [blank if x is None or np.shape(x) != shape else x for x in values]
            values = np.array(cells)
        return [Column(name, values, self.rows)]
