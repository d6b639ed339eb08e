"""Estimates over runs, with confidence intervals."""

from collections.abc import Mapping
from typing import Any

import jax
import numpy as np
import xarray as xr
from scipy import special

from jsarsa.agents.base import Agent
from jsarsa.core.checks import check_number
from jsarsa.core.names import suggestion
from jsarsa.studies.points import Settings, expand
from jsarsa.studies.sweep import sweep

TIME_AXES = ("episode", "step")
_TRIMMED = {"mean": 0.0, "iqm": 0.25}
_RERUN_STREAM = 0xF8E5


def headline(data: xr.Dataset, variable: str | None = None) -> str:
    """Return `variable`; by default the returns, or the reward rate if no episode ever ended."""
    if variable is None:
        continuing = "reward_rate" in data and not data["returns"].notnull().any()
        return "reward_rate" if continuing else "returns"
    if variable not in data:
        raise ValueError(f"no variable {variable!r}; {suggestion(variable, map(str, data))}")
    return variable


def summarize(
    data: xr.Dataset,
    variable: str | None = None,
    *,
    over_time: bool = False,
    statistic: str = "mean",
    confidence: float = 0.95,
) -> xr.Dataset:
    """Reduce the axis of runs to an estimate and its interval.

    Args:
        data: From `sweep` or `Result.dataset`.
        variable: What to estimate: by default `returns`, or `reward_rate` if no episode ended.
        over_time: First average each run over its episodes or windows.
        statistic: `"mean"`, with Student's interval, or `"iqm"`, the mean of the middle half,
            with Tukey and McLaughlin's.
        confidence: The interval's coverage.

    Returns:
        `estimate`, `low` and `high`, which are NaN unless every run has a value: those that
        have none, as they ended no episode, are seldom like the rest. `runs` is the number that
        have one, and `partial` the estimate from those alone. `failed` is the number that
        diverged or were cut; whatever they earned until then is in the estimate.

    Examples:
        >>> data = xarray.Dataset({"returns": (("run", "episode"), [[1.0, 5.0], [3.0, 7.0]])})
        >>> data["diverged"] = data["cut"] = ("run", [False, False])
        >>> print(jsarsa.analysis.summarize(data)["estimate"].values)
        [2. 6.]
    """
    if statistic not in _TRIMMED:
        raise ValueError(f"unknown statistic {statistic!r}; {suggestion(statistic, _TRIMMED)}")
    variable = headline(data, variable)
    values = data[variable].astype(float)
    if over_time:
        values = values.mean([axis for axis in TIME_AXES if axis in values.dims])
    options = {
        "trim": _TRIMMED[statistic],
        "confidence": check_number("confidence", confidence, 0, 1),
    }
    partial, margin, runs = xr.apply_ufunc(
        _trimmed_mean, values, input_core_dims=[["run"]], output_core_dims=[[]] * 3, kwargs=options
    )
    failed = data["diverged"] | data["cut"]
    if f"{variable}_cut" in data:
        failed = failed | (data[f"{variable}_cut"] > 0)
    estimate = partial.where(runs == data.sizes["run"])
    interval = {"low": estimate - margin, "high": estimate + margin}
    counts = {"runs": runs, "failed": failed.sum("run")}
    return xr.Dataset({"estimate": estimate, **interval, "partial": partial, **counts})


