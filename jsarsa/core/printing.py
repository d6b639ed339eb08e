"""Settings as the Python that would make them."""

import dataclasses
from typing import Any

import numpy as np

from jsarsa.core.module import fields

WIDTH = 88


def as_python(value: Any, indent: int = 0, used: int = 0) -> str:
    """Leave out what is at its default, and break lines that have `used` columns too few."""
    if not dataclasses.is_dataclass(value) or isinstance(value, type):
        return _plain(value)
    given = given_settings(value)
    name, inner = _name(type(value)), indent + 4
    parts = [f"{key}={as_python(x, inner, len(key) + 2)}" for key, x in given.items()]
    if "\n" not in (line := f"{name}({', '.join(parts)})") and indent + used + len(line) <= WIDTH:
        return line
    return f"{name}(\n" + "".join(f"{' ' * inner}{part},\n" for part in parts) + " " * indent + ")"


def given_settings(value: Any) -> dict[str, Any]:
    """Return the fields that could not have been left out."""

    def usual(field: dataclasses.Field[Any]) -> Any:
        if field.name not in getattr(value, "_filled_in", ()):
            return field.default
        return getattr(dataclasses.replace(value, **{field.name: None}), field.name)

    pairs = ((field, getattr(value, field.name)) for field in fields(value))
    return {field.name: now for field, now in pairs if _plain(now) != _plain(usual(field))}


def _plain(value: Any) -> str:
    if isinstance(value, np.ndarray) and value.size <= 64:
        return np.array2string(value, max_line_width=10**6, separator=", ").replace("\n", "")
    return _name(value) if hasattr(value, "__name__") else repr(value)


def _name(thing: Any) -> str:
    package = str(thing.__module__).partition(".")[0]
    return f"{package}.{thing.__name__}" if package in ("jsarsa", "optax") else thing.__name__
