"""Adding to linear weights, with no loss of changes that are too small for float32.

A float32 near 100 ignores anything below 4e-6, so the mean of a million targets would stall. Where
a state has a `remainder`, changes go there, and pass into `weights` as they become large enough.
"""

from functools import partial
from typing import Any

from jax import Array

from jsarsa._xla.hints import after, in_turn, stored
from jsarsa._xla.indexing import put, take


def _carried(weights: Array, remainder: Array) -> tuple[Array, Array]:
    total = weights + remainder
    return total, remainder - (total - weights)


def carried(state: Any) -> Any:
    """Pass as much of the remainder into the weights as they can hold."""
    if state.remainder is None:
        return state
    weights, remainder = _carried(state.weights, state.remainder)
    return state._replace(weights=weights, remainder=remainder)


def finest(state: Any) -> Array:
    """Return the array that changes are added to."""
    return state.weights if state.remainder is None else state.remainder


def with_finest(state: Any, array: Array) -> Any:
    return state._replace(**{"weights" if state.remainder is None else "remainder": array})


def moved(state: Any, change: Array) -> Any:
    return carried(with_finest(state, finest(state) + change))


def moved_at(state: Any, cells: Array, change: Array, *, distinct: bool) -> Any:
    """Add `change` to some `cells`, which may repeat unless they are `distinct`."""
    write = partial(put, distinct=distinct)
    if state.remainder is None:
        return state._replace(weights=write("add", state.weights, cells, change))
    if cells.size == 1:
        remainder, owed = state.remainder, take(state.remainder, cells) + change
    else:
        remainder = write("add", state.remainder, cells, change)
        owed = take(remainder, cells)
    total, left = stored(_carried(take(state.weights, cells), owed))
    # The reads come first, or XLA would copy the tables to keep both versions.
    weights = write("set", state.weights, after(left, cells), total)
    remainder = write("set", remainder, in_turn(weights, cells), left)
    return state._replace(weights=weights, remainder=remainder)