def _trimmed_mean(values: np.ndarray, trim: float, confidence: float) -> tuple[np.ndarray, ...]:
    """Work along the last axis, skipping NaN. With no trim this is the usual t interval."""
    ordered = np.sort(values, axis=-1)
    runs = (~np.isnan(ordered)).sum(-1, keepdims=True)
    dropped, rank = (trim * runs).astype(int), np.arange(values.shape[-1])
    kept, present = runs - 2 * dropped, rank < runs
    winsorized = np.take_along_axis(ordered, np.clip(rank, dropped, runs - dropped - 1), -1)

    def total(array: np.ndarray, where: np.ndarray) -> np.ndarray:
        return np.sum(array, axis=-1, where=where, keepdims=True)

    with np.errstate(invalid="ignore", divide="ignore"):
        estimate = total(ordered, (rank >= dropped) & (rank < runs - dropped)) / kept
        squares = total((winsorized - total(winsorized, present) / runs) ** 2, present)
        error = np.sqrt(squares / (kept * (kept - 1)))
    margin = special.stdtrit(np.maximum(kept - 1, 1), (1 + confidence) / 2) * error
    return estimate[..., 0], margin[..., 0], runs[..., 0]


def paired_difference(
    first: xr.Dataset, second: xr.Dataset, variable: str | None = None, **options: Any
) -> xr.Dataset:
    """Summarize `first − second` run by run; `options` are those of `summarize`.

    Runs with the same key and number share their random streams, so this is often much tighter
    than two separate intervals. `failed` counts the pairs in which either run failed.
    """
    first, second = xr.align(first, second, join="exact")
    variable = headline(first, variable)
    marks = [name for name in ("diverged", "cut", f"{variable}_cut") if name in first]
    flags = {name: (first[name] > 0) | (second.get(name, 0) > 0) for name in marks}
    return summarize(
        xr.Dataset({variable: first[variable] - second[variable], **flags}), variable, **options
    )


def ranking(
    data: xr.Dataset, variable: str | None = None, *, lowest: bool = False
) -> tuple[xr.Dataset, np.ndarray]:
    """Return the summary over time, and its flat indices from the best setting to the worst."""
    summary = summarize(data, variable, over_time=True)
    score = summary["partial"].values.ravel() * (1 if lowest else -1)
    # A setting must not win by losing its worst runs.
    lacking = np.maximum(summary["failed"], data.sizes["run"] - summary["runs"])
    return summary, np.lexsort((score, np.ravel(lacking)))


def _best_index(data: xr.Dataset, variable: str | None, lowest: bool) -> tuple[xr.Dataset, int]:
    summary, order = ranking(data, variable, lowest=lowest)
    if not summary["runs"].any():
        raise ValueError(
            f"no run has a value of {headline(data, variable)}, so no setting is best; where "
            'episodes never end, rank by "reward_rate"'
        )
    return summary, int(order[0])


def best_setting(
    data: xr.Dataset, variable: str | None = None, *, lowest: bool = False
) -> xr.Dataset:
    """Return the summary of the setting with the best mean over time, with its coordinates.

    `variable` is that of `summarize`. Only the settings with the fewest runs that failed or have
    no value compete. The winner's estimate is biased by its selection; `rerun_best` gives one
    that is not.
    """
    summary, index = _best_index(data, variable, lowest)
    estimate = summary["estimate"]
    return summary.isel(
        dict(zip(estimate.dims, np.unravel_index(index, estimate.shape), strict=True))
    )


def rerun_best(
    data: xr.Dataset,
    agent: Agent,
    env: Any,
    key: jax.Array,
    settings: Settings,
    *,
    variable: str | None = None,
    lowest: bool = False,
    **options: Any,
) -> xr.Dataset:
    """Train the winner of `best_setting` again on fresh random streams.

    `data` is the whole result of `sweep(agent, env, key, settings, ...)`, and `options` are the
    keyword arguments of the new sweep, such as `episodes` and `runs`.
    """
    (summary, index), points = _best_index(data, variable, lowest), expand(settings)
    shape = tuple(map(len, settings.values())) if isinstance(settings, Mapping) else (len(points),)
    if summary["estimate"].shape != shape:
        raise ValueError(f"data has {summary['estimate'].shape} settings, but settings has {shape}")
    fresh = jax.random.fold_in(key, _RERUN_STREAM)
    return sweep(agent, env, fresh, [points[index]], **options).isel(point=0)
