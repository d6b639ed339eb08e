"""Building the `[sweep]` of an experiment file."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

from jsarsa.agents.base import Agent
from jsarsa.cli.objects import Builder
from jsarsa.core.names import matching
from jsarsa.core.paths import field_named


def flat_paths(table: Any, prefix: str = "") -> dict[str, Any]:
    """Undo the nesting that TOML makes of an unquoted `q.step_size = ...`."""
    if not isinstance(table, Mapping):
        raise ValueError(f"[sweep] must be a table of paths, got {table!r}")
    flat: dict[str, Any] = {}
    for key, value in table.items():
        nested = isinstance(value, Mapping) and not matching("type", value)
        flat |= flat_paths(value, f"{prefix}{key}.") if nested else {prefix + key: value}
    return flat


def build_sweep(given: Any, agent: Agent, env: Any, builder: Builder) -> tuple[Any, Any]:
    """Build a `[sweep]` grid or `[[sweep]]` points; return them and their resolved form."""

    def owner_of(path: str) -> tuple[Any, str, str]:
        if path.lower() == "env":
            return None, "env", "env"
        *outer, last = path.split(".")
        in_env = outer[:1] and outer[0].lower() == "env"
        owner, names = (env, ["env"]) if in_env else (agent, [])
        for name in outer[len(names) :]:
            names.append(matching(name, dir(owner)) or name.lower())
            owner = getattr(owner, names[-1], None)
        known = dataclasses.is_dataclass(owner) and matching(last, dir(owner))
        last = field_named(owner, last) if known else last.lower()
        return owner, last, ".".join([*names, last])

    def value_of(owner: Any, last: str, value: Any, path: str) -> tuple[Any, Any]:
        if path == "env.env":
            builder.check_id(value)
        whole_env = path == "env"
        return builder.build(value, path) if whole_env else builder.value(owner, last, value, path)

    def build(table: Any, grid: bool) -> tuple[dict[str, Any], dict[str, Any]]:
        built, resolved = {}, {}
        for written, values in flat_paths(table).items():
            owner, last, path = owner_of(written)
            if path in built:
                raise ValueError(f"[sweep] sets {path} twice")
            if grid and not (isinstance(values, list) and values):
                raise ValueError(f"[sweep] {path} needs a list of values to try, got {values!r}")
            pairs = [value_of(owner, last, one, path) for one in (values if grid else [values])]
            built[path], resolved[path] = (
                list(c) if grid else c[0] for c in zip(*pairs, strict=True)
            )
        return built, resolved

    if isinstance(given, Sequence) and not isinstance(given, str) and given:
        points, resolved = zip(*(build(point, False) for point in given), strict=True)
        return list(points), list(resolved)
    return build(given, True)
