"""Printing a study's results."""

from typing import Any

import numpy as np
import xarray as xr
from rich import box
from rich.console import Console
from rich.table import Table

from jsarsa.analysis.statistics import headline, ranking
from jsarsa.cli.route import show_route
from jsarsa.cli.summary import summary
from jsarsa.cli.text import printable
from jsarsa.envs.grids import GridWorld

MAX_PRINTED_ROWS = 30


def show(data: xr.Dataset, grid: GridWorld | None, console: Console) -> None:
    console.print(printable(data.attrs["description"]), style="bold")
    if grid is not None:
        show_route(grid, data, console)
    frame, what = summary(data), headline(data).replace("returns", "return").replace("_", " ")
    titles = {"mean": f"mean {what}", "final": "last tenth", "final_length": "its lengths"}
    titles |= {"greedy": "greedy", "reward_rate": "reward rate"}
    titles = {name: title for name, title in titles.items() if name in frame}
    failures = [name for name in ("diverged", "cut") if frame[name].any()]
    leading = [*frame.columns[: frame.columns.get_loc("runs")], *failures]
    table = Table(
        box=box.SIMPLE_HEAD,
        padding=(0, 0, 0, 1),
        caption=f"{data.sizes['run']:,} runs; 95% intervals",
    )
    for title in (*leading, *titles.values()):
        table.add_column(printable(str(title).replace(".", ".\n")), overflow="fold")
    few = len(frame) <= MAX_PRINTED_ROWS
    shown = frame if few else frame.iloc[ranking(data)[1][:MAX_PRINTED_ROWS]]
    plus_minus = "+/-" if console.options.ascii_only else "±"
    for row in shown.to_dict("records"):
        cells = (_cell(row, name, plus_minus) for name in titles)
        table.add_row(*(printable(row[name]) for name in leading), *cells)
    console.print(table)
    if any((shown[f"{name}_runs"] < shown["runs"]).any() for name in titles):
        console.print("? Only so many runs ended an episode there, and their mean would mislead.")
    if "greedy_cut" in shown and shown["greedy_cut"].any():
        console.print("(cut) So many greedy episodes never ended; only their first steps count.")
    if not few:
        failed = sum(frame[name].sum() for name in failures)
        console.print(
            f"The best {len(shown)} of {len(frame)} settings; {failed} runs failed in all."
        )
    if "optimal" in data:
        console.print(
            f"With no exploration, the best possible {what} is {float(data['optimal']):.4g}."
        )


def _cell(row: dict[str, Any], name: str, plus_minus: str) -> str:
    if (runs := row[f"{name}_runs"]) < row["runs"]:
        return f"? {runs} of {row['runs']}"
    text, margin = f"{row[name]:.4g}", row[f"{name}_high"] - row[name]
    text += f" {plus_minus} {float(f'{margin:.2g}'):g}" if np.isfinite(margin) else ""
    return text + (f" ({cut} cut)" if (cut := row.get(f"{name}_cut")) else "")
