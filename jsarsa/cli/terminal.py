"""Printing a study's results."""

from typing import Any

import numpy as np
import pandas as pd
from rich.console import Console

from jsarsa.analysis.comparison import Comparison, ranked_by
from jsarsa.analysis.statistics import (
    at_index,
    best_setting,
    criterion,
    headline,
    ranking,
    setting_paths,
)
from jsarsa.analysis.summaries import with_margin
from jsarsa.analysis.words import axis_name, setting_name, value_name
from jsarsa.cli.findings import Findings, main_data
from jsarsa.cli.route import show_route
from jsarsa.cli.text import print_columns, printable
from jsarsa.envs.grids import GridWorld

MAX_PRINTED_ROWS = 30
_MEASURES = {"returns": "return", "lengths": "length", "reward_rate": "reward rate"}


def show(found: Findings, frame: pd.DataFrame, grid: GridWorld | None, console: Console) -> None:
    """`frame` is the summary of `found`."""
    data, compares = main_data(found), isinstance(found, Comparison)
    console.print(printable(data.attrs["description"]), style="bold")
    if grid is not None:
        show_route(grid, data, console)
    what = _MEASURES[data.attrs["ranked_by"] if compares else headline(data)]
    titles = {"mean": f"mean {what}", "difference": "gap to the best", "final": "last tenth"}
    titles |= {"final_length": "final length", "greedy": "greedy", "reward_rate": "reward rate"}
    left_out = "final_length" if compares else None  # To fit one table.
    titles = {name: title for name, title in titles.items() if name in frame and name != left_out}
    runs, shown = data.sizes["run"], frame
    notes = [f"{runs:,} runs; 95% intervals." if runs > 1 else "One run, and so no intervals."]
    if isinstance(found, Comparison):
        notes += _of_comparison(found)
    elif len(frame) > 1:
        variable, lowest = criterion(data)
        summary, order = ranking(data, variable, lowest=lowest)
        best = setting_name(at_index(summary, order[0]), setting_paths(data))
        notes.append(f"The best is {best}, by its mean {axis_name(variable)}.")
        if len(frame) > MAX_PRINTED_ROWS:
            shown, failed = frame.iloc[order[:MAX_PRINTED_ROWS]], frame[["diverged", "cut"]].sum()
            notes.append(
                f"The best {len(shown)} of {len(frame)}; {failed.sum()} runs failed in all."
            )

    rows, plus_minus = shown.to_dict("records"), " +/- " if console.options.ascii_only else " ± "
    paths = frame.columns[: frame.columns.get_loc("runs")]
    labels = {path: [value_name(path, row[path]) for row in rows] for path in paths}
    numbers = {
        name: list(map(str, shown[name])) for name in ("diverged", "cut") if frame[name].any()
    }
    alike: dict[str, list[str]] = {}
    for name, title in titles.items():
        cells = [_cell(row, name, plus_minus) for row in rows]
        if len(set(cells)) == 1 and " " not in cells[0] and runs * len(rows) > 1:
            alike.setdefault(cells[0], []).append(title)
        else:
            numbers[title] = ["", *cells[1:]] if name == "difference" else cells
    if labels or numbers:
        print_columns(console, labels, numbers)
    notes += [f"In every run, {' = '.join(names)} = {value}." for value, names in alike.items()]
    if any((shown[f"{name}_runs"] < shown["runs"]).any() for name in titles):
        notes.append("? counts the runs that ended an episode there. Their mean would mislead.")
    if "greedy_cut" in shown and shown["greedy_cut"].any():
        notes.append("(cut) counts greedy episodes that never ended. Only their first steps count.")
    if "optimal" in data:
        optimal = float(data["optimal"])
        notes.append(f"With no exploration, the best possible {what} is {optimal:.4g}.")
    console.print(printable("\n".join(notes)), soft_wrap=True)


def _of_comparison(found: Comparison) -> list[str]:
    measure = axis_name(ranked_by(found)["variable"])
    notes = [f"The best is {found.winner}, by its mean {measure} on streams that tuning never saw."]
    for name, data in found.tuning.items():
        best = best_setting(data, **ranked_by(found))
        for path in setting_paths(data):
            tried = np.unique(data[path])
            if tried.dtype.kind in "iuf" and len(tried) > 2 and best[path].item() in tried[[0, -1]]:
                notes.append(f"{name} is best at an end of its grid: {setting_name(best, [path])}.")
    return notes


def _cell(row: dict[Any, Any], name: str, plus_minus: str) -> str:
    if (runs := row[f"{name}_runs"]) < row["runs"]:
        return f"? {runs} of {row['runs']}"
    cut = f" ({count} cut)" if (count := row.get(f"{name}_cut")) else ""
    return plus_minus.join(with_margin(row, name)) + cut
