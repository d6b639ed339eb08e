"""Settings as text, by which a file is matched to the call that opens it."""

import dataclasses
import hashlib
import inspect
import json
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from types import FunctionType
from typing import Any

import jax
import numpy as np

from jsarsa.core.host_environment import HostEnvironment
from jsarsa.core.module import fields
from jsarsa.training import archive


def describe(value: Any, path: str = "") -> dict[str, str]:
    """Return settings as text by their dotted names, the same in every process."""
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        found = {path: type(value).__name__}
        for field in fields(value):
            found |= describe(getattr(value, field.name), f"{path}.{field.name}".lstrip("."))
        return found
    if isinstance(value, dict | list | tuple):
        items = value.items() if isinstance(value, dict) else enumerate(value)
        parts = (describe(item, f"{path}.{name}".lstrip(".")) for name, item in items)
        return {name: text for part in parts for name, text in part.items()}
    if isinstance(value, np.ndarray | jax.Array):
        return {path: _digest(archive.to_numpy(value).tobytes())}
    if isinstance(value, HostEnvironment):
        return {path: value.description} | describe(value.options, f"{path}.options")
    if isinstance(value, str) and len(value) > 80:
        return {path: _digest(value.encode())}
    if value is None or isinstance(value, str | int | float | np.generic | np.dtype):
        return {path: str(value)}
    if isinstance(value, partial):
        given = {"function": value.func, "arguments": value.args, **value.keywords}
        return {path: f"partial({', '.join(sorted(value.keywords))})"} | describe(given, path)
    held = {f"{path} holding {text}": "yes" for text in _constants(value, set())}
    return {path: getattr(value, "__name__", type(value).__name__)} | held


def _constants(value: Any, seen: set[int]) -> Iterator[str]:
    """Give the numbers and arrays that a function was made with, such as an optimizer's rate.

    They go unnamed, so that a library may rename its variables between a save and a resume.
    """
    if id(value) in seen:
        return
    seen.add(id(value))
    if isinstance(value, int | float | np.ndarray | jax.Array) and not isinstance(value, bool):
        yield describe(value)[""]
    for inner in _held_by(value):
        yield from _constants(inner, seen)


def _held_by(value: Any) -> Iterable[Any]:
    if isinstance(value, partial):
        return value.func, *value.args, *value.keywords.values()
    if isinstance(value, FunctionType):
        return inspect.getclosurevars(value).nonlocals.values()
    return value if isinstance(value, tuple) else ()


def _digest(data: bytes) -> str:
    return "sha256:" + hashlib.sha256(data).hexdigest()[:16]


def check_matches(path: Path, stored: dict[str, str], current: dict[str, str]) -> None:
    # A setting that only `current` has was added by a later release, or follows from another.
    for name, old in stored.items():
        if (new := current.get(name)) != old:
            if " holding " in name:
                raise ValueError(f"{path} does not match: it was written with {name}, unlike this")
            raise ValueError(
                f"{path} does not match: it was written with {name or 'type'} = "
                f"{json.dumps(old)}, and this has {json.dumps(new)}"
            )
