"""Settings as text, by which a file is matched to the call that opens it."""

import hashlib
import json
from functools import partial
from typing import Any

import jax
import numpy as np

from jsarsa.core.arrays import dotted, to_numpy
from jsarsa.core.module import fields
from jsarsa.core.settings import PLAIN, has_fields, is_code, is_named_in_full, walk

CODE = "code"
"""The text of what has none of its own, and is compared by what it does."""


def describe(value: Any, path: str = "") -> dict[str, str]:
    """Return settings as text by their dotted names, the same in every process."""
    found, untold = {}, set[str]()
    for name, node in walk(value, path):
        if name in untold and not isinstance(node, np.ndarray | jax.Array) and not node:
            continue
        if isinstance(node, np.ndarray | jax.Array):
            array = to_numpy(node)
            found[dotted(name, "shape")] = f"{array.dtype}{list(array.shape)}"
            found[name] = digest(array.tobytes())
        elif isinstance(node, PLAIN):
            text = str(node)
            found[name] = digest(text.encode()) if len(text) > 80 else text
        elif isinstance(node, partial):
            found[name] = f"partial({', '.join(sorted(node.keywords))})"
        elif has_fields(node):
            found[name] = type(node).__name__
            # Files from before a setting existed lack it, so those that do not use it do too.
            untold |= {dotted(name, x.name) for x in fields(node) if "told_if_true" in x.metadata}
        elif is_code(node):
            found[name] = node.__name__ if is_named_in_full(node) else CODE
    return found


def digest(data: bytes) -> str:
    return "sha256:" + hashlib.sha256(data).hexdigest()[:16]


def difference(stored: dict[str, str], current: dict[str, str]) -> str | None:
    """Return the first setting that differs, in words."""
    for name in stored | current:
        if (old := stored.get(name)) != (new := current.get(name)):
            old_text, new_text = ("nothing" if x is None else json.dumps(x) for x in (old, new))
            return f"it was written with {name or 'type'} = {old_text}, and this has {new_text}"
    return None


def refuse(source: Any, reason: str | None) -> None:
    if reason is not None:
        raise ValueError(f"{source} does not match: {reason}")
