"""Collecting steps into a rollout, and going through it in shuffled minibatches."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jsarsa._xla.hints import after
from jsarsa._xla.indexing import with_row
from jsarsa.core.batching import each, flattened, in_turns, select, when
from jsarsa.core.module import PyTree
from jsarsa.core.pooling import all_rows, own_rows
from jsarsa.core.random import as_key, shuffled


class Rollout(NamedTuple):
    """`entries` is `[rollout, num_envs]`, of which `filled` rows are in use."""

    entries: Any
    filled: Array
    key: Array

    @property
    def length(self) -> int:
        return len(jax.tree.leaves(self.entries)[0])

    def extended(self, entry: PyTree, used: Array | None, last_read: Array) -> Rollout:
        """Add a row, unless `used` is false. `last_read` is the step's last use of the weights."""
        row = self.filled
        entries = with_row(self.entries, row, entry, used)
        # That read comes before any fit, or XLA would copy the weights to keep both versions.
        return Rollout(entries, after(last_read, select(used, row + 1, row)), self.key)

    def fit_if_full[T](
        self, fit: Callable[[T, Array, Array], T], state: T, *, sparse: bool
    ) -> tuple[T, Rollout]:
        """Apply `fit(state, rows, key)`, which must ignore the unmarked rows, and start again."""
        full = self.filled == self.length

        def apply(carry: tuple[T, Array]) -> tuple[T, Array]:
            shuffle, key = jax.random.split(as_key(carry[1]))
            return fit(carry[0], full, shuffle), jnp.where(full, jax.random.key_data(key), carry[1])

        state, key = when(full, apply, (state, self.key), rewrites=not sparse)
        return state, Rollout(self.entries, jnp.where(full, 0, self.filled), key)

    def fit_so_far[T](self, fit: Callable[[T, Array, Array], T], state: T) -> T:
        used = (jnp.arange(self.length, dtype=jnp.int32) < self.filled)[:, None]
        return fit(state, used, jax.random.split(as_key(self.key))[0])


def in_minibatches[T](
    learn: Callable[..., T], state: T, columns: PyTree, key: Array, minibatches: int, epochs: int
) -> T:
    """Apply `learn(state, *minibatch)` to shuffled parts of `[rollout, num_envs]` columns."""
    samples = flattened(all_rows(columns, 1))
    orders = _orders(key, len(jax.tree.leaves(samples)[0]), minibatches, epochs)

    def step(state: T, chosen: Array) -> T:
        own = own_rows(chosen)
        return learn(state, *jax.tree.map(lambda leaf: leaf[own], samples))

    return in_turns(step, state, orders)


def by_environments[T](
    learn: Callable[..., T], state: T, columns: PyTree, key: Array, minibatches: int, epochs: int
) -> T:
    """As `in_minibatches`, but each part is `[rollout, environments]`, with its steps in order."""

    def step(state: T, chosen: Array) -> T:
        return learn(state, *jax.tree.map(lambda leaf: leaf[:, chosen], columns))

    num_envs = jax.tree.leaves(columns)[0].shape[1]
    return in_turns(step, state, _orders(key, num_envs, minibatches, epochs))


def _orders(key: Array, total: int, minibatches: int, epochs: int) -> Array:
    size = total // minibatches
    orders = each(lambda one: shuffled(one, minibatches, size), jax.random.split(key, epochs))
    return orders.reshape(-1, size)
