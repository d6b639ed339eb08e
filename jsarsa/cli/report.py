"""Turning stored results into tables, text and pictures. No user's code is needed here."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.figure import Figure
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from jsarsa import analysis
from jsarsa.analysis.statistics import TIME_AXES
from jsarsa.cli.folder import Folder
from jsarsa.cli.route import show_route
from jsarsa.envs.grids import GridWorld
from jsarsa.training.archive import replacing

MAX_CURVES = 10
MAX_PRINTED_ROWS = 30


def printable(text: Any) -> Text:
    """Return a user's text with nothing in it that a terminal or Rich would act on."""
    return Text("".join(c if c.isprintable() or c == "\n" else repr(c)[1:-1] for c in str(text)))


def _variable(data: xr.Dataset) -> str:
    return "returns" if data["returns"].notnull().any() else "reward_rate"


def summary(data: xr.Dataset) -> Any:
    """Return a data frame with a row for each setting: means over runs, with 95% intervals."""
    time = next(axis for axis in TIME_AXES if axis in data.dims)
    last = data.isel({time: slice(-max(1, data.sizes[time] // 10), None)})
    measures = {"mean": (data, _variable(data)), "final": (last, _variable(data))}
    if _variable(data) == "returns":
        measures["final_length"] = (last, "lengths")
    if "evaluation" in data:
        measures["greedy"] = (data, "evaluation")
    columns = {name: data[name].sum("run") for name in ("diverged", "cut")}
    for name, (part, variable) in measures.items():
        found = analysis.summarize(part, variable, over_time=True)
        columns |= {
            name: found["estimate"],
            f"{name}_low": found["low"],
            f"{name}_high": found["high"],
        }
    table = xr.Dataset(columns).assign(runs=data.sizes["run"])
    frame = (table if table.dims else table.expand_dims("point")).to_dataframe().reset_index()
    first = [*(name for name in table.coords), "runs"]
    return frame[[*first, *columns]]


def _figures(data: xr.Dataset, grid: GridWorld | None) -> dict[str, Callable[[Any], Any]]:
    variable, axes = _variable(data), [str(axis) for axis in data["cut"].dims if axis != "run"]
    axes.sort(key=lambda axis: data[axis].dtype.kind not in "iuf")  # Numbers go along x.
    shown = data
    if data["cut"].size > MAX_CURVES * data.sizes["run"]:
        best = (
            analysis.summarize(data, variable, over_time=True)["estimate"]
            .fillna(-np.inf)
            .argmax(...)
        )
        shown = data.isel({axis: [int(index)] for axis, index in best.items()})
    # Where every episode earns the same, progress shows in how long it takes.
    curve = "lengths" if data["returns"].min() == data["returns"].max() else variable
    figures = {"curves.png": lambda ax: analysis.learning_curves(shown, curve, ax=ax)}
    if grid is not None:
        figures["policy.png"] = lambda ax: analysis.policy_arrows(
            grid, data["learned_values"], ax=ax
        )
    if axes and axes != ["point"]:
        figures["sensitivity.png"] = lambda ax: analysis.sensitivity(data, axes[0], variable, ax=ax)
    if len(axes) == 2:
        figures["heat-map.png"] = lambda ax: analysis.heat_map(
            data, axes[0], axes[1], variable, ax=ax
        )
    return figures


def write_report(data: xr.Dataset, grid: GridWorld | None, folder: Folder) -> list[Path]:
    """Write the CSV summary and the pictures, and return the pictures' paths."""

    def as_text(cell: Any) -> Any:
        formula = isinstance(cell, str) and cell.startswith(("=", "+", "-", "@", "\t", "\r"))
        return f"'{cell}" if formula else cell

    with replacing(folder.summary) as draft:
        summary(data).map(as_text).rename(columns=as_text).to_csv(draft, index=False)
    figures = _figures(data, grid)
    for name, draw in figures.items():
        figure = Figure(figsize=(6.4, 4.4), layout="constrained")
        draw(figure.add_subplot())
        figure.suptitle(printable(data.attrs["description"]).plain[:80], parse_math=False, size=10)
        with replacing(folder.path / name) as draft:
            figure.savefig(draft, dpi=130)
    return [folder.path / name for name in figures]


def show(data: xr.Dataset, grid: GridWorld | None, console: Console) -> None:
    console.print(printable(data.attrs["description"]), style="bold")
    if grid is not None:
        show_route(grid, data, console)
    frame, what = summary(data), _variable(data).replace("returns", "return").replace("_", " ")
    titles = {"mean": f"mean {what}", "final": "last tenth", "final_length": "its lengths"}
    titles = {
        name: title for name, title in (titles | {"greedy": "greedy"}).items() if name in frame
    }
    failures = [name for name in ("diverged", "cut") if frame[name].any()]
    leading = [*frame.columns[: frame.columns.get_loc("runs")], *failures]
    table = Table(box=box.SIMPLE_HEAD, caption=f"{data.sizes['run']:,} runs; 95% intervals")
    for title in (*leading, *titles.values()):
        table.add_column(printable(title), overflow="fold")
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
