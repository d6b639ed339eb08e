"""Printing a way through a grid, with cells numbered from 1."""

import numpy as np
import xarray as xr
from rich.console import Console
from rich.text import Text

from jsarsa.analysis.routes import ending, greedy_route, legal_values
from jsarsa.cli.text import print_columns
from jsarsa.envs.grids import MOVE_NAMES, GridWorld

ARROWS, ASCII_ARROWS = "↑→↓←↗↘↙↖", "^>v</\\/\\"
MAX_PRINTED_STEPS = 40


def steps_text(count: int) -> str:
    return f"{count:,} step" + "s" * (count != 1)


def grid_text(
    grid: GridWorld, actions: dict[int, int], console: Console, agent: int | None = None
) -> Text | None:
    """Return the cells, with `actions` as arrows and the `agent` as @; None if they do not fit."""
    cells, text = grid.cells, Text()
    digits, arrows = len(str(cells.size)), ASCII_ARROWS if console.options.ascii_only else ARROWS
    if cells.shape[1] * (digits + 3) > console.width or len(cells) > MAX_PRINTED_STEPS:
        return None
    for state, kind in enumerate(cells.ravel().tolist()):
        text.append("\n  " if state and not state % cells.shape[1] else "  ")
        number = f"{state + 1:>{digits}}"
        if state == agent:
            text.append(f"{number}@", "bold reverse")
        elif state in actions:
            text.append(number + arrows[actions[state]], "bold green")
        else:
            text.append(number, "dim").append(kind.replace(".", " "))
    return text


def show_route(grid: GridWorld, data: xr.Dataset, console: Console) -> None:
    q = legal_values(grid, data["learned_values"])
    route, end, loops = greedy_route(grid, q)
    outcome = f"then loops back to cell {end + 1}" if loops else ending(grid, end)
    console.print(f"\nThe first run's greedy route takes {steps_text(len(route))} and {outcome}.\n")
    if (text := grid_text(grid, route, console)) is not None:
        console.print(text)
    if len(route) <= MAX_PRINTED_STEPS:

        def cell(state: int, action: int) -> Text:
            number = f"{q[state, action]:.4g}" if q[state, action] > -np.inf else "-"
            return Text(f"{number} *", "bold green") if action == route[state] else Text(number)

        names = enumerate(MOVE_NAMES[: q.shape[1]])
        columns = {name: [cell(state, action) for state in route] for action, name in names}
        print_columns(console, {"cell": [str(state + 1) for state in route]}, columns)
    if "exact_values" in data:
        error, floor = abs(q - data["exact_values"].values), np.isin(grid.cells.ravel(), ["S", "."])
        along = error[list(route), list(route.values())]
        console.print(
            f"Distance from the exact values: at most {along.max():.3g} along the route, and "
            f"{np.nanmean(error[floor]):.3g} on average over all pairs."
        )
