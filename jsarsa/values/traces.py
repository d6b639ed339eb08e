"""Storing eligibility traces, and running a rule on them: on all weights, or on the active rows.

Dense traces are shaped like the weights, with a leading axis of environments. Lazy ones are a
`Ledger` in the state of a sparse q, and None stands in their place.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jsarsa._xla.hints import stored, zeros_for
from jsarsa._xla.indexing import put
from jsarsa.core.arithmetic import summed, times
from jsarsa.core.batching import (
    along,
    both,
    each,
    mean_of_valid,
    select,
    some,
    when,
    zero_unless,
    zeros,
)
from jsarsa.core.module import PyTree, replaces
from jsarsa.core.spec import Spec, check_size
from jsarsa.core.trust import clamped
from jsarsa.values import ledger, sparse
from jsarsa.values.base import Q, blank_input
from jsarsa.values.ledger import Effect
from jsarsa.values.linear import Linear, works_by_rows
from jsarsa.values.linear_state import LinearState, count_hits
from jsarsa.values.remainders import carried, finest, with_finest
from jsarsa.values.sharing import shares

LEDGER_COST = 16
"""What a feature costs in a `Ledger`, in features of a dense trace."""


class Visit(NamedTuple):
    """What one environment's step means to its trace.

    Attributes:
        x: ∇q(s, a), or zero if the pair is not to learn.
        share: The part of `x` that this environment answers for; see `sharing`.
        of_state: For a sparse q, marks the weights of every action in s.
    """

    x: PyTree
    share: PyTree
    of_state: PyTree


class Pairs(NamedTuple):
    """Each environment's pair. `decay` is what its trace is about to be scaled by, at most.

    `valid` and `learns` are as in a `Step`, and `given` is whatever else the rule needs.
    """

    obs: PyTree
    action: Array
    decay: Array
    valid: Array | None
    learns: Array | None
    given: PyTree


Rule = Callable[[PyTree, Visit, Any], tuple[PyTree, PyTree]]
"""From one trace, its visit and what is `given`, to the new trace and the weights' direction.

It must be linear in the trace."""


def with_ledger(q: Q[Any], q_state: Any, spec: Spec, num_envs: int) -> Any:
    """Give a sparse q a ledger, unless its environments together touch much of it in each step."""
    weights = sum(leaf.size for leaf in jax.tree.leaves(q_state.weights))
    check_size(f"the traces of {num_envs:,} environments", num_envs * weights)
    if not works_by_rows(q):
        return q_state
    features, active = q_state.shape[0], len(blank_input(q, q_state, spec).indices)
    if num_envs > 1 and LEDGER_COST * num_envs * active > features:
        return q_state
    return q_state._replace(ledger=ledger.start(features, spec.num_actions, num_envs))


def _is_lazy(q_state: Any) -> bool:
    return isinstance(q_state, LinearState) and q_state.ledger is not None


def new_traces(q_state: Any, num_envs: int) -> PyTree:
    return None if _is_lazy(q_state) else zeros((num_envs,), q_state.weights)


def without_traces(q_state: Any) -> Any:
    return q_state.settled() if _is_lazy(q_state) else q_state


def follow(q: Any, q_state: Any, traces: PyTree, pairs: Pairs, rule: Rule) -> tuple[Any, PyTree]:
    """Apply `rule` to each environment's trace, and move the weights as it says."""
    if _is_lazy(q_state):
        return _lazily(q, q_state, pairs, rule), None
    q_state, visits = whole_visits(q, q_state, traces, pairs)
    later, directions = each(rule, traces, visits, pairs.given)
    return stepped(q, q_state, pairs, directions), select(pairs.valid, later, traces)


def whole_visits(q: Any, q_state: Any, traces: PyTree, pairs: Pairs) -> tuple[Any, Visit]:
    """Return the state of `q`, and each environment's visit in the shape of the weights."""
    q_state, share = dense_shares(q, q_state, traces, pairs)
    return q_state, each(partial(_whole_visit, q, q_state), pairs, share)


def dense_shares(q: Any, q_state: Any, traces: PyTree, pairs: Pairs) -> tuple[Any, Array | None]:
    def held(cells: Array) -> tuple[Array, Array]:
        def sizes(traces: Array) -> Array:
            return times(abs(traces), along(pairs.decay, traces))

        everyone = stored(summed(sizes(traces)))
        return everyone[cells], sizes(jnp.take_along_axis(traces, cells, 1))

    return _shares(q, q_state, pairs, held)


def joined(q: Q[Any], changes: PyTree, valid: Array | None) -> PyTree:
    """Make one change of each environment's. A sparse q's visits have been shared already."""
    if q.sparse:
        return stored(summed(zero_unless(valid, changes)))
    return jax.tree.map(lambda change: mean_of_valid(change, valid), changes)


def stepped(q: Q[Any], q_state: Any, pairs: Pairs, directions: PyTree) -> Any:
    """Move the weights along each environment's direction."""
    if replaces(q, Linear if isinstance(q, Linear) else Q, "predict"):
        q_state = q.predict(q_state, pairs.obs, both(pairs.valid, pairs.learns))[1]
    return q.apply(q_state, joined(q, directions, pairs.valid), some(pairs.valid))


