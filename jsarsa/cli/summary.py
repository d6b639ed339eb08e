"""A study's results as a table with a row for each setting."""

from typing import Any

import xarray as xr

from jsarsa import analysis
from jsarsa.analysis.statistics import TIME_AXES


def headline_variable(data: xr.Dataset) -> str:
    return "returns" if data["returns"].notnull().any() else "reward_rate"


def summary(data: xr.Dataset) -> Any:
    """Return a data frame with a row for each setting: means over runs, with 95% intervals."""
    time = next(axis for axis in TIME_AXES if axis in data.dims)
    last = data.isel({time: slice(-max(1, data.sizes[time] // 10), None)})
    measures = {"mean": (data, headline_variable(data)), "final": (last, headline_variable(data))}
    if headline_variable(data) == "returns":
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
