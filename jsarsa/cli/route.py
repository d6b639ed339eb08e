"""Printing the greedy route through a grid, with cells numbered from 1."""

import numpy as np
import xarray as xr
from rich import box
from rich.console import Console
from rich.markup import escape
from rich.table import Table

from jsarsa.analysis.values import legal_values
from jsarsa.envs.grids import MOVE_NAMES, GridWorld
from jsarsa.envs.outcomes import decode

ARROWS, ASCII_ARROWS = "↑→↓←↗↘↙↖", "^>v</\\/\\"
MAX_PRINTED_STEPS = 40


def greedy_route(grid: GridWorld, q: np.ndarray) -> tuple[dict[int, int], int | None]:
    """Return the action in each state along the likeliest route, and its end; None for a loop."""
    chances, best = grid.outcomes.probability, legal_values(grid, q).argmax(1)
    successor = grid.outcomes.successor.reshape(chances.shape)
    route, state = {}, int(grid.outcomes.start_state[0])
    while state not in route:
        route[state] = action = int(best[state])
        there, ended = decode(successor[state, action, chances[state, action].argmax()])
        state = int(there)
        if ended:
            return route, state
    return route, None


def show_route(grid: GridWorld, data: xr.Dataset, console: Console) -> None:
    q, cells = legal_values(grid, data["learned_values"]), grid.cells
    route, end = greedy_route(grid, q)
    outcome = "and then loops" if end is None else f"and ends in cell {end + 1}"
    console.print(f"\nThe first run's greedy route takes {len(route)} steps {outcome}.\n")
    digits, arrows = len(str(cells.size)), ASCII_ARROWS if console.options.ascii_only else ARROWS
    marks = {state: escape(arrows[action]) for state, action in route.items()}
    if cells.shape[1] * (digits + 3) <= console.width and len(cells) <= MAX_PRINTED_STEPS:
        for states in np.arange(cells.size).reshape(cells.shape):
            console.print("".join(_cell(s, cells.flat[s], marks, digits) for s in states))
    if len(route) <= MAX_PRINTED_STEPS:
        table = Table("cell", *MOVE_NAMES[: q.shape[1]], box=box.SIMPLE_HEAD)
        for state, best in route.items():
            row = [f"{value:.4g}" if value > -np.inf else "-" for value in q[state]]
            row[best] = f"[bold green]{row[best]} *[/]"
            table.add_row(str(state + 1), *row)
        console.print(table)
    if "exact_values" in data:
        error = abs(q - data["exact_values"].values)
        along, floor = error[list(route), list(route.values())], np.isin(cells.ravel(), ["S", "."])
        console.print(
            f"Distance from the exact values: at most {along.max():.3g} along the route, and "
            f"{np.nanmean(error[floor]):.3g} on average over all pairs."
        )


def _cell(state: int, kind: str, marks: dict[int, str], digits: int) -> str:
    if state in marks:
        return f"  [bold green]{state + 1:>{digits}}{marks[state]}[/]"
    return f"  [dim]{state + 1:>{digits}}[/]{' ' if kind == '.' else kind}"
