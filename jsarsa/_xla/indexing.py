"""Reads and writes of flat tables, which stay flat under `vmap`.

JAX batches an indexed access by building vectors of coordinates, and on a CPU that costs more
than the access. Here a batch of tables is treated as one longer table instead. A table is a
1-D array of rows of `width` elements, or of single elements; indices must be in range.
"""

import math
from collections.abc import Callable
from functools import cache, partial, reduce
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jsarsa._xla.backend import by_platform
from jsarsa._xla.hints import alone, fence, in_turn, with_derivative_of

_TRUSTED: dict[str, Any] = {"mode": "promise_in_bounds", "wrap_negative_indices": False}
_COMBINE: dict[str, Any] = {"add": jnp.add, "set": lambda old, new: new, "max": jnp.maximum}


def take(table: Array, index: Array, width: int | None = None) -> Array:
    """Return the elements at `index`, or the rows if `width` is given."""
    rows = _batchable(_read, True, width or 1)(table, index)
    return rows if width else rows[..., 0]


def put(
    operation: str,
    table: Array,
    index: Array,
    values: Array,
    *,
    distinct: bool = False,
    unread: bool = False,
) -> Array:
    """Apply `"add"`, `"set"` or `"max"` to elements, or to rows if `values` has one more axis.

    `distinct` promises that no index repeats, so a GPU need not sort them to repeat its result.
    `unread` promises that the step does not also read the table, which allows `alone`.
    """
    rows, distinct = (
        values if values.ndim > index.ndim else values[..., None],
        distinct or index.size == 1,
    )
    return _batchable(_write, unread, rows.shape[-1], operation, distinct)(table, index, rows)


def with_row[T](columns: T, index: Array, row: T, used: Array | None) -> T:
    """Return a pytree of `[length, batch, ...]` arrays with one row replaced, if it is `used`."""

    def written(rows: Array, new: Array) -> Array:
        return rows.at[index].set(new if used is None else jnp.where(used, new, rows[index]))

    def together() -> T:
        """Selections by one mask make one kernel, where each write would be its own."""
        here = jnp.arange(length, dtype=jnp.int32) == index
        mask = fence(here if used is None else here & used)[:, None]

        def put_in(rows: Array, new: Array) -> Array:
            if rows.ndim > 2 or length > 64:
                return written(rows, new)
            return jnp.where(mask, jnp.broadcast_to(new, rows.shape), rows)

        return jax.tree.map(put_in, columns, row)

    length = len(jax.tree.leaves(columns)[0])
    return by_platform(lambda: jax.tree.map(written, columns, row), together)


def take_slots[T](columns: T, index: Array) -> T:
    """Return the rows at `index` of a pytree of arrays."""

    def read(column: Array, index: Array) -> Array:
        return column.at[index.astype(jnp.uint32)].get(**_TRUSTED)

    return jax.tree.map(lambda column: alone(read, column, index), columns)


def put_slots[T](columns: T, index: Array, rows: T, used: Array) -> T:
    """Write `rows` at different indices where they are `used`, with no read of the old ones."""

    written, (old, structure) = [None], jax.tree.flatten(columns)
    beyond = len(old[0]) + jnp.arange(len(index), dtype=jnp.int32)
    for column, new in zip(old, jax.tree.leaves(rows), strict=True):
        at = column.at[in_turn(written[-1], jnp.where(used, index, beyond))]
        written.append(at.set(new, mode="drop", unique_indices=True, wrap_negative_indices=False))
    return jax.tree.unflatten(structure, written[1:])


def sum_of_rows(rows: Array) -> Array:
    """Add up some rows that `take` gave."""

    def reduced(rows: Array) -> Array:
        # A reduction would fetch each column's terms one by one.
        across = rows.ndim > 1 and 1 < len(rows) <= 16
        return fence(reduce(jnp.add, fence(rows)) if across else rows.sum(0))

    # Plain additions join the kernel that uses them.
    return (
        by_platform(reduced, lambda rows: reduce(jnp.add, rows), rows)
        if len(rows) <= 16
        else reduced(rows)
    )


def take_sum(table: Array, index: Array, width: int | None = None) -> Array:
    """Return `sum_of_rows(take(...))`. A CPU adds a few rows as it reads them, with no copy."""

    def plain(table: Array, index: Array) -> Array:
        return sum_of_rows(take(table, index, width))

    def fused(table: Array, index: Array) -> Array:
        total = fence(_batchable(_read_sum, True, width or 1)(table, fence(index)))
        return total if width else total[0]

    return by_platform(fused, plain, table, index) if 1 < len(index) <= 8 else plain(table, index)


def _rows(table: Array, width: int) -> Array:
    return table if width == 1 else table.reshape(-1, width)


def _start(index: Array, width: int) -> list[Array]:
    # XLA clamps each index all the same, in half the instructions if it has no sign.
    return [index.reshape(()).astype(jnp.uint32) * width]


def _read(width: int, table: Array, index: Array) -> Array:
    if index.size == 1:
        rows = jax.lax.dynamic_slice(table, _start(index, width), [width])
    else:
        rows = _rows(table, width).at[index.astype(jnp.uint32)].get(**_TRUSTED)
    return rows.reshape(*index.shape, width)


def _read_sum(width: int, table: Array, index: Array) -> Array:
    return reduce(jnp.add, (_read(width, table, one) for one in jnp.unstack(index, axis=-1)))


def _write(
    width: int, operation: str, distinct: bool, table: Array, index: Array, rows: Array
) -> Array:
    if index.size > 1:
        write = getattr(_rows(table, width).at[index], operation)
        return write(
            rows[..., 0] if width == 1 else rows, unique_indices=distinct, **_TRUSTED
        ).ravel()
    new = _COMBINE[operation](_read(width, table, index), rows).ravel()
    return jax.lax.dynamic_update_slice(table, new, _start(index, width))


def _offsets(shape: tuple[int, ...], stride: int) -> Any:
    """Return where each table of a batch starts, along the first axis of `shape`."""
    if math.prod(shape) > 4096:
        return jax.lax.broadcasted_iota(jnp.int32, shape, 0) * stride
    # Only with a constant does XLA see that two reads of the same rows are one.
    return np.indices(shape, np.int32)[0] * stride


@cache
def _batchable(
    access: Callable[..., Array], apart: bool, width: int, *options: Any
) -> Callable[..., Array]:
    plain, writes = partial(access, width, *options), access is _write
    fast: Any = jax.custom_batching.custom_vmap(
        lambda *given: alone(plain, *given) if apart else plain(*given)
    )

    @fast.def_vmap
    def batched(size: int, is_batched: list[bool], *arguments: Array) -> tuple[Array, bool]:
        if not (writes or is_batched[0]):
            return fast(*arguments), True
        pairs = zip(arguments, is_batched, strict=True)
        table, index, *rest = (x if b else jnp.broadcast_to(x, (size, *x.shape)) for x, b in pairs)
        if table.size >= 2**31:
            return jax.vmap(plain)(table, index, *rest), True
        result = fast(table.ravel(), index + _offsets(index.shape, table.shape[1] // width), *rest)
        return result.reshape(table.shape) if writes else result, True

    return with_derivative_of(plain, fast)
