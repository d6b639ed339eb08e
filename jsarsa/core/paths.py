"""Settings named by dotted paths, such as `"q.step_size"` or `"env.slip"`."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from jsarsa.core.module import fields
from jsarsa.core.names import matching, suggestion
from jsarsa.core.settings import walk


def field_named(owner: Any, name: str) -> str:
    names = [field.name for field in fields(owner)] if dataclasses.is_dataclass(owner) else []
    if (found := matching(name, names)) is None:
        paths = [*names, *(path for path, _ in walk(owner) if "." in path)]
        raise ValueError(
            f"{type(owner).__name__} has no setting {name!r}; {suggestion(name, paths)}"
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
