"""Writing a study's CSV summary and figures. No user's code is needed here."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.figure import Figure

from jsarsa import analysis
from jsarsa.analysis.statistics import headline, ranking
from jsarsa.cli.folder import Folder
from jsarsa.cli.summary import summary
from jsarsa.cli.tables import write_csv
from jsarsa.cli.text import printable
from jsarsa.envs.grids import GridWorld
from jsarsa.storage.files import replacing

MAX_CURVES = 10


def _best_curves(data: xr.Dataset, variable: str, ax: Any) -> None:
    overall, order = ranking(data, variable, lowest=variable == "lengths")
    if len(order) > MAX_CURVES:
        best = np.unravel_index(order[:MAX_CURVES], overall["runs"].shape)
        rows = zip(overall["runs"].dims, best, strict=True)
        data = data.isel({axis: xr.Variable("setting", index) for axis, index in rows})
        measure = variable.replace("_", " ")
        ax.set_title(f"The best {MAX_CURVES} of {len(order)} settings, by mean {measure}", size=9)
    analysis.learning_curves(data, variable, ax=ax)


def _figures(data: xr.Dataset, grid: GridWorld | None) -> dict[str, Callable[[Any], Any]]:
    variable, axes = headline(data), [str(axis) for axis in data["cut"].dims if axis != "run"]
    axes.sort(key=lambda axis: data[axis].dtype.kind not in "iuf")  # Numbers go along x.
    # Where every episode earns the same, progress shows in how long it takes.
    curve = "lengths" if data["returns"].min() == data["returns"].max() else variable
    figures: dict[str, Callable[[Any], Any]] = {
        "curves.png": lambda ax: _best_curves(data, curve, ax)
    }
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
    write_csv(summary(data), folder.summary)
    figures = _figures(data, grid)
    for name, draw in figures.items():
        figure = Figure(figsize=(6.4, 4.4), layout="constrained")
        draw(figure.add_subplot())
        figure.suptitle(printable(data.attrs["description"]).plain[:80], parse_math=False, size=10)
        with replacing(folder.path / name) as draft:
            figure.savefig(draft, dpi=130)
    return [folder.path / name for name in figures]
