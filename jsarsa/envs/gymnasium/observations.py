"""Turning Gymnasium's observations into the arrays that a spec describes."""

import reprlib
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import jax
import numpy as np
from gymnasium import spaces

from jsarsa.core.module import PyTree
from jsarsa.core.spec import Box, Discrete, held_by

Writer = Callable[[Any, Any], None]
"""Takes a row or a slice of rows, and the observation for it."""


def as_numbers(what: str, given: Any, batch: tuple[int, ...], shape: tuple[int, ...] = ()) -> Any:
    """Return what an environment gave as an array. Only axes of length 1 may be out of place."""
    try:
        array = np.asarray(given)
    except ValueError:  # Its rows have different shapes.
        array = np.asarray(None)
    if array.dtype.kind not in "biuf":
        raise TypeError(f"the environment gave {what} that is not numbers: {reprlib.repr(given)}")
    if array.shape == batch + shape:
        return array
    if np.squeeze(array).shape != tuple(size for size in batch + shape if size != 1):
        found = array.shape[len(batch) :] if array.shape[: len(batch)] == batch else array.shape
        raise ValueError(f"the environment gave {what} of shape {found}, where {shape} is needed")
    return array.reshape(batch + shape)


def _parts(space: Any) -> dict[Any, Any] | None:
    """Return the spaces inside a `Tuple` or `Dict`, in JAX's order, or None for a simple one."""
    if isinstance(space, spaces.Dict):
        return dict(sorted(space.spaces.items()))
    return dict(enumerate(space.spaces)) if isinstance(space, spaces.Tuple) else None


def described(space: Any) -> PyTree:
    if (parts := _parts(space)) is not None:
        inner = {name: described(part) for name, part in parts.items()}
        return inner if isinstance(space, spaces.Dict) else tuple(inner.values())
    if isinstance(space, spaces.Discrete):
        return Discrete(space.n)
    if isinstance(space, spaces.MultiDiscrete):
        return Discrete(space.nvec.ravel())
    if isinstance(space, spaces.MultiBinary):
        return Discrete(np.full(space.shape, 2).ravel())
    if isinstance(space, spaces.Box):
        dtype = np.dtype(space.dtype)
        held = dtype if dtype.itemsize < 4 else np.float32
        return Box(space.low, space.high, space.shape, held, whole=dtype.kind in "iub")
    raise TypeError(f"observations from {space} are not supported; wrap them into arrays")


def converted(space: Any, obs: Any) -> PyTree:
    """Return one observation in the spec's form, with a `Discrete`'s integers counted from 0."""
    ours = jax.tree.map(lambda one: np.zeros((1, *one.shape), one.dtype), described(space))
    writer(space, iter(jax.tree.leaves(ours)), ())(0, obs)
    return jax.tree.map(lambda column: column[0], ours)


def as_shown(space: Any, obs: PyTree) -> PyTree:
    """Undo `converted`, for a batch."""
    if (parts := _parts(space)) is None:
        return obs.reshape(-1, *space.shape).astype(space.dtype) + getattr(space, "start", False)
    inner = {name: as_shown(part, obs[name]) for name, part in parts.items()}
    return inner if isinstance(space, spaces.Dict) else tuple(inner.values())


def writer(space: Any, columns: Iterator[np.ndarray], batch: tuple[int, ...]) -> Writer:
    """Return a function that checks a `batch` of observations and writes it to the next columns."""
    if (parts := _parts(space)) is None:
        return _simple_writer(space, next(columns), batch)
    writers = [(name, writer(part, columns, batch)) for name, part in parts.items()]
    kinds = (dict, Mapping) if isinstance(space, spaces.Dict) else (tuple, list, np.ndarray)

    def write(rows: Any, obs: Any) -> None:
        fits = isinstance(obs, kinds) and len(obs) == len(writers)
        if not fits or (kinds[0] is dict and obs.keys() != parts.keys()):
            raise TypeError(f"the observation {reprlib.repr(obs)} lacks the form of {space}")
        for name, write_part in writers:
            write_part(rows, obs[name])

    return write


def _simple_writer(space: Any, column: np.ndarray, batch: tuple[int, ...]) -> Writer:
    ours, start, shape = described(space), getattr(space, "start", 0), batch + space.shape

    def carefully(rows: Any, obs: Any) -> None:
        array = as_numbers("an observation", obs, batch, space.shape)
        held = held_by(ours, array - start if shifted else array)
        column[rows] = held.reshape(batch + ours.shape)

    if (shifted := np.any(start)) or ours.shape != space.shape:
        return carefully
    # Below are the usual cases, which take a tenth of the time.
    if isinstance(space, spaces.Discrete) and not batch:
        integers = column.data

        def integer(row: Any, obs: Any) -> None:
            try:
                integers[row] = obs
            except TypeError, ValueError:
                carefully(row, obs)

        return integer
    usual = space.dtype if column.dtype.kind == "f" else column.dtype

    def array(rows: Any, obs: Any) -> None:
        if type(obs) is np.ndarray and obs.dtype == usual and obs.shape == shape:
            column[rows] = obs
        else:
            carefully(rows, obs)

    return array
