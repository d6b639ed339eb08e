"""A digest of what a function computes, taken from its trace.

It sees every constant and global that the function reads, in branches that no trial would reach,
and is blind to names and comments. It means something only beside the same libraries.
"""

import hashlib
import re
from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np
from jax.extend.core import ClosedJaxpr, Jaxpr, Literal

_NO_EFFECT_ON_RESULTS = re.compile("name|debug|sharding|mesh|layout")


def trace_digest(function: Callable[..., Any], *arguments: Any) -> str:
    # A new function each time, or JAX would answer from its cache.
    with jax.disable_jit(False):
        traced = jax.make_jaxpr(lambda *given: function(*given))(*arguments)
    total = hashlib.sha256()
    for piece in _pieces(traced):
        total.update(piece if isinstance(piece, bytes) else f"{piece};".encode())
    return total.hexdigest()[:16]


def _pieces(value: Any) -> Iterator[Any]:
    if isinstance(value, ClosedJaxpr):
        yield from (_bytes(constant) for constant in value.consts)
        yield from _equations(value.jaxpr)
    elif isinstance(value, Jaxpr):
        yield from _equations(value)
    elif isinstance(value, tuple | list):
        for item in value:
            yield from _pieces(item)
    elif not callable(value) or isinstance(value, type):
        yield re.sub(r"0x[0-9a-f]+", "", repr(value))


def _equations(program: Any) -> Iterator[Any]:
    numbers: dict[Any, int] = {}

    def variables(atoms: Any) -> Iterator[Any]:
        for atom in atoms:
            yield getattr(atom.aval, "dtype", None), getattr(atom.aval, "shape", None)
            literal = isinstance(atom, Literal)
            yield (_bytes(atom.val) if literal else numbers.setdefault(atom, len(numbers)))

    yield from variables([*program.constvars, *program.invars])
    for equation in program.eqns:
        if "debug" in equation.primitive.name:
            continue
        yield equation.primitive.name
        yield from variables([*equation.invars, *equation.outvars])
        for name, parameter in sorted(equation.params.items()):
            if not _NO_EFFECT_ON_RESULTS.search(name):
                yield from _pieces(parameter)
    yield from variables(program.outvars)


def _bytes(value: Any) -> bytes:
    is_key = jax.dtypes.issubdtype(getattr(value, "dtype", bool), jax.dtypes.prng_key)
    return np.asarray(jax.random.key_data(value) if is_key else value).tobytes()
