"""Settings named by dotted paths, such as `"q.step_size"` or `"env.slip"`."""

import dataclasses
from collections.abc import Collection, Iterable, Mapping
from typing import Any

import jax
import numpy as np

from jsarsa.core.checks import check_count, check_key, check_number, suggestion
from jsarsa.core.module import fields


def matching(name: str, names: Iterable[str]) -> str | None:
    """Find a name in any letter case; `lambda` finds `lambda_`."""
    wanted = name.lower().rstrip("_")
    return next((known for known in names if known.lower().rstrip("_") == wanted), None)


def field_named(owner: Any, name: str) -> str:
    names = [field.name for field in fields(owner)] if dataclasses.is_dataclass(owner) else []
    if (found := matching(name, names)) is None:
        raise ValueError(
            f"{type(owner).__name__} has no setting {name!r}; {suggestion(name, names)}"
        )
    return found


def changed(owner: Any, changes: Mapping[str, Any]) -> Any:
    """Return `owner` rebuilt, and so checked, with all of `changes` made at once."""
    direct: dict[str, Any] = {}
    nested: dict[str, dict[str, Any]] = {}
    for path, value in changes.items():
        head, _, rest = path.partition(".")
        name = field_named(owner, head)
        if rest:
            nested.setdefault(name, {})[rest] = value
        else:
            direct[name] = value
    for name, inner in nested.items():
        direct[name] = changed(direct.get(name, getattr(owner, name)), inner)
    return dataclasses.replace(owner, **direct) if direct else owner


def at_point(agent: Any, env: Any, point: Mapping[str, Any]) -> tuple[Any, Any]:
    """Apply one point. Paths start in the agent, unless they start with `env.`."""
    of_agent, of_env = {}, {}
    for path, value in point.items():
        head, _, rest = path.partition(".")
        if head.lower() == "env" and rest:
            of_env[rest] = value
        else:
            of_agent[path] = value
    return changed(agent, of_agent), changed(env, of_env)


def random_points(
    key: jax.Array,
    count: int,
    ranges: Mapping[str, tuple[float, float]],
    *,
    log: Collection[str] = (),
) -> list[dict[str, float]]:
    """Draw `count` points for `sweep`, uniform in each range, or in its logarithm if in `log`."""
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


def label(value: Any) -> Any:
    """Return a setting as a coordinate: a number as it is, a part as `Traces(kind='clearing')`."""
    if not dataclasses.is_dataclass(value):
        plain = isinstance(value, int | float | str | np.generic)
        return value if plain else getattr(value, "__name__", str(value))
    pairs = ((field.name, getattr(value, field.name), field.default) for field in fields(value))
    given = (f"{name}={label(now)}" for name, now, usual in pairs if str(now) != str(usual))
    return f"{type(value).__name__}({', '.join(given)})"
