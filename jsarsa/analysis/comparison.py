"""Comparing agents, each at its own best setting."""

import dataclasses
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import jax
import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.colors import to_hex

from jsarsa.agents.base import Agent
from jsarsa.analysis import latex
from jsarsa.analysis.curves import draw_sensitivity, learning_curves, new_axes
from jsarsa.analysis.statistics import (
    best_index,
    best_setting,
    criterion,
    fresh_key,
    paired_difference,
    ranking,
    setting_paths,
)
from jsarsa.analysis.summaries import summary, with_margin
from jsarsa.analysis.words import axis_name, setting_name
from jsarsa.core.checks import check_type
from jsarsa.core.names import suggestion
from jsarsa.studies.paths import at_point, check_contender
from jsarsa.studies.points import Settings, expand
from jsarsa.studies.sweep import sweep

TITLES = {"difference": "gap to the best", "final": "last tenth", "greedy": "greedy return"}


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """What `compare` returns. No figure in `data` or `table` is flattered by the tuning.

    Attributes:
        data: Each agent at its best setting, on fresh streams, along the axis `agent`.
        tuning: By name, the sweep that chose that setting.
        agents: By name, the agent at that setting.
    """

    data: xr.Dataset
    tuning: dict[str, xr.Dataset]
    agents: dict[str, Agent[Any]] = dataclasses.field(default_factory=dict)

    @property
    def winner(self) -> str:
        """The name of the agent that did best on the fresh streams."""
        return str(best_setting(self.data, **ranked_by(self))["agent"].item())

    def __repr__(self) -> str:
        return f"<Comparison of {len(self.tuning)} agents, won by {self.winner!r}>"

    def table(self) -> pd.DataFrame:
        """Return a row for each agent, the best first, with the columns of a study's summary.

        `difference` is from the winner, run by run.
        """
        data, variable = self.data, ranked_by(self)["variable"]
        order = ranking(data, **ranked_by(self))[1]
        best = data.isel(agent=order[0], drop=True)
        gap = paired_difference(data, best, variable, over_time=True)
        ends = {"difference": "estimate", "difference_low": "low", "difference_high": "high"}
        columns = {
            name: gap[end].values for name, end in (ends | {"difference_runs": "runs"}).items()
        }
        return summary(data, variable).assign(**columns).iloc[order].reset_index(drop=True)

    def latex(self) -> str:
        """Return the table as a `tabular` that needs no package, with 95% margins."""
        table = self.table()
        titles = {"mean": f"mean {axis_name(ranked_by(self)['variable'])}", **TITLES}
        titles = {name: title for name, title in titles.items() if name in table}
        rows = []
        for place, row in enumerate(table.to_dict("records")):
            cells = {name: _number(row, name) for name in titles}
            cells |= {} if place else {"difference": ""}
            failed = f" ({count} failed)" if (count := row["diverged"] + row["cut"]) else ""
            name = r"\textbf" * (not place) + latex.as_text(row["agent"] + failed)
            rows.append([name, latex.as_text(row["setting"]), *cells.values()])
        header = [latex.as_text(title) for title in ("agent", "best setting", *titles.values())]
        note = f"% Means of {self.data.sizes['run']} runs on fresh streams, with 95% intervals.\n"
        return note + latex.tabular("ll" + "r" * len(titles), header, rows)

    def curves(self, variable: str | None = None, *, ax: Axes | None = None) -> Axes:
        """Draw each agent's learning curve at its best setting."""
        data = self.data.drop_vars("setting")
        return learning_curves(data, variable or ranked_by(self)["variable"], ax=ax)

    def sensitivity(self, x: str, *, ax: Axes | None = None) -> Axes:
        """Draw the tuning runs against the number `x`, with each agent's other settings at best."""
        lines, numbers = [], numeric_paths(self)
        if x not in numbers:
            raise ValueError(f"no agent was tuned on a number {x!r}; {suggestion(x, numbers)}")
        for name, data in self.tuning.items():
            if x in data.coords and data[x].dtype.kind in "iuf":
                found, order = ranking(data, **ranked_by(self))
                flat = found.to_dataframe(list(found["estimate"].dims)).reset_index().iloc[order]
                lines.append(flat.drop_duplicates(x)[[x, *found]].assign(agent=name))
        best = pd.concat(lines).set_index(["agent", x]).to_xarray()
        best = best.reindex(agent=[name for name in self.tuning if name in best["agent"]])
        axes = new_axes(ax)
        places = (list(self.tuning).index(name) for name in best["agent"].values)
        axes.set_prop_cycle(color=[to_hex(f"C{place}") for place in places])  # As in `curves`.
        return draw_sensitivity(axes, best, x, ranked_by(self)["variable"])


