"""Eligibility traces: the backward view of the λ-return."""

from abc import abstractmethod
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jsarsa.agents.credit.base import Credit
from jsarsa.agents.td import Step
from jsarsa.core.arithmetic import times
from jsarsa.core.batching import select
from jsarsa.core.fields import choice, number
from jsarsa.core.module import Number, PyTree
from jsarsa.core.spec import Spec
from jsarsa.values.base import HasWeights, Q
from jsarsa.values.linear import Linear
from jsarsa.values.traces import Pairs, Visit, follow, new_traces, with_ledger, without_traces


class TraceMemory(NamedTuple):
    """For each environment: its trace, γλ or 0 after an episode's end, and the last bootstrap."""

    trace: PyTree
    decay: Array
    bootstrap: Array


class BackwardView(Credit[TraceMemory]):
    """A rule that is linear in its trace."""

    lambda_: Number = number(0.9, 0, 1, schedule=True)

    @abstractmethod
    def advance(
        self, q: Any, q_state: Any, memory: TraceMemory, step: Step, visit: Visit
    ) -> tuple[PyTree, PyTree]:
        """Return one environment's new trace, and the direction in which it moves the weights."""

    def check(self, q: Q[Any]) -> None:
        if isinstance(q, Linear) and q.counts_visits:
            raise ValueError(
                f"{type(self).__name__} cannot use VisitCount: a trace also updates pairs that "
                "were not visited in that step; give a number or a schedule as the step size"
            )
        if q.has_objective:
            raise ValueError(
                f"{type(self).__name__} moves the weights along δ z, and minimizes no loss over a "
                "batch; for loss=, auxiliary= or a StatefulModel, use LambdaReturn"
            )

    def prepare[State: HasWeights](
        self, q: Q[State], q_state: State, spec: Spec, num_envs: int
    ) -> State:
        return with_ledger(q, q_state, spec, num_envs)

    def init[State: HasWeights](
        self, key: Array, q: Q[State], q_state: State, spec: Spec, num_envs: int
    ) -> TraceMemory:
        nothing = jnp.zeros(num_envs, jnp.float32)
        return TraceMemory(new_traces(q_state, num_envs), nothing, nothing)

    def finish[State: HasWeights](self, q: Q[State], q_state: State, memory: TraceMemory) -> State:
        return without_traces(self.settle(q, q_state, memory))

    def update[State: HasWeights](
        self, q: Q[State], q_state: State, memory: TraceMemory, step: Step
    ) -> tuple[State, TraceMemory]:
        def rule(trace: PyTree, visit: Visit, given: tuple[TraceMemory, Step]) -> Any:
            return self.advance(q, q_state, given[0]._replace(trace=trace), given[1], visit)

        given = memory._replace(trace=None), step
        pairs = Pairs(step.obs, step.action, memory.decay, step.valid, step.learns, given)
        moved, trace = follow(q, q_state, memory.trace, pairs, rule)
        left = jnp.where(step.ended, 0, step.discount * self.lambda_), step.bootstrap
        return moved, TraceMemory(trace, *select(step.valid, left, memory[1:]))


class Traces(BackwardView):
    """Sarsa(λ): z ← γλc z + ∇q(s, a), then w += α δ z (Sutton and Barto, section 12.7).

    Attributes:
        lambda_: λ.
        kind: `"accumulating"`; `"replacing"`, which sets the active traces instead of adding
            to them; or `"clearing"`, which also zeroes those of the actions not taken.

    Examples:
        >>> agent = agent.replace(credit=jsarsa.Traces(0.5))
        >>> walk = [jsarsa.Transition(0, 0, 0, 1), jsarsa.Transition(1, 0, 8, 0, terminated=True)]
        >>> print(jsarsa.replay(agent, agent.init(key, spec), walk).values[-1, :, 0])
        [2. 4.]
    """

    kind: str = choice("accumulating", "replacing", "clearing")

    def check(self, q: Q[Any]) -> None:
        super().check(q)
        if self.kind != "accumulating" and not q.sparse:
            raise ValueError(
                f"{self.kind} traces need features that are on or off, as in a Table or "
                'TileCoding; use kind="accumulating"'
            )

    def advance(
        self, q: Any, q_state: Any, memory: TraceMemory, step: Step, visit: Visit
    ) -> tuple[PyTree, PyTree]:
        x, decay = visit.share, memory.decay * step.continuation
        if self.kind == "accumulating":
            trace = _combine(decay, memory.trace, 1.0, x)
        else:
            taken = jax.tree.map(lambda x: x != 0, visit.x)
            replaced = visit.of_state if self.kind == "clearing" else taken
            trace = jax.tree.map(
                lambda r, x, z: jnp.where(r, x, decay * z), replaced, x, memory.trace
            )
        if step.baseline is None:
            return trace, jax.tree.map(lambda z: step.error.astype(z.dtype) * z, trace)
        # Earlier pairs learn from target − baseline, and this one from target − value.
        return trace, _combine(step.target - step.baseline, trace, step.baseline - step.value, x)


class TrueOnline(BackwardView):
    """True online Sarsa(λ), which equals the online λ-return (van Seijen et al. 2016).

    With z̃ = γλ (z − α (z · x) x), the update is w += α (δ x + u z̃) and z ← x + c z̃, where u
    is how much this step changes the previous step's bootstrap.

    Examples:
        >>> agent = agent.replace(credit=jsarsa.TrueOnline(0.5))
        >>> walk = [jsarsa.Transition(0, 0, 0, 1), jsarsa.Transition(1, 0, 8, 0, terminated=True)]
        >>> print(jsarsa.replay(agent, agent.init(key, spec), walk).values[-1, :, 0])
        [2. 4.]
    """

    def check(self, q: Q[Any]) -> None:
        super().check(q)
        if not isinstance(q, Linear):
            raise ValueError(
                f"TrueOnline is exact only where q is linear in its weights, which a "
                f"{type(q).__name__} is not; use Traces"
            )

    def advance(
        self, q: Any, q_state: Any, memory: TraceMemory, step: Step, visit: Visit
    ) -> tuple[PyTree, PyTree]:
        pairs = zip(jax.tree.leaves(memory.trace), jax.tree.leaves(visit.x), strict=True)
        x, overlap = visit.share, sum((q.change(q_state, z) * x).sum() for z, x in pairs)
        carried = _combine(memory.decay, memory.trace, -memory.decay * overlap, x)
        revision = step.rest + times(step.continuation, step.target) - memory.bootstrap
        trace = _combine(step.continuation, carried, 1.0, x)
        return trace, _combine(revision, carried, step.error, x)


def _combine(a: Any, first: PyTree, b: Any, second: PyTree) -> PyTree:
    def combine(x: Array, y: Array) -> Array:
        return times(jnp.asarray(a, x.dtype), x) + times(jnp.asarray(b, x.dtype), y)

    return jax.tree.map(combine, first, second)
