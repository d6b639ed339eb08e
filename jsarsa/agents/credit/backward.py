"""Running a trace rule: on all the weights, or on the active features alone."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jsarsa._xla.hints import stored
from jsarsa._xla.indexing import clamped, take
from jsarsa.agents.credit.base import Credit, Step
from jsarsa.core import actions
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
from jsarsa.core.fields import number
from jsarsa.core.module import Number, PyTree
from jsarsa.core.spec import Spec, check_size
from jsarsa.values import ledger
from jsarsa.values.base import Q
from jsarsa.values.ledger import Effect, Ledger
from jsarsa.values.linear import Linear
from jsarsa.values.remainders import carried, finest, with_finest
from jsarsa.values.sharing import shares

LEDGER_COST = 16
"""What a feature costs in a `Ledger`, in features of a dense trace."""


class TraceMemory(NamedTuple):
    """For each environment: its trace, and what the last step left for the next.

    `decay` is γλ, or 0 after an episode's end. A sparse q keeps its traces in one `Ledger`,
    unless its environments together touch much of it in every step.
    """

    trace: PyTree
    decay: Array
    bootstrap: Array


class Visit(NamedTuple):
    """What one environment's step means to its trace.

    Attributes:
        x: ∇q(s, a), or zero if the pair is not to learn.
        share: The part of `x` that this environment answers for; see `sharing`.
        seen: For a sparse q, marks the weights of every action in s.
    """

    x: PyTree
    share: PyTree
    seen: PyTree


class BackwardView(Credit):
    """A rule that is linear in its trace. Subclasses define `advance`."""

    lambda_: Number = number(0.9, 0, 1, schedule=True)

    def advance(
        self, q: Any, q_state: Any, memory: TraceMemory, step: Step, visit: Visit
    ) -> tuple[PyTree, PyTree]:
        """Return one environment's new trace, and the direction in which it moves the weights."""
        raise NotImplementedError

    def check(self, q: Q) -> None:
        if isinstance(q, Linear) and q.counts_visits:
            raise ValueError(
                f"{type(self).__name__} cannot use VisitCount: a trace also updates pairs that "
                "were not visited in that step; give a number or a schedule as the step size"
            )

    def init(self, key: Array, q: Q, q_state: Any, spec: Spec, num_envs: int) -> TraceMemory:
        weights = sum(leaf.size for leaf in jax.tree.leaves(q_state.weights))
        check_size(f"the traces of {num_envs:,} environments", num_envs * weights)
        memory = zeros((num_envs,), TraceMemory(q_state.weights, jnp.float32(0), jnp.float32(0)))
        if not q.sparse:
            return memory
        features, active = len(q.weights(q_state)), len(q.encode(q_state, spec.example()).indices)
        if num_envs > 1 and LEDGER_COST * num_envs * active > features:
            return memory
        return memory._replace(trace=ledger.start(features, spec.num_actions, num_envs))

    def values(self, q: Any, q_state: Any, memory: TraceMemory, obs: PyTree) -> Array:
        if not isinstance(memory.trace, Ledger):
            return q.values(q_state, obs)

        def rows(features: Array) -> Array:
            found = memory.trace.read(finest(q_state), features).weights
            if q_state.remainder is None:
                return found
            return take(q_state.weights, features, found.shape[1]) + found

        return q.sum_rows(q_state, obs, rows)

    def value(self, q: Q, q_state: Any, memory: TraceMemory, obs: PyTree, action: Array) -> Array:
        if not isinstance(memory.trace, Ledger):
            return q.value(q_state, obs, action)
        return actions.pick(self.values(q, q_state, memory, obs), action)

    def settle(self, q: Q, q_state: Any, memory: TraceMemory) -> Any:
        return paid_up(q_state, memory)

    def update(self, q: Q, q_state: Any, memory: TraceMemory, step: Step) -> tuple[Any, PyTree]:
        update = self._lazily if isinstance(memory.trace, Ledger) else self._densely
        q_state, trace = update(q, q_state, memory, step)
        left = jnp.where(step.ended, 0, step.discount * self.lambda_), step.bootstrap
        return q_state, TraceMemory(trace, *select(step.valid, left, memory[1:]))

    def _densely(self, q: Any, q_state: Any, memory: TraceMemory, step: Step) -> tuple[Any, PyTree]:
        def carried_on(cells: Array) -> tuple[Array, Array]:
            def sizes(traces: Array) -> Array:
                return times(abs(traces), along(memory.decay, traces))

            own = sizes(jnp.take_along_axis(memory.trace, cells, 1))
            return stored(summed(sizes(memory.trace)))[cells], own

        def advance(memory: TraceMemory, step: Step, share: Array) -> tuple[PyTree, PyTree]:
            if not q.sparse:
                x = zero_unless(step.learns, q.gradient(q_state, step.obs, step.action))
                return self.advance(q, q_state, memory, step, Visit(x, x, None))
            features, rows = _visit(q, q_state, step, share)
            blank = jnp.zeros_like(q.weights(q_state))
            x, part, seen = (blank.at[features].add(r.astype(jnp.float32)).ravel() for r in rows)
            return self.advance(q, q_state, memory, step, Visit(x, part, seen > 0))

        q_state, share = shares(q, q_state, step, carried_on)
        trace, directions = each(advance, memory, step, share)
        if q.sparse:
            direction = summed(zero_unless(step.valid, directions))
        else:
            direction = jax.tree.map(lambda d: mean_of_valid(d, step.valid), directions)
        q_state = q.apply(q_state, direction, some(step.valid))
        return q_state, select(step.valid, trace, memory.trace)

    def _lazily(self, q: Any, q_state: Any, memory: TraceMemory, step: Step) -> tuple[Any, Ledger]:
        book, num_envs = memory.trace, len(step.action)
        envs = jnp.arange(num_envs, dtype=jnp.int32)

        def carried_on(cells: Array) -> tuple[Array, Array]:
            def read(env: Array, cells: Array) -> tuple[Array, Array]:
                features, action = jnp.divmod(cells, q_state.spec.num_actions)
                traces = book.read(finest(q_state), features).traces[..., action[0]]
                traces = times(abs(traces), memory.decay[None])
                return summed(traces, axis=1), traces[:, env]

            return each(read, envs, cells)

        def effect(env: Array, memory: TraceMemory, step: Step, share: Array) -> Effect:
            """Run the rule on the active rows, and on one unit that stands for all the others."""
            features, rows = _visit(q, q_state, step, share)
            trace = book.read(finest(q_state), features).traces[:, env]
            memory = memory._replace(trace=(trace, jnp.float32(1)))
            visit = Visit(*zip(rows, (jnp.float32(0), jnp.float32(0), False), strict=True))
            (marked, decay), directions = self.advance(q, q_state, memory, step, visit)
            change, gain = (q.change(q_state, direction) for direction in directions)
            further = change - times(gain, trace), marked - times(decay, trace)
            return Effect(features, decay, gain, *further)

        q_state, share = shares(q, q_state, step, carried_on)
        features, decay, *changes = each(effect, envs, memory._replace(trace=None), step, share)
        decay = select(step.valid, decay, jnp.ones_like(decay))
        shared = Effect(features, decay, *zero_unless(step.valid, changes))
        # Features with values may repeat an index, as padding.
        distinct = num_envs == 1 and step.obs.values is None
        weights, book = book.update(finest(q_state), shared, some(step.valid), distinct=distinct)
        q_state = with_finest(q_state, weights)
        if q_state.remainder is None:
            return q_state, book
        new_page = book.page.now == 0
        return when(new_page, lambda old: select(new_page, carried(old), old), q_state), book


def paid_up(q_state: Any, memory: PyTree) -> Any:
    """Return the state of a q with all that a ledger in `memory` owes to its weights."""
    if not (isinstance(memory, TraceMemory) and isinstance(memory.trace, Ledger)):
        return q_state
    return carried(with_finest(q_state, memory.trace.settled(finest(q_state))[0]))


def _visit(q: Linear, q_state: Any, step: Step, share: Array | None) -> tuple[Array, Visit]:
    """Return the active features, and the visit on their rows."""
    x, (size, width) = step.obs, q.weights(q_state).shape
    learns = both(q.cells(q_state, x, step.action)[1], step.learns)
    value = jnp.where(learns, x.scale(jnp.ones(x.indices.shape, jnp.float32)), 0)[:, None]
    gradient = jnp.where(jnp.arange(width, dtype=jnp.int32)[None] == step.action, value, 0)
    part = gradient if share is None else times(gradient, share[:, None])
    seen = jnp.broadcast_to(value != 0, gradient.shape)
    return clamped(x.indices, size), Visit(gradient, part, seen)
