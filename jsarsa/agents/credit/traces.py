"""Eligibility traces: the backward view of the λ-return."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jsarsa.agents.credit import ledger
from jsarsa.agents.credit.base import Credit, Step
from jsarsa.core.arithmetic import times
from jsarsa.core.batching import drop_axis, each, select, some, zeros
from jsarsa.core.checks import choice, number
from jsarsa.core.module import Number, PyTree
from jsarsa.core.spec import Spec
from jsarsa.values.base import Q, share_of_mean
from jsarsa.values.linear import Linear


class TraceMemory(NamedTuple):
    """For each environment: its trace, and what the last step left for the next.

    `decay` is γλ, or 0 after an episode's end. A sparse q in one environment keeps its trace
    as a `Ledger`.
    """

    trace: PyTree
    decay: Array
    bootstrap: Array


def _is_sparse(q: Q) -> bool:
    return isinstance(q, Linear) and q.features.sparse


class BackwardView(Credit):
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
        memory = zeros((num_envs,), TraceMemory(q_state.weights, jnp.float32(0), jnp.float32(0)))
        return (
            memory._replace(trace=ledger.start(q_state))
            if _is_sparse(q) and num_envs == 1
            else memory
        )

    def owed(self, q: Q, q_state: Any, memory: TraceMemory, obs: PyTree) -> Array | None:
        return ledger.owed(memory.trace, obs) if isinstance(memory.trace, ledger.Ledger) else None

    def settle(self, q: Q, q_state: Any, memory: TraceMemory) -> Any:
        if not isinstance(memory.trace, ledger.Ledger):
            return q_state
        return q_state._replace(weights=ledger.settled(q_state.weights, memory.trace)[0])

    def update(self, q: Q, q_state: Any, memory: TraceMemory, step: Step) -> tuple[Any, PyTree]:
        update = self._lazily if isinstance(memory.trace, ledger.Ledger) else self._densely
        q_state, trace = update(q, q_state, memory, step)
        left = jnp.where(step.ended, 0, step.discount * self.lambda_), step.bootstrap
        return q_state, TraceMemory(trace, *select(step.valid, left, memory[1:]))

    def _densely(self, q: Any, q_state: Any, memory: TraceMemory, step: Step) -> tuple[Any, PyTree]:
        def advance(memory: TraceMemory, step: Step) -> tuple[PyTree, PyTree]:
            if _is_sparse(q):
                rows, x, seen = ledger.active_rows(q, q_state, step)
                blank = jnp.zeros_like(q.weights(q_state))
                x, seen = (
                    blank.at[rows].add(part.astype(jnp.float32)).ravel() for part in (x, seen)
                )
                return self.advance(q, q_state, memory, step, x, seen > 0)
            x = q.gradient(q_state, step.obs, step.action)
            x = select(step.learns, x, jax.tree.map(jnp.zeros_like, x))
            return self.advance(q, q_state, memory, step, x, None)

        trace, directions = each(advance, memory, step)
        direction = jax.tree.map(lambda d: share_of_mean(d, step.valid).sum(0), directions)
        return q.apply(q_state, direction, some(step.valid)), select(
            step.valid, trace, memory.trace
        )

    def _lazily(self, q: Any, q_state: Any, memory: TraceMemory, step: Step) -> tuple[Any, PyTree]:
        left, step = drop_axis((memory._replace(trace=None), step))

        def advance(trace: PyTree, x: PyTree, seen: PyTree) -> tuple[PyTree, PyTree]:
            return self.advance(q, q_state, left._replace(trace=trace), step, x, seen)

        return ledger.update(q, q_state, memory.trace, step, advance)


class Traces(BackwardView):
    """Sarsa(λ): z ← γλc z + ∇q(s, a), then w += α δ z (Sutton and Barto, section 12.7).

    Attributes:
        lambda_: λ.
        kind: `"accumulating"`; `"replacing"`, which sets the active traces instead of adding
            to them; or `"clearing"`, which also zeroes those of the actions not taken.
    """

    kind: str = choice("accumulating", "replacing", "clearing")

    def check(self, q: Q) -> None:
        super().check(q)
        if self.kind != "accumulating" and not _is_sparse(q):
            raise ValueError(
                f"{self.kind} traces need features that are on or off, as in a Table or "
                'TileCoding; use kind="accumulating"'
            )

    def advance(
        self, q: Any, q_state: Any, memory: TraceMemory, step: Step, x: PyTree, seen: PyTree
    ) -> tuple[PyTree, PyTree]:
        decay = memory.decay * step.continuation
        if self.kind == "accumulating":
            trace = _combine(decay, memory.trace, 1.0, x)
        else:
            replaced = seen if self.kind == "clearing" else jax.tree.map(lambda x: x != 0, x)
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
    """

    def check(self, q: Q) -> None:
        super().check(q)
        if not isinstance(q, Linear):
            raise ValueError(
                f"TrueOnline is exact only where q is linear in its weights, which a "
                f"{type(q).__name__} is not; use Traces"
            )

    def advance(
        self, q: Any, q_state: Any, memory: TraceMemory, step: Step, x: PyTree, seen: PyTree
    ) -> tuple[PyTree, PyTree]:
        pairs = zip(jax.tree.leaves(memory.trace), jax.tree.leaves(x), strict=True)
        overlap = sum((q.change(q_state, z) * x).sum() for z, x in pairs)
        carried = _combine(memory.decay, memory.trace, -memory.decay * overlap, x)
        revision = step.rest + times(step.continuation, step.target) - memory.bootstrap
        return _combine(step.continuation, carried, 1.0, x), _combine(
            revision, carried, step.error, x
        )


def _combine(a: Any, first: PyTree, b: Any, second: PyTree) -> PyTree:
    def combine(x: Array, y: Array) -> Array:
        return times(jnp.asarray(a, x.dtype), x) + times(jnp.asarray(b, x.dtype), y)

    return jax.tree.map(combine, first, second)
