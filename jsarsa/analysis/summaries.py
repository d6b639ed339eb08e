"""A study's results as a table with a row for each setting."""

import math
from collections.abc import Mapping
from typing import Any

import xarray as xr

from jsarsa.analysis.statistics import TIME_AXES, headline, summarize


def summary(data: xr.Dataset, variable: str | None = None) -> Any:
    """Return a data frame with a row for each setting: means over runs, with 95% intervals.

    A mean is NaN unless every run has a value, and its `_runs` column counts those that have.
    """
    time, variable = next(x for x in TIME_AXES if x in data.dims), headline(data, variable)
    last = data.isel({time: slice(-max(1, data.sizes[time] // 10), None)})
    measures = {"mean": (data, variable), "final": (last, variable)}
    if variable == "returns":
        measures["final_length"] = (last, "lengths")
    if "evaluation" in data:
        measures["greedy"] = (data, "evaluation")
    found = {
        name: summarize(part, variable, over_time=True)
        for name, (part, variable) in measures.items()
    }
    if "reward_rate" in data and variable == "returns" and found["mean"]["estimate"].isnull().any():
        found["reward_rate"] = summarize(data, "reward_rate", over_time=True)
    columns = {name: data[name].sum("run") for name in ("diverged", "cut")}
    for name, one in found.items():
        columns |= {name: one["estimate"], f"{name}_low": one["low"], f"{name}_high": one["high"]}
    columns |= {f"{name}_runs": one["runs"] for name, one in found.items()}
    if "evaluation_cut" in data:
        columns["greedy_cut"] = data["evaluation_cut"].sum("run")
    table = xr.Dataset(columns).assign(runs=data.sizes["run"])
    frame = (table if table.dims else table.expand_dims("point")).to_dataframe().reset_index()
    first = [*(name for name in table.coords), "runs"]
    return frame[[*first, *columns]]


def with_margin(row: Mapping[str, Any], name: str) -> list[str]:
    """Return a row's mean and any margin, to the margin's second digit, or else its first."""
    mean, margin = row[name], row[f"{name}_high"] - row[name]
    if not margin > 1e-7 * abs(mean) or math.isinf(margin):
        return [f"{mean:.4g}" if abs(mean) < 1e4 else f"{mean:.0f}"]
    first = -math.floor(math.log10(margin))
    digits = max(0, first + (abs(mean) * 10**first < 1000))
    return [f"{mean:.{digits}f}", f"{margin:.{digits}f}"]
