"""How linear weights are stored, and read so that they are never stale.

A weight is the sum of `weights`, of any `remainder`, and of what any `ledger` of traces owes it.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jsarsa._xla.indexing import put, take
from jsarsa.core.module import Module, PyTree
from jsarsa.core.spec import Spec
from jsarsa.values.ledger import Ledger
from jsarsa.values.remainders import carried, finest, with_finest


class LinearState(NamedTuple):
    """The arrays are `[features, actions]`, flattened.

    Attributes:
        weights: w.
        visits: N(s, a), for `VisitCount`.
        hits: Scratch, zero between updates.
        remainder: The part of w that `weights` is too coarse for; kept where steps are small.
        features: What the weights are weights of.
        ledger: Traces that are kept lazily, with what they have yet to add to w.
        spec: The environment's.
    """

    weights: Array
    visits: Array | None
    hits: Array | None
    remainder: Array | None
    features: Module | None
    ledger: Ledger | None
    spec: Spec

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of features and of actions."""
        return self.weights.shape[-1] // self.spec.num_actions, self.spec.num_actions

    def rows(self, features: Array) -> Array:
        """Return some features' weights."""
        width = self.spec.num_actions
        if self.ledger is None:
            return take(self.weights, features, width)
        found = self.ledger.entries(finest(self), features).current.weights
        return found if self.remainder is None else take(self.weights, features, width) + found

    def settled(self) -> LinearState:
        """Return the state with all that its ledger owes paid, and no trace left in it."""
        if self.ledger is None:
            return self
        paid = carried(with_finest(self, self.ledger.settled(finest(self))[0]))
        return paid._replace(ledger=self.ledger.emptied())


def count_hits(state: LinearState, cells: Array, touched: Array) -> tuple[LinearState, Array]:
    """Return how many rows of the batch touch each of its cells."""
    touched = touched.astype(jnp.int32)
    if len(touched) == 1:
        return state, touched
    if state.hits is None and cells.size**2 <= state.weights.size:
        same = cells[..., None] == jnp.where(touched > 0, cells, -1).reshape(
            (1,) * cells.ndim + (-1,)
        )
        return state, same.sum(-1, dtype=jnp.int32)
    scratch = jnp.zeros(state.weights.size, jnp.int32) if state.hits is None else state.hits
    scratch = put("add", scratch, cells, touched)
    hits = take(scratch, cells)
    if state.hits is None:
        return state, hits
    # The zeros depend on the read, or XLA would copy the scratch to keep both versions.
    return state._replace(hits=put("set", scratch, cells, jnp.minimum(hits, 0))), hits


def _is_linear(node: Any) -> bool:
    return isinstance(node, LinearState)


def _changed(state: PyTree, change: Callable[[LinearState], LinearState]) -> PyTree:
    return jax.tree.map(lambda x: change(x) if _is_linear(x) else x, state, is_leaf=_is_linear)


def linear_parts(state: PyTree) -> list[LinearState]:
    return list(filter(_is_linear, jax.tree.leaves(state, is_leaf=_is_linear)))


def has_remainders(state: PyTree) -> bool:
    return any(one.remainder is not None for one in linear_parts(state))


def with_remainders(state: PyTree) -> PyTree:
    """Give every linear q in a state a remainder."""

    def widen(one: LinearState) -> LinearState:
        lacks = one.remainder is None
        return one._replace(remainder=jnp.zeros_like(one.weights)) if lacks else one

    return _changed(state, widen)


def with_ledgers_settled(state: PyTree) -> PyTree:
    """Settle every linear q in a state of any number of runs."""
    return _changed(state, lambda one: one if one.ledger is None else _settled(one))


@jax.jit
def _settled(state: LinearState) -> LinearState:
    return jax.vmap(_settled)(state) if state.weights.ndim > 1 else state.settled()
