"""Sums over the environments of several devices, for an agent that learns from them all.

Outside `pooling_over`, every function here returns its argument.
"""

from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import jax
import jax.numpy as jnp
from jax import Array

_axis: ContextVar[Hashable | None] = ContextVar("axis", default=None)


@contextmanager
def pooling_over(axis: Hashable | None) -> Iterator[None]:
    """Make the code that is traced inside take its batch to span the named `axis`."""
    token = _axis.set(axis)
    try:
        yield
    finally:
        _axis.reset(token)


def devices() -> int:
    return 1 if (axis := _axis.get()) is None else jax.lax.axis_size(axis)


def sum_over_devices[T](tree: T) -> T:
    return tree if (axis := _axis.get()) is None else jax.lax.psum(tree, axis)


def on_any_device(condition: Array) -> Array:
    return condition if devices() == 1 else sum_over_devices(condition.astype(jnp.int32)) > 0


def all_rows[T](tree: T, along: int = 0) -> T:
    """Join every device's rows."""
    if (axis := _axis.get()) is None:
        return tree
    return jax.lax.all_gather(tree, axis, axis=along, tiled=True)


def own_rows[T](tree: T) -> T:
    """Undo `all_rows`."""
    if (axis := _axis.get()) is None:
        return tree
    index = jax.lax.axis_index(axis)
    return jax.tree.map(lambda rows: rows.reshape(devices(), -1, *rows.shape[1:])[index], tree)
