"""Reading and writing only the weights of the active features.

A cell is a place in the flattened `[features, actions]` weights.
"""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jsarsa._xla.hints import in_turn, stored
from jsarsa._xla.indexing import put, sum_of_rows, take, take_sum
from jsarsa.core.arithmetic import in_full_precision, or_nan
from jsarsa.core.batching import both, each
from jsarsa.core.module import PyTree
from jsarsa.core.trust import OBSERVATIONS, clamped, in_range
from jsarsa.values.features import Active, Features, OneHot
from jsarsa.values.linear_state import LinearState
from jsarsa.values.remainders import moved_at


def active(features: Features, state: LinearState, obs: PyTree) -> Active:
    if isinstance(obs, Active):
        return obs
    with in_full_precision():
        x = features(obs, state.spec)
    if isinstance(features, OneHot) or OBSERVATIONS.holds:
        return x
    # No feature stands for an unreadable observation. A table's index is out of range anyway.
    return x._replace(indices=jnp.where(state.spec.is_readable(obs), x.indices, -1))


def values(features: Features, state: LinearState, obs: PyTree) -> Array:
    x, size = active(features, state, obs), state.shape[0]
    if x.values is None and state.ledger is None:
        found = take_sum(state.weights, clamped(x.indices, size), state.shape[1])
    else:
        found = sum_of_rows(x.scale(state.rows(clamped(x.indices, size))))
    return or_nan(features.within(x.indices, size), found)


def value(features: Features, state: LinearState, obs: PyTree, action: Array) -> Array:
    x = active(features, state, obs)
    cells, exists = cells_of(features, state, x, action)
    if x.values is None:
        return or_nan(exists, take_sum(state.weights, cells))
    return or_nan(exists, sum_of_rows(x.scale(take(state.weights, cells))))


def cells_of(features: Features, state: LinearState, x: Active, action: Array) -> tuple[Array, Any]:
    """Return a pair's cells, and whether the pair exists."""
    size, width = state.shape
    cells = clamped(x.indices, size) * width + clamped(action, width)
    return cells, features.within(x.indices, size) & in_range(action, width)


def touches(
    features: Features, state: LinearState, obs: PyTree, action: Array, valid: Array | None
) -> tuple[Active, Array, Array]:
    """Return one pair's features, their cells, and which of those it touches."""
    x = active(features, state, obs)
    cells, exists = cells_of(features, state, x, action)
    touched = jnp.broadcast_to(both(exists, valid), cells.shape)
    return x, cells, touched if x.values is None else touched & (x.values != 0)


def are_distinct(batch: Any) -> bool:
    """Return whether a batch of `Active` features repeats no index. Those with values may pad."""
    return isinstance(batch, Active) and len(batch.indices) == 1 and batch.values is None


def spread(
    features: Features, state: LinearState, obs: PyTree, action: Any, error: Array, valid: Any
) -> tuple[Array, Array, Array]:
    """Return a batch's cells, which of them it touches, and `error` x for each."""

    def touch(obs: PyTree, action: Array, error: Array, valid: Array) -> tuple[Any, Any, Any]:
        x, cells, touched = touches(features, state, obs, action, valid)
        return cells, touched, x.scale(jnp.broadcast_to(error, cells.shape))

    def touch_all(obs: PyTree, errors: Array, valid: Array) -> tuple[Any, Any, Any]:
        every = jnp.arange(len(errors), dtype=jnp.int32)
        return jax.vmap(touch, (None, 0, 0, None), 1)(obs, every, errors, valid)

    error = stored(error)
    if action is None:
        return each(touch_all, obs, error, valid)
    return each(touch, obs, action, error, valid)


def count_visits(
    state: LinearState, cells: Array, hits: Array, power: Array
) -> tuple[LinearState, Array]:
    """Add `hits` to the visits, and return each cell's step size."""
    table: Any = state.visits
    new = hits.astype(jnp.uint32)
    visits = jnp.minimum(take(table, cells), ~new) + new  # Saturates.
    count = jnp.maximum(visits, 1).astype(jnp.float32)
    # A CPU vectorizes exp and log, but not a power.
    powered = count * jnp.exp((power - 1) * jnp.log(count))
    step_size = hits.astype(jnp.float32) / powered
    state = state._replace(visits=put("max", table, in_turn(state.hits, cells), visits))
    return state, jnp.minimum(step_size, 1) / hits.shape[1]


def add_mean(
    state: LinearState, cells: Array, touched: Array, hits: Array, change: Array, *, distinct: bool
) -> LinearState:
    """Add to each cell the mean `change` of the rows that touch it."""
    if len(cells) > 1:
        change = change / jnp.maximum(hits, 1).astype(jnp.float32)
    cells = in_turn(state.visits, in_turn(state.hits, cells))
    return moved_at(state, cells, jnp.where(touched, change, 0), distinct=distinct)


def dense(state: LinearState, cells: Array, touched: Array, amount: Array) -> Array:
    """Return an array like the weights, with `amount` on the touched cells and 0 elsewhere."""
    return jnp.zeros_like(state.weights).at[cells].max(jnp.where(touched, amount, 0))
