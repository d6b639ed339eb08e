"""Arithmetic over the action axis of one state.

A reduction over a few elements is slow in XLA, so short axes are unrolled.
"""

from functools import reduce
from itertools import accumulate

import jax.numpy as jnp
from jax import Array

from jsarsa.core.arithmetic import times
from jsarsa.core.spec import in_range

UNROLL_UP_TO = 9


def total(values: Array) -> Array:
    return reduce(jnp.add, values) if len(values) <= UNROLL_UP_TO else values.sum()


def best(values: Array, mask: Array | None) -> Array:
    """Return the largest legal value."""
    legal = values if mask is None else jnp.where(mask, values, -jnp.inf)
    return reduce(jnp.maximum, legal) if len(values) <= UNROLL_UP_TO else legal.max()


def greedy(values: Array, mask: Array | None) -> Array:
    """Mark the legal actions that tie exactly for the best value; all of them after a NaN."""
    tied = ~(values < best(values, mask))
    return tied if mask is None else tied & mask


def uniform_over(marked: Array) -> Array:
    weights = marked.astype(jnp.float32)
    return weights / jnp.maximum(total(weights), 1)


def expectation(probabilities: Array, values: Array) -> Array:
    """Return Σ p(a) q(a), ignoring whatever impossible actions are worth."""
    return total(jnp.where(probabilities > 0, times(probabilities, values), 0))


def pick(values: Array, action: Array) -> Array:
    """Return `values[action]`, or NaN for an action that does not exist."""
    if len(values) > UNROLL_UP_TO:
        chosen = jnp.where(jnp.arange(len(values), dtype=jnp.int32) == action, values, 0).sum()
        return jnp.where(in_range(action, len(values)), chosen, jnp.nan)
    chosen = jnp.float32(jnp.nan)
    for index, value in enumerate(values):
        chosen = jnp.where(action == index, value, chosen)
    return chosen


def draw(weights: Array, uniform: Array) -> Array:
    """Draw an action in proportion to `weights`, given a number in [0, 1)."""
    if len(weights) > UNROLL_UP_TO:
        running = jnp.where(weights > 0, jnp.cumsum(weights), 0)
        return jnp.argmax(running > uniform * running.max()).astype(jnp.int32)
    *partial_sums, whole = accumulate(weights)
    threshold = uniform * whole
    return sum(((each <= threshold).astype(jnp.int32) for each in partial_sums), jnp.int32(0))
