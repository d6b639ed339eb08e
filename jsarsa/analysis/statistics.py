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
_BLOCK = 2**22


def headline(data: xr.Dataset, variable: str | None = None) -> str:
    """Return `variable`; by default the returns, or the reward rate if no episode ever ended."""
    if not isinstance(data, xr.Dataset):
        raise TypeError(
            f"data must come from sweep or result.dataset(), got a {type(data).__name__}"
        )
    if variable is None:
        continuing = "reward_rate" in data and not data["returns"].notnull().any()
        return "reward_rate" if continuing else "returns"
    if variable not in data:
        raise ValueError(f"no variable {variable!r}; {suggestion(variable, map(str, data))}")
    return variable


def criterion(*datasets: xr.Dataset) -> tuple[str, bool]:
    """Return what tells settings apart, and whether the lowest wins.

    Where every episode earns the same, progress shows in how long it takes.
    """
    if all(headline(data) == "reward_rate" for data in datasets):
        return "reward_rate", False
    ends = [f.reduce(data["returns"].values, None) for data in datasets for f in (np.fmin, np.fmax)]
    return ("lengths", True) if np.fmin.reduce(ends) == np.fmax.reduce(ends) else ("returns", False)


def setting_paths(data: xr.Dataset) -> list[str]:
    """Return the paths that a sweep varied."""
    axes = set(data["cut"].dims) - {"run"}
    return [str(name) for name, values in data.coords.items() if axes & set(values.dims)]


def fresh_key(key: jax.Array) -> jax.Array:
    return jax.random.fold_in(key, _RERUN_STREAM)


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
    values = data[variable]
    if over_time and (time := [axis for axis in TIME_AXES if axis in values.dims]):
        values = xr.apply_ufunc(_mean_of_known, values, input_core_dims=[time])
    options = {
        "trim": _TRIMMED[statistic],
        "confidence": check_number("confidence", confidence, 0, 1),
    }
    partial, margin, runs = xr.apply_ufunc(
        _estimate, values, input_core_dims=[["run"]], output_core_dims=[[]] * 3, kwargs=options
    )
    failed = data["diverged"] | data["cut"]
    if f"{variable}_cut" in data:
        failed = failed | (data[f"{variable}_cut"] > 0)
    estimate = partial.where(runs == data.sizes["run"])
    interval = {"low": estimate - margin, "high": estimate + margin}
    counts = {"runs": runs, "failed": failed.sum("run")}
    return xr.Dataset({"estimate": estimate, **interval, "partial": partial, **counts})


def _mean_of_known(values: np.ndarray) -> np.ndarray:
    """As `nanmean` along the last axis, which would copy them all."""
    means = np.asarray(values.mean(-1, dtype=float))
    if (gaps := np.isnan(means)).any():
        rows = values[gaps]
        with np.errstate(invalid="ignore"):
            means[gaps] = np.nansum(rows, -1, float) / (~np.isnan(rows)).sum(-1)
    return means


def _estimate(values: np.ndarray, trim: float, confidence: float) -> tuple[np.ndarray, ...]:
    """Return the estimate, margin and runs along the last axis, a little of `values` at a time."""
    rows = np.atleast_2d(values)
    found = np.empty((3, *rows.shape[:-1]))
    size = max(1, _BLOCK // rows.shape[-1])
    for outer in np.ndindex(rows.shape[:-2]):
        for first in range(0, rows.shape[-2], size):
            block = (*outer, slice(first, first + size))
            numbers = rows[block].astype(float)
            if trim or np.isnan(numbers).any():
                found[:, *block] = _trimmed_mean(numbers, trim)
            else:
                found[:, *block] = _mean(numbers)
    estimate, error, kept = found.reshape(3, *values.shape[:-1])
    margin = special.stdtrit(np.maximum(kept - 1, 1), (1 + confidence) / 2) * error
    return estimate, margin, (~np.isnan(values)).sum(-1)


def _mean(values: np.ndarray) -> np.ndarray:
    runs = values.shape[-1]
    with np.errstate(invalid="ignore", divide="ignore"):
        error = np.sqrt(values.var(-1) / (runs - 1))
    return np.stack([values.mean(-1), error, np.full(len(values), runs)])


def _trimmed_mean(values: np.ndarray, trim: float) -> np.ndarray:
    """Return the mean, its error and the values kept, skipping NaN. With no trim it is `_mean`."""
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
    return np.stack([estimate, error, kept])[..., 0]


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


def best_index(data: xr.Dataset, variable: str | None, lowest: bool) -> tuple[xr.Dataset, int]:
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
    return at_index(*best_index(data, variable, lowest))


def at_index(summary: xr.Dataset, index: int) -> xr.Dataset:
    runs = summary["runs"]
    return summary.isel(dict(zip(runs.dims, np.unravel_index(index, runs.shape), strict=True)))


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
    (summary, index), points = best_index(data, variable, lowest), expand(settings)
    shape = tuple(map(len, settings.values())) if isinstance(settings, Mapping) else (len(points),)
    if summary["estimate"].shape != shape:
        raise ValueError(f"data has {summary['estimate'].shape} settings, but settings has {shape}")
    return sweep(agent, env, fresh_key(key), [points[index]], **options).isel(point=0)
