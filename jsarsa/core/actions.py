"""Arithmetic over the action axis of one state.

A reduction over a few elements is slow in XLA, so short axes are unrolled.
"""

from collections.abc import Callable
from functools import reduce
from itertools import accumulate
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jsarsa._xla.hints import stored, unless_batched
from jsarsa.core.arithmetic import or_nan, times
from jsarsa.core.random import scrambled
from jsarsa.core.trust import in_range

UNROLL_UP_TO = 9


def total(values: Array) -> Array:
    return reduce(jnp.add, values) if len(values) <= UNROLL_UP_TO else values.sum()


def _legal(values: Array, mask: Array | None) -> Array:
    return values if mask is None else jnp.where(mask, values, -jnp.inf)


def best(values: Array, mask: Array | None) -> Array:
    """Return the largest legal value."""
    legal = _legal(values, mask)
    return reduce(jnp.maximum, legal) if len(values) <= UNROLL_UP_TO else legal.max()


def greedy(values: Array, mask: Array | None) -> Array:
    """Mark the legal actions that tie exactly for the best value. NaN ties with everything."""
    # A few comparisons side by side finish sooner than a chain of maxima.
    rivals = _legal(values, mask) if len(values) <= 4 else [best(values, mask)]
    tied = reduce(jnp.logical_and, (~(values < rival) for rival in rivals))
    return tied if mask is None else tied & mask


def uniform_over(marked: Array) -> Array:
    weights = marked.astype(jnp.float32)
    return weights / jnp.maximum(total(weights), 1)


@jax.custom_jvp
def expectation(probabilities: Array, values: Array) -> Array:
    """Return Σ p(a) q(a), ignoring whatever impossible actions are worth."""
    return total(jnp.where(probabilities <= 0, 0, times(probabilities, values)))


@expectation.defjvp
def _expectation_derivative(given: Any, changes: Any) -> tuple[Array, Array]:
    # An impossible action's worth does count here, as when ε rises from zero.
    probabilities, values = given
    worth = jnp.where(jnp.isfinite(values), values, 0)
    return expectation(*given), total(changes[0] * worth + probabilities * changes[1])


def _read(values: Array, action: Array) -> Array:
    """Alone, selections would become branches, which a CPU mispredicts."""
    return jax.lax.dynamic_index_in_dim(values, action, 0, False, allow_negative_indices=False)


def _selected(values: Array, action: Array) -> Array:
    if len(values) > UNROLL_UP_TO:
        return jnp.where(jnp.arange(len(values), dtype=jnp.int32) == action, values, 0).sum()
    chosen, *others = values
    for index, value in enumerate(others, 1):
        chosen = jnp.where(action == index, value, chosen)
    return chosen


_pick = unless_batched(_read, _selected)


def pick(values: Array, action: Array) -> Array:
    """Return `values[action]`, or NaN for an action that does not exist."""
    chosen = _pick(jnp.asarray(values), jnp.asarray(action))
    return or_nan(in_range(action, len(values)), chosen)


def draw(weights: Array, uniform: Array) -> Array:
    """Draw an action in proportion to `weights`, given a number in [0, 1)."""
    return _first_past(weights, lambda whole: uniform * whole)


def draw_marked(marked: Array, bits: Array) -> Array:
    """Draw uniformly among the marked actions, given a random word."""
    if len(marked) > UNROLL_UP_TO:
        # The highest of distinct random priorities wins; a running sum would cost far more.
        index = jnp.arange(len(marked), dtype=jnp.int32)
        priority = scrambled(scrambled(bits) + scrambled(index.astype(jnp.uint32)))
        highest = jnp.where(marked, priority, 0).max()
        return stored(jnp.where(marked & (priority == highest), index, 0).max())
    # In integers, as a single run waits for this result in every step.
    return _first_past(marked.astype(jnp.uint32), lambda whole: ((bits >> 8) * whole) >> 24)


def _first_past(weights: Array, share_of: Callable[[Array], Array]) -> Array:
    """Return the first action at which the running sum of weights passes a share of the whole."""
    if len(weights) > UNROLL_UP_TO:
        running = jnp.where(weights > 0, jnp.cumsum(weights), 0)
        return stored(jnp.argmax(running > share_of(running.max())).astype(jnp.int32))
    *partial_sums, whole = accumulate(weights)
    threshold = share_of(whole)
    return stored(sum(((x <= threshold).astype(jnp.int32) for x in partial_sums), jnp.int32(0)))
