"""Storing `Swift`'s traces, and running its rule on them: on all weights, or on the visited ones.

Where a weight is not visited, z, z̄ and p all fade by one factor, and h gains a multiple of z̄. So
a sparse q keeps that factor and that multiple, and brings its arrays up to date only now and then.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array

from jsarsa._xla.hints import after, stored
from jsarsa._xla.indexing import put_slots, take_slots
from jsarsa.core.arithmetic import summed, times
from jsarsa.core.batching import both, each, select, when, zero_unless
from jsarsa.core.spec import check_size
from jsarsa.values import sparse
from jsarsa.values.linear import Linear, works_by_rows
from jsarsa.values.remainders import moved, moved_at
from jsarsa.values.traces import Pairs, dense_shares, joined, stepped, whole_visits

LEAST_SCALE, MOST_SCALE = 2**-6, 4
"""h is kept as a difference, which loses as many bits as the scale has fallen by."""
LONGEST_LAG = 64


class SwiftTraces(NamedTuple):
    """`z` includes the step sizes, `h` is ∂w/∂ln α, and `p` its trace."""

    z: Array
    z_bar: Array
    p: Array
    h: Array
    h_old: Array


class Lag(NamedTuple):
    """What so many `steps` have done to unvisited traces. `earlier` is the `gain` a step ago."""

    steps: Array
    scale: Array
    gain: Array
    earlier: Array

    @classmethod
    def none(cls, shape: tuple[int, ...] = ()) -> Lag:
        zero = jnp.zeros(shape, jnp.float32)
        return cls(jnp.zeros(shape, jnp.int32), zero + 1, zero, zero)

    def applied(self, kept: SwiftTraces, stamps: Array) -> SwiftTraces:
        z, z_bar, p = (times(self.scale, trace) for trace in kept[:3])
        h, h_old = (kept.h + times(gain, kept.z_bar) for gain in (self.gain, self.earlier))
        return SwiftTraces(z, z_bar, p, h, jnp.where(stamps == self.steps, kept.h_old, h_old))

    def undone(self, traces: SwiftTraces) -> SwiftTraces:
        z, z_bar, p = (trace / self.scale for trace in traces[:3])
        return SwiftTraces(z, z_bar, p, traces.h - times(self.gain, z_bar), traces.h_old)


class Store(NamedTuple):
    """Each environment's traces. `stamps` tell at which of any `lag`'s steps each was kept."""

    kept: SwiftTraces
    stamps: Any
    lag: Any

    @classmethod
    def empty(cls, q: Linear, weights: int, num_envs: int) -> Store:
        check_size(f"Swift's traces of {num_envs:,} environments", 6 * num_envs * weights)
        kept = SwiftTraces(*[jnp.zeros((num_envs, weights), jnp.float32)] * 5)
        if not works_by_rows(q):
            return cls(kept, None, None)
        return cls(kept, jnp.zeros((num_envs, weights), jnp.int32), Lag.none((num_envs,)))

    @property
    def traces(self) -> SwiftTraces:
        return self.kept if self.lag is None else each(Lag.applied, self.lag, *self[:2])

    def meta_gradient(self, q: Linear, errors: Array, valid: Array | None) -> Array:
        """Join each environment's error times its p."""
        if self.lag is None:
            return joined(q, errors[:, None] * self.kept.p, valid)
        return summed(stored(zero_unless(valid, errors * self.lag.scale))[:, None] * self.kept.p)


Rule = Callable[[Array, SwiftTraces, Array, Array, Any], tuple[SwiftTraces, Array, Array]]
"""From α, the traces, a `Visit`'s x and share, and what is `given`, to the new traces and the
changes to w and to ln α. It gets at least the weights that are visited."""


def follow(
    q: Linear, q_state: Any, alpha: Array, store: Store, pairs: Pairs, rule: Rule
) -> tuple[Any, Array, Store]:
    """Apply `rule` for each environment, and move the weights and step sizes as it says."""
    sizes = store.traces.z / q.step_size
    if store.lag is not None:
        q_state, shares = dense_shares(q, q_state, sizes, pairs)
        return _lazily(q, q_state, alpha, store, pairs, shares, rule)
    q_state, visits = whole_visits(q, q_state, sizes, pairs)
    later, change, growth = each(partial(rule, alpha), store.kept, *visits[:2], pairs.given)
    q_state = stepped(q, q_state, pairs, change * (1 / first_step_sizes(q, q_state)[None]))
    store = store._replace(kept=select(pairs.valid, later, store.kept))
    return q_state, alpha * jnp.exp(joined(q, growth, pairs.valid)), store


def first_step_sizes(q: Linear, q_state: Any) -> Array:
    return q.change(q_state, jnp.ones_like(q_state.weights))


def _lazily(
    q: Linear, q_state: Any, alpha: Array, store: Store, pairs: Pairs, shares: Any, rule: Rule
) -> tuple[Any, Array, Store]:
    def visit(store: Store, pair: Pairs, share: Array | None) -> tuple[Any, ...]:
        """Run the rule on the visited weights, and on one unit that stands for all the others."""
        learns, lag = both(pair.valid, pair.learns), store.lag
        active, *where = sparse.touches(q.features, q_state, pair.obs, pair.action, learns)
        cells, touched = map(stored, where)
        x, old = (
            active.scale(touched.astype(jnp.float32)),
            lag.applied(*take_slots(store[:2], cells)),
        )
        share = x if share is None else times(x, share)
        new, change, growth = rule(take_slots(alpha, cells), stored(old), x, share, pair.given)
        one, zero = jnp.float32(1), jnp.float32(0)
        unit, gain, _ = rule(one, SwiftTraces(one, one, one, zero, zero), zero, zero, pair.given)
        owed = times(gain, lag.scale)
        later = Lag(lag.steps + 1, lag.scale * unit.z, lag.gain + owed, lag.gain)
        further = zero_unless(touched, (change - times(gain, old.z), growth))
        return stored((cells, touched, new, *further, owed, later))

    cells, touched, new, change, growth, owed, lag = each(visit, store, pairs, shares)
    q_state = moved(q_state, summed(zero_unless(pairs.valid, owed)[:, None] * store.kept.z))
    lag = select(pairs.valid, lag, store.lag)
    # The weights have then read z, or XLA would copy it.
    store = _caught_up(store._replace(lag=lag._replace(steps=after(q_state.weights, lag.steps))))
    q_state = moved_at(q_state, cells, change, distinct=sparse.are_distinct(pairs.obs))
    alpha = alpha.at[cells].multiply(jnp.exp(growth), mode="promise_in_bounds")
    return q_state, alpha, each(_written, store, cells, new, touched)


def _caught_up(store: Store) -> Store:
    steps, scale, *_ = store.lag
    due = (scale < LEAST_SCALE) | (scale > MOST_SCALE) | (steps >= LONGEST_LAG)

    def afresh(old: Store) -> Store:
        return select(due, Store(old.traces, jnp.zeros_like(old.stamps), Lag.none(due.shape)), old)

    return when(due, afresh, store, rewrites=True)


def _written(store: Store, cells: Array, traces: SwiftTraces, touched: Array) -> Store:
    rows = store.lag.undone(traces), jnp.broadcast_to(store.lag.steps, cells.shape)
    return Store(*put_slots(store[:2], cells, rows, touched), store.lag)
