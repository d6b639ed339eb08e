"""Running a trace rule: on all the weights, or on the active features alone."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jsarsa.agents.credit import ledger
from jsarsa.agents.credit.base import Credit, Step
from jsarsa.agents.credit.ledger import Effect, Ledger
from jsarsa.core import actions
from jsarsa.core.arithmetic import times
from jsarsa.core.batching import (
    both,
    each,
    mean_of_valid,
    select,
    share_of_mean,
    some,
    zero_unless,
    zeros,
)
from jsarsa.core.fields import number
from jsarsa.core.indexing import clamped
from jsarsa.core.module import Number, PyTree
from jsarsa.core.spec import Spec, check_size
from jsarsa.values.base import Q
from jsarsa.values.linear import Linear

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


class BackwardView(Credit):
    """A rule that is linear in its trace. Subclasses define `advance`."""

    lambda_: Number = number(0.9, 0, 1, schedule=True)

    def advance(
        self, q: Any, q_state: Any, memory: TraceMemory, step: Step, x: PyTree, seen: PyTree
    ) -> tuple[PyTree, PyTree]:
        """Return one environment's new trace, and the direction in which it moves the weights.

        `x` is ∇q(s, a), or zero if the pair is not to learn. For a sparse q, `seen` marks the
        weights of every action in s.
        """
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
        return q.sum_rows(q_state, obs, lambda at: memory.trace.read(q_state.weights, at).weights)

    def value(self, q: Q, q_state: Any, memory: TraceMemory, obs: PyTree, action: Array) -> Array:
        if not isinstance(memory.trace, Ledger):
            return q.value(q_state, obs, action)
        return actions.pick(self.values(q, q_state, memory, obs), action)

    def settle(self, q: Q, q_state: Any, memory: TraceMemory) -> Any:
        if not isinstance(memory.trace, Ledger):
            return q_state
        return q_state._replace(weights=memory.trace.settled(q_state.weights)[0])

    def update(self, q: Q, q_state: Any, memory: TraceMemory, step: Step) -> tuple[Any, PyTree]:
        update = self._lazily if isinstance(memory.trace, Ledger) else self._densely
        q_state, trace = update(q, q_state, memory, step)
        left = jnp.where(step.ended, 0, step.discount * self.lambda_), step.bootstrap
        return q_state, TraceMemory(trace, *select(step.valid, left, memory[1:]))

    def _densely(self, q: Any, q_state: Any, memory: TraceMemory, step: Step) -> tuple[Any, PyTree]:
        def advance(memory: TraceMemory, step: Step) -> tuple[PyTree, PyTree]:
            if not q.sparse:
                x = zero_unless(step.learns, q.gradient(q_state, step.obs, step.action))
                return self.advance(q, q_state, memory, step, x, None)
            features, *parts = _active_rows(q, q_state, step)
            blank = jnp.zeros_like(q.weights(q_state))
            x, seen = (blank.at[features].add(part.astype(jnp.float32)).ravel() for part in parts)
            return self.advance(q, q_state, memory, step, x, seen > 0)

        trace, directions = each(advance, memory, step)
        direction = jax.tree.map(lambda d: mean_of_valid(d, step.valid), directions)
        q_state = q.apply(q_state, direction, some(step.valid))
        return q_state, select(step.valid, trace, memory.trace)

    def _lazily(self, q: Any, q_state: Any, memory: TraceMemory, step: Step) -> tuple[Any, Ledger]:
        book, num_envs = memory.trace, len(step.action)

        def effect(env: Array, memory: TraceMemory, step: Step) -> Effect:
            """Run the rule on the active rows, and on one unit that stands for all the others."""
            features, x, seen = _active_rows(q, q_state, step)
            trace = book.read(q_state.weights, features).traces[:, env]
            memory = memory._replace(trace=(trace, jnp.float32(1)))
            (marked, decay), directions = self.advance(
                q, q_state, memory, step, (x, jnp.float32(0)), (seen, False)
            )
            change, gain = (q.change(q_state, direction) for direction in directions)
            further = change - times(gain, trace), marked - times(decay, trace)
            return Effect(features, decay, gain, *further)

        envs = jnp.arange(num_envs, dtype=jnp.int32)
        features, decay, gain, to_weights, to_trace = each(
            effect, envs, memory._replace(trace=None), step
        )
        shared = Effect(
            features,
            select(step.valid, decay, jnp.ones_like(decay)),
            share_of_mean(gain, step.valid),
            share_of_mean(to_weights, step.valid),
            zero_unless(step.valid, to_trace),
        )
        # Features with values may repeat an index, as padding.
        distinct = num_envs == 1 and step.obs.values is None
        weights, book = book.update(q_state.weights, shared, some(step.valid), distinct=distinct)
        return q_state._replace(weights=weights), book


def _active_rows(q: Linear, q_state: Any, step: Step) -> tuple[Array, Array, Array]:
    """Return the active features, ∇q(s, a) on their rows, and which of those rows learn."""
    x, (size, width) = step.obs, q.weights(q_state).shape
    learns = both(q.cells(q_state, x, step.action)[1], step.learns)
    value = jnp.where(learns, x.scale(jnp.ones(x.indices.shape, jnp.float32)), 0)[:, None]
    gradient = jnp.where(jnp.arange(width, dtype=jnp.int32)[None] == step.action, value, 0)
    return clamped(x.indices, size), gradient, jnp.broadcast_to(value != 0, gradient.shape)