def _number(row: Mapping[str, Any], name: str) -> str:
    if row[f"{name}_runs"] < row["runs"]:
        return f"{row[f'{name}_runs']} of {row['runs']} runs"
    cut = f" ({count} cut)" if (count := row.get(f"{name}_cut")) else ""
    return "$" + r" \pm ".join(with_margin(row, name)) + "$" + cut


def best_points(comparison: Comparison) -> dict[str, int]:
    """Return the place of each agent's best setting in its sweep."""
    ranked = ranked_by(comparison)
    return {name: best_index(data, **ranked)[1] for name, data in comparison.tuning.items()}


def ranked_by(comparison: Comparison) -> dict[str, Any]:
    about = comparison.data.attrs
    return {"variable": about["ranked_by"], "lowest": bool(about["lowest"])}


def numeric_paths(comparison: Comparison) -> list[str]:
    """Return the numbers for which some agent tried several values."""
    values = [data[path] for data in comparison.tuning.values() for path in setting_paths(data)]
    found = (x.name for x in values if x.dtype.kind in "iuf" and len(np.unique(x)) > 1)
    return list(map(str, dict.fromkeys(found)))


def compared(
    tuning: dict[str, xr.Dataset],
    rerun: Callable[[str, int], xr.Dataset],
    variable: str | None = None,
    lowest: bool = False,
) -> Comparison:
    """`rerun(name, index)` gives one point of a sweep on fresh streams, along an axis `point`."""
    if variable is None:
        variable, lowest = criterion(*tuning.values())
    again, settings = [], []
    for name, data in tuning.items():
        fresh = rerun(name, best_index(data, variable, lowest)[1]).isel(point=0)
        again.append(fresh.reset_coords(drop=True))
        settings.append(setting_name(fresh, setting_paths(data)))
    data = xr.concat(again, "agent", data_vars="all", join="exact")
    data = data.assign_coords(agent=list(tuning), setting=("agent", settings))
    return Comparison(data.assign_attrs(ranked_by=variable, lowest=int(lowest)), tuning)


def compare(
    agents: Mapping[str, Agent[Any] | tuple[Agent[Any], Settings]],
    env: Any,
    key: jax.Array,
    *,
    variable: str | None = None,
    lowest: bool = False,
    checkpoint: Any = None,
    **options: Any,
) -> Comparison:
    """Tune each agent on its own grid, and train its best setting again on fresh streams.

    Args:
        agents: By name, an agent and the settings that `sweep` is to try, or an agent alone.
        env: What they all learn.
        key: Run i has the same random streams in every agent.
        variable: What is to be best on average over training. By default it is the return; the
            reward rate if no episode ends; or the shortest episodes if all earn the same.
        lowest: Whether the lowest `variable` wins.
        checkpoint: A folder from which the same call resumes.
        **options: Those of `sweep`, such as `episodes` and `runs`.

    Examples:
        >>> grid = {"q.step_size": [0.1, 0.9]}
        >>> expected = agent.replace(target=jsarsa.Expected())
        >>> agents = {"Sarsa": (agent, grid), "Expected Sarsa": (expected, grid)}
        >>> cliff = jsarsa.envs.CliffWalking()
        >>> found = jsarsa.analysis.compare(agents, cliff, key, episodes=100, runs=8)
        >>> print(found.winner, found.table()["setting"][0])
        Expected Sarsa α = 0.9
    """
    if not check_type("compare(agents, env, key): agents", agents, Mapping):
        raise ValueError("compare needs at least one agent")
    entries = {name: x if isinstance(x, tuple) else (x, [{}]) for name, x in agents.items()}
    for name, (agent, settings) in entries.items():  # Before any training.
        check_contender(name, settings)
        for point in expand(settings):
            at_point(check_type(name, agent, Agent), env, point)
    tuned = {}

    def swept(name: str, stage: str, key: jax.Array, settings: Settings) -> xr.Dataset:
        folder = checkpoint and Path(checkpoint, f"{stage}-{list(entries).index(name)}")
        return sweep(entries[name][0], env, key, settings, checkpoint=folder, **options)

    def rerun(name: str, index: int) -> xr.Dataset:
        point = expand(entries[name][1])[index]
        tuned[name] = at_point(entries[name][0], env, point)[0]
        return swept(name, "fresh", fresh_key(key), [point])

    tuning = {name: swept(name, "tuning", key, entry[1]) for name, entry in entries.items()}
    return dataclasses.replace(compared(tuning, rerun, variable, lowest), agents=tuned)
