"""Writing a study's tables and figures. No user's code is needed here."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib import rc_context
from matplotlib.figure import Figure

from jsarsa import analysis
from jsarsa.analysis.comparison import Comparison, numeric_paths
from jsarsa.analysis.statistics import criterion, ranking
from jsarsa.analysis.values import draw_surface
from jsarsa.analysis.words import axis_name, plain
from jsarsa.cli.findings import Findings, main_data
from jsarsa.cli.folder import Folder
from jsarsa.cli.tables import write_csv
from jsarsa.envs.grids import GridWorld
from jsarsa.storage.files import replacing

MAX_CURVES, SIZE = 10, (6.4, 4.4)
type Drawing = Callable[[Figure], Any]


def _best_curves(data: xr.Dataset, variable: str, lowest: bool, figure: Figure) -> None:
    ax = figure.add_subplot()
    if data["cut"].size > MAX_CURVES * data.sizes["run"]:
        overall, order = ranking(data, variable, lowest=lowest)
        best = np.unravel_index(order[:MAX_CURVES], overall["runs"].shape)
        rows = zip(overall["runs"].dims, best, strict=True)
        data = data.isel({axis: xr.Variable("setting", index) for axis, index in rows})
        title = f"The best {MAX_CURVES} of {len(order)} settings, by mean {axis_name(variable)}"
        ax.set_title(title, size=9)
    analysis.learning_curves(data, variable, ax=ax)


def _blackjack(q: Any, figure: Figure) -> None:
    for ax, usable_ace in zip(figure.subplots(1, 2), (True, False), strict=True):
        analysis.blackjack_policy(q, usable_ace=usable_ace, ax=ax)


def _cost_to_go(best: xr.DataArray, figure: Figure) -> None:
    ax, labels = figure.add_subplot(projection="3d"), ("position", "velocity")
    draw_surface(ax, best["position"], best["velocity"], best, True, labels)


def _of_study(data: xr.Dataset, grid: GridWorld | None) -> dict[str, Drawing]:
    (variable, lowest), axes = criterion(data), [str(x) for x in data["cut"].dims if x != "run"]
    axes.sort(key=lambda axis: data[axis].dtype.kind not in "iuf")  # Numbers go along x.

    def on_axes(draw: Callable[..., Any], *arguments: Any) -> Drawing:
        return lambda figure: draw(*arguments, ax=figure.add_subplot())

    figures: dict[str, Drawing] = {"curves": partial(_best_curves, data, variable, lowest)}
    if grid is not None:
        figures["policy"] = on_axes(analysis.policy_arrows, grid, data["learned_values"])
    if "blackjack_values" in data:
        figures["policy"] = partial(_blackjack, data["blackjack_values"].values)
    if "surface" in data:
        figures["cost-to-go"] = partial(_cost_to_go, data["surface"])
    if axes and axes != ["point"] and data[axes[0]].dtype.kind in "iuf":
        figures["sensitivity"] = on_axes(analysis.sensitivity, data, axes[0], variable)
    if len(axes) == 2:
        figures["heat-map"] = on_axes(analysis.heat_map, data, *axes, variable)
    return figures


def _of_comparison(found: Comparison) -> dict[str, Drawing]:
    paths = numeric_paths(found)

    def sensitivity(figure: Figure) -> None:
        columns = min(len(paths), 3)
        rows = -(-len(paths) // columns)
        figure.set_size_inches(SIZE[0] * (1 + columns) / 2, SIZE[1] * rows)
        for place, path in enumerate(paths, 1):
            found.sensitivity(path, ax=figure.add_subplot(rows, columns, place))

    figures: dict[str, Drawing] = {"curves": lambda figure: found.curves(ax=figure.add_subplot())}
    return figures | ({"sensitivity": sensitivity} if paths else {})


def write_report(
    found: Findings, frame: pd.DataFrame, grid: GridWorld | None, folder: Folder
) -> list[str]:
    """Write the summary `frame` and the pictures, and return the files' names."""
    write_csv(frame, folder.path / "summary.csv")
    names, endings = ["summary.csv"], ["png"]
    if isinstance(found, Comparison):
        with replacing(folder.path / "table.tex") as draft:
            draft.write_text(found.latex(), "utf-8")
        names, endings, figures = [*names, "table.tex"], ["png", "pdf"], _of_comparison(found)
    else:
        figures = _of_study(found, grid)
    for stem, draw in figures.items():
        figure = Figure(figsize=SIZE, layout="constrained")
        draw(figure)
        title = figure.suptitle(plain(main_data(found).attrs["description"][:80]), size=11)
        for name in (f"{stem}.{ending}" for ending in endings):
            title.set_visible(name.endswith("png"))  # A paper gives its own caption.
            # Publishers refuse matplotlib's usual Type 3 fonts.
            with replacing(folder.path / name) as draft, rc_context({"pdf.fonttype": 42}):
                figure.savefig(draft, dpi=130)
            names.append(name)
    return names