def _lazily(q: Linear, q_state: Any, pairs: Pairs, rule: Rule) -> LinearState:
    book, num_envs = q_state.ledger, len(pairs.action)
    envs, features = (
        jnp.arange(num_envs, dtype=jnp.int32),
        clamped(pairs.obs.indices, q_state.shape[0]),
    )
    entries = book.entries(finest(q_state), features.ravel())
    # Every environment's traces on each one's features: [num_envs, active, num_envs, actions].
    traces = entries.current.traces.reshape(*features.shape, num_envs, -1)

    def held(cells: Array) -> tuple[Array, Array]:
        def read(env: Array, traces: Array, action: Array) -> tuple[Array, Array]:
            sizes = times(abs(traces[..., clamped(action, traces.shape[-1])]), pairs.decay[None])
            return summed(sizes, axis=1), sizes[:, env]

        return each(read, envs, traces, pairs.action)

    def effect(env: Array, traces: Array, pair: Pairs, share: Array | None) -> Effect:
        """Run the rule on the active rows, and on one unit that stands for all the others."""
        trace, rows = traces[:, env], _rows_of_visit(q, q_state, pair, share)[1]
        visit = Visit(*zip(rows, (jnp.float32(0), jnp.float32(0), False), strict=True))
        (marked, decay), directions = rule((trace, jnp.float32(1)), visit, pair.given)
        change, gain = (q.change(q_state, direction) for direction in directions)
        further = change - times(gain, trace), marked - times(decay, trace)
        return Effect(decay, gain, *further)

    q_state, share = _shares(q, q_state, pairs, held)
    # Each on its own, or XLA would work out δ again for every row.
    pairs = pairs._replace(given=jax.tree.map(stored, pairs.given))
    decay, *changes = each(effect, envs, traces, pairs, share)
    decay = select(pairs.valid, decay, jnp.ones_like(decay))
    shared = Effect(decay, *zero_unless(pairs.valid, changes))
    distinct = sparse.are_distinct(pairs.obs)
    weights, book = book.update(
        finest(q_state), entries, shared, some(pairs.valid), distinct=distinct
    )
    q_state = with_finest(q_state, weights)._replace(ledger=None)
    if q_state.remainder is not None:
        new_page = book.page.now == 0
        q_state = when(
            new_page, lambda old: select(new_page, carried(old), old), q_state, rewrites=True
        )
    return q_state._replace(ledger=book)


def _shares(
    q: Any, q_state: Any, pairs: Pairs, held: Callable[[Array], tuple[Array, Array]]
) -> tuple[Any, Array | None]:
    """Return the state of `q` and `[num_envs, active]` shares, or None where none are needed.

    `held(cells)` gives the sum of all environments' |z| on each cell, and the visitor's own.
    """
    if not q.sparse or len(pairs.action) == 1:
        return q_state, None
    x, cells, touched = each(
        lambda *pair: sparse.touches(q.features, q_state, *pair),
        pairs.obs,
        pairs.action,
        both(pairs.valid, pairs.learns),
    )
    q_state, hits = count_hits(q_state, cells, touched)
    everyone, own = held(cells)
    return q_state, stored(shares(x, q.step_size, hits, everyone - own))


def _rows_of_visit(q: Linear, q_state: Any, pair: Pairs, share: Any) -> tuple[Array, Visit]:
    """Return the active features, and the visit on their rows."""
    x, (size, width) = sparse.active(q.features, q_state, pair.obs), q_state.shape
    learns = both(sparse.cells_of(q.features, q_state, x, pair.action)[1], pair.learns)
    value = jnp.where(learns, x.scale(jnp.ones(x.indices.shape, jnp.float32)), 0)[:, None]
    gradient = jnp.where(jnp.arange(width, dtype=jnp.int32)[None] == pair.action, value, 0)
    part = gradient if share is None else times(gradient, share[:, None])
    of_state = jnp.broadcast_to(value != 0, gradient.shape)
    return clamped(x.indices, size), Visit(gradient, part, of_state)


def _laid_out(q_state: LinearState, features: Array, rows: Array) -> Array:
    """Return an array like the weights, that is zero outside the `rows` of some features."""
    rows = rows.astype(jnp.float32)
    if len(features) > 1:
        return put("add", zeros_for(features, q_state.weights.size), features, rows)
    return jnp.where(
        jnp.arange(q_state.shape[0], dtype=jnp.int32)[:, None] == features[0], rows, 0
    ).ravel()


def _whole_visit(q: Any, q_state: Any, pair: Pairs, share: Array | None) -> Visit:
    if q.sparse:
        features, rows = _rows_of_visit(q, q_state, pair, share)
        x, part, of_state = (_laid_out(q_state, features, one) for one in rows)
        if works_by_rows(q):
            return Visit(x, part, of_state > 0)
    gradient = zero_unless(pair.learns, q.gradient(q_state, pair.obs, pair.action))
    if not q.sparse:
        return Visit(gradient, gradient, None)
    return Visit(gradient, times(gradient, part / jnp.where(x != 0, x, 1)), of_state > 0)
