"""Settings as the Python that would make them."""

import dataclasses
from typing import Any

import numpy as np

WIDTH = 88


def as_python(value: Any, indent: int = 0, used: int = 0) -> str:
    """Leave out what is at its default, and break lines that have `used` columns too few."""
    if not dataclasses.is_dataclass(value) or isinstance(value, type):
        return _plain(value)
    given = {
        field.name: getattr(value, field.name)
        for field in dataclasses.fields(value)
        if field.init and _plain(getattr(value, field.name)) != _plain(field.default)
    }
    name, inner = _name(type(value)), indent + 4
    parts = [f"{key}={as_python(x, inner, len(key) + 2)}" for key, x in given.items()]
    if "\n" not in (line := f"{name}({', '.join(parts)})") and indent + used + len(line) <= WIDTH:
        return line
    return f"{name}(\n" + "".join(f"{' ' * inner}{part},\n" for part in parts) + " " * indent + ")"


def _plain(value: Any) -> str:
    if isinstance(value, np.ndarray) and value.size <= 64:
        return np.array2string(value, max_line_width=10**6, separator=", ").replace("\n", "")
    return _name(value) if hasattr(value, "__name__") else repr(value)


def _name(thing: Any) -> str:
    package = str(thing.__module__).partition(".")[0]
    return f"{package}.{thing.__name__}" if package in ("jsarsa", "optax") else thing.__name__
