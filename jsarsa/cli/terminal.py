"""Printing a study's results."""

import numpy as np
import xarray as xr
from rich import box
from rich.console import Console
from rich.table import Table

from jsarsa.cli.route import show_route
from jsarsa.cli.summary import headline_variable, summary
from jsarsa.cli.text import printable
from jsarsa.envs.grids import GridWorld

MAX_PRINTED_ROWS = 30


def show(data: xr.Dataset, grid: GridWorld | None, console: Console) -> None:
    console.print(printable(data.attrs["description"]), style="bold")
    if grid is not None:
        show_route(grid, data, console)
    frame, what = (
        summary(data),
        headline_variable(data).replace("returns", "return").replace("_", " "),
    )
    titles = {"mean": f"mean {what}", "final": "last tenth", "final_length": "its lengths"}
    titles = {
        name: title for name, title in (titles | {"greedy": "greedy"}).items() if name in frame
    }
    failures = [name for name in ("diverged", "cut") if frame[name].any()]
    leading = [*frame.columns[: frame.columns.get_loc("runs")], *failures]
    table = Table(
        box=box.SIMPLE_HEAD,
        padding=(0, 0, 0, 1),
        caption=f"{data.sizes['run']:,} runs; 95% intervals",
    )
    for title in (*leading, *titles.values()):
        table.add_column(printable(str(title).replace(".", ".\n")), overflow="fold")
    shown = frame if len(frame) <= MAX_PRINTED_ROWS else frame.nlargest(MAX_PRINTED_ROWS, "mean")
    for row in shown.to_dict("records"):
        cells = (_interval(row[name], row[f"{name}_high"]) for name in titles)
        table.add_row(*(printable(row[name]) for name in leading), *cells)
    console.print(table)
    if len(shown) < len(frame):
        failed = sum(frame[name].sum() for name in failures)
        console.print(
            f"The best {len(shown)} of {len(frame)} settings; {failed} runs failed in all."
        )
    if "optimal" in data:
        console.print(
            f"With no exploration, the best possible {what} is {float(data['optimal']):.4g}."
        )


def _interval(estimate: float, high: float) -> str:
    return f"{estimate:.4g}" + (
        f" ± {float(f'{high - estimate:.2g}'):g}" if np.isfinite(high) else ""
    )
