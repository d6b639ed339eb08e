"""The points of a sweep, and their labels in its dataset."""

import dataclasses
import itertools
import math
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import jax
import numpy as np

from jsarsa.core.checks import check_count, check_key, check_number
from jsarsa.core.printing import given_settings
from jsarsa.storage.description import digest

MAX_SETTINGS = 10**6
Settings = Mapping[str, Sequence[Any]] | Sequence[Mapping[str, Any]]


def expand(settings: Settings) -> list[dict[str, Any]]:
    """Return every point, in the order of the dataset's axes."""
    if not isinstance(settings, Mapping):
        points = [dict(point) for point in settings]
        if not points or any(point.keys() != points[0].keys() for point in points):
            raise ValueError(
                "a list of points must not be empty, and each must name the same paths"
            )
        return points
    for name, values in settings.items():
        if isinstance(values, str) or not hasattr(values, "__len__") or not len(values):
            raise ValueError(f"{name} needs a list of values to try, got {values!r}")
    check_count("the grid's size", math.prod(map(len, settings.values())), high=MAX_SETTINGS)
    return [dict(zip(settings, row, strict=True)) for row in itertools.product(*settings.values())]


def _labels(values: Sequence[Any]) -> np.ndarray:
    labels = [label_of(value.item() if isinstance(value, jax.Array) else value) for value in values]
    return np.array(labels, str if any(isinstance(one, str | bool) for one in labels) else None)


def labelled_points(
    settings: Settings,
) -> tuple[list[dict[str, Any]], dict[str, int], dict[str, Any]]:
    points = expand(settings)
    if not isinstance(settings, Mapping):
        columns = {
            name: ("point", _labels([point[name] for point in points])) for name in points[0]
        }
        return points, {"point": len(points)}, columns
    coordinates = {name: _labels(values) for name, values in settings.items()}
    for name, labels in coordinates.items():
        if len(set(labels.tolist())) < len(labels):
            raise ValueError(f"{name} lists a value twice: {labels.tolist()}")
    return points, {name: len(labels) for name, labels in coordinates.items()}, coordinates


def random_points(
    key: jax.Array,
    count: int,
    ranges: Mapping[str, tuple[float, float]],
    *,
    log: Collection[str] = (),
) -> list[dict[str, float]]:
    """Draw `count` points for `sweep`, uniform in each range, or in its logarithm if in `log`.

    Examples:
        >>> points = jsarsa.random_points(key, 20, {"q.step_size": (1e-3, 1)}, log=["q.step_size"])
        >>> print(len(points), list(points[0]))
        20 ['q.step_size']
    """
    log = [log] if isinstance(log, str) else log
    if unknown := [name for name in log if name not in ranges]:
        raise ValueError(f"log names {unknown[0]!r}, which has no range")
    shape = (len(ranges), check_count("count", count, high=10**6))
    columns = {}
    for (name, ends), unit in zip(
        ranges.items(),
        np.array(jax.random.uniform(check_key(key), shape, "float32"), float),
        strict=True,
    ):
        floor = 0 if name in log else -np.inf
        low, high = (check_number(f"each end of {name}", end, floor, open=True) for end in ends)
        columns[name] = low * (high / low) ** unit if name in log else low + (high - low) * unit
    return [{name: float(column[i]) for name, column in columns.items()} for i in range(shape[1])]


def label_of(value: Any) -> Any:
    """Return a setting as a coordinate: a number as it is, a part as `Traces(kind='clearing')`."""
    if (recipe := getattr(value, "recipe", None)) is not None and recipe.is_label:
        return str(recipe)
    if isinstance(value, np.ndarray | jax.Array) and value.size > 16:
        return f"array {digest(np.asarray(value).tobytes())[7:15]}"
    if not dataclasses.is_dataclass(value):
        plain = isinstance(value, int | float | str | np.generic)
        return value if plain else getattr(value, "__name__", str(value))
    given = (f"{name}={label_of(now)}" for name, now in given_settings(value).items())
    return f"{type(value).__name__}({', '.join(given)})"
