"""Working over a leading axis of environments, and under a caller's `vmap` over runs."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jsarsa._xla.branches import repeat_if
from jsarsa._xla.hints import stored
from jsarsa._xla.looping import inner_scan
from jsarsa.core.arithmetic import summed, times
from jsarsa.core.module import PyTree
from jsarsa.core.pooling import devices, on_any_device, sum_over_devices


def each[T](function: Callable[..., T], *batches: PyTree) -> T:
    """Map `function` over the leading axis of its arguments."""
    if len(jax.tree.leaves(batches)[0]) > 1:
        return jax.vmap(function)(*batches)
    # A batch of one compiles to slices where `vmap` would leave gathers.
    return add_axis(function(*drop_axis(batches)))


def add_axis[T](tree: T) -> T:
    return jax.tree.map(lambda leaf: jnp.expand_dims(leaf, 0), tree)


def drop_axis[T](tree: T) -> T:
    return jax.tree.map(lambda leaf: leaf.reshape(leaf.shape[1:]), tree)


def flattened[T](tree: T) -> T:
    """Make one axis of the first two."""
    return jax.tree.map(lambda leaf: jax.lax.collapse(leaf, 0, 2), tree)


def zeros[T](leading: tuple[int, ...], like: T) -> T:
    return jax.tree.map(lambda leaf: jnp.zeros(leading + leaf.shape, leaf.dtype), like)


def along(vector: Array, array: Array) -> Array:
    """Shape `vector` so that it broadcasts along the leading axes of `array`."""
    return vector.reshape(vector.shape + (1,) * (jnp.ndim(array) - vector.ndim))


def pushed[T](queues: T, newest: T) -> T:
    """Drop the first of each row of `[rows, length]` arrays, and add `newest` at its end."""

    def push(queue: Array, new: Array) -> Array:
        return jnp.concatenate([queue[:, 1:], new[:, None]], axis=1)

    return jax.tree.map(push, stored(queues), newest)


def select[T](condition: Array | None, chosen: T, otherwise: T) -> T:
    """Choose between two pytrees along their leading axes. None counts as true, at no cost."""
    if condition is None:
        return chosen
    return jax.tree.map(lambda a, b: jnp.where(along(condition, a), a, b), chosen, otherwise)


def zero_unless[T](condition: Array | None, tree: T) -> T:
    return tree if condition is None else select(condition, tree, zeros((), tree))


def count_valid(batch: Array, valid: Array | None) -> Array:
    """Return the number of valid rows, on all devices."""
    if valid is None:
        return jnp.int32(len(batch) * devices())
    return sum_over_devices(valid.sum(dtype=jnp.int32))


def share_of_mean(amount: Array, valid: Array | None) -> Array:
    """Scale a batch so that its sum, over all devices, is the mean over its valid rows."""
    if valid is None:
        rows = len(amount) * devices()
        return amount if rows == 1 else times(amount, 1 / rows)
    return zero_unless(valid, amount) / jnp.maximum(count_valid(amount, valid), 1).astype("float32")


def mean_of_valid(amount: Array, valid: Array | None) -> Array:
    return sum_over_devices(summed(share_of_mean(amount, valid)))


def both(first: Array | None, second: Array | None) -> Any:
    """Combine two conditions, of which None counts as true."""
    return second if first is None else first if second is None else first & second


def some(condition: Array | None) -> Array | None:
    return None if condition is None else on_any_device(condition.any())


def or_true(condition: Array | None, like: Array) -> Array:
    return jnp.ones(like.shape, bool) if condition is None else condition


def when[T](condition: Array, change: Callable[[T], T], state: T, *, rewrites: bool) -> T:
    """Apply `change` if `condition` holds in any run. It must leave the others as they are.

    `rewrites` tells that it makes whole new arrays, and does not just write to parts of them.
    """
    return repeat_when(
        condition, range(1), lambda _, state: change(state), state, rewrites=rewrites
    )


def repeat_when[T](
    condition: Array, indices: range, change: Callable[[Any, T], T], state: T, *, rewrites: bool
) -> T:
    """As `when`, with `change(index, state)` for each of `indices` in turn."""
    return repeat_if(on_any_device(condition), indices, change, state, rewrites=rewrites)


def backwards(body: Callable[..., Any], carry: Any, rows: PyTree) -> Any:
    """Return what `body` makes of each row, going through them from the last as a `scan`."""
    return inner_scan(body, carry, rows, heavy=False, reverse=True)[1]


def in_turns[T](change: Callable[[T, Any], T], state: T, rows: PyTree) -> T:
    """Apply `change(state, row)` for each row, from the first."""
    return inner_scan(lambda state, row: (change(state, row), None), state, rows)[0]
