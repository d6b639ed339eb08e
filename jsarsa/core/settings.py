"""Walking through an object's settings, and telling users' code from the rest."""

import dataclasses
from collections.abc import Iterator
from functools import partial
from typing import Any

import jax
import numpy as np

from jsarsa.core.arrays import dotted
from jsarsa.core.module import Module, fields, is_built_in

PLAIN = (type(None), str, int, float, np.generic, np.dtype, np.ndarray, jax.Array)
_CONTAINERS = (dict, list, tuple, partial)


def walk(value: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    """Give `value` and every setting inside it, by their dotted names."""
    yield path, value
    inner: Any = ()
    if has_fields(value):
        inner = ((field.name, getattr(value, field.name)) for field in fields(value))
    elif isinstance(value, dict | list | tuple):
        inner = value.items() if isinstance(value, dict) else enumerate(value)
    elif isinstance(value, partial):
        inner = {"function": value.func, "arguments": value.args, **value.keywords}.items()
    for name, item in inner:
        yield from walk(item, dotted(path, name))


def has_fields(value: Any) -> bool:
    return dataclasses.is_dataclass(value) and not isinstance(value, type)


def is_code(value: Any) -> bool:
    """Return whether `value` is a function, or another object that has no settings to read."""
    return not (isinstance(value, PLAIN + _CONTAINERS) or has_fields(value))


def is_all_built_in(value: Any) -> bool:
    """Return whether no class or function of a user's is anywhere in `value`."""
    parts = (part for _, part in walk(value))
    return all(is_built_in(type(x)) if has_fields(x) else not is_code(x) for x in parts)


def is_named_in_full(value: Any) -> bool:
    """Return whether `value` is a library's function or dtype, with nothing captured in it."""
    library = str(getattr(value, "__module__", "")).partition(".")[0]
    top_level = "<" not in getattr(value, "__qualname__", "<")
    known = library in ("optax", "jsarsa", "jax", "numpy") and top_level
    return known and not hasattr(value, "__wrapped__") and not hasattr(value, "__self__")


def is_foreign(value: Any) -> bool:
    """Return whether `value` brings code whose name and settings do not tell what it does."""
    if isinstance(value, Module):
        return not is_built_in(type(value))
    return is_code(value) and not is_named_in_full(value)


def has_foreign_code(value: Any) -> bool:
    return any(is_foreign(node) for _, node in walk(value))
