"""Eligibility traces: the backward view of the λ-return."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jsarsa.agents.credit.base import Credit, Step
from jsarsa.core.batching import along, each, or_true, select, some, zeros
from jsarsa.core.checks import choice, number
from jsarsa.core.module import Number, PyTree
from jsarsa.core.spec import Spec
from jsarsa.values.base import Q, SparseGradient, add_gradient, share_of_mean
from jsarsa.values.linear import Linear


class TraceMemory(NamedTuple):
    """For each environment: its trace, and the γλ still to be applied to it (0 after an end)."""

    trace: PyTree
    decay: Array
    bootstrap: Array


class BackwardView(Credit):
    lambda_: Number = number(0.9, 0, 1, schedule=True)

    def check(self, q: Q) -> None:
        if isinstance(q, Linear) and q.counts_visits:
            raise ValueError(
                f"{type(self).__name__} cannot use VisitCount: a trace also updates pairs that "
                "were not visited in that step; give a number or a schedule as the step size"
            )

    def init(self, key: Array, q: Q, q_state: Any, spec: Spec, num_envs: int) -> PyTree:
        return zeros((num_envs,), TraceMemory(q_state.weights, jnp.float32(0), jnp.float32(0)))

    def advance(self, q: Q, q_state: Any, memory: Any, step: Step) -> tuple[PyTree, PyTree]:
        """Return one environment's new trace, and the direction in which it moves the weights."""
        raise NotImplementedError

    def next_decay(self, step: Step) -> Array:
        return jnp.where(step.ended, 0, step.discount * self.lambda_)

    def update(self, q: Q, q_state: Any, memory: Any, step: Step) -> tuple[Any, PyTree]:
        trace, directions = each(lambda m, s: self.advance(q, q_state, m, s), memory, step)
        direction = jax.tree.map(lambda d: share_of_mean(d, step.valid).sum(0), directions)
        updated = TraceMemory(trace, self.next_decay(step), step.bootstrap)
        return q.apply(q_state, direction, some(step.valid)), select(step.valid, updated, memory)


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
        if self.kind != "accumulating" and not (isinstance(q, Linear) and q.features.sparse):
            raise ValueError(
                f"{self.kind} traces need features that are on or off, as in a Table or "
                'TileCoding; use kind="accumulating"'
            )

    def mark(self, trace: PyTree, gradient: PyTree, learns: Array | None) -> PyTree:
        if self.kind == "accumulating":
            return add_gradient(trace, gradient, _share(learns))
        rows, action, value = gradient
        taken = jnp.arange(trace.shape[1], dtype=jnp.int32)[None] == action
        kept = trace[rows] if self.kind == "replacing" else 0
        marked = jnp.where(taken, value[:, None], kept)
        # A row that is not to change is sent past the end, where the write is dropped.
        rows = jnp.where((value != 0) & or_true(learns, action), rows, len(trace))
        return trace.at[rows].set(marked, mode="drop", wrap_negative_indices=False)

    def advance(self, q: Q, q_state: Any, memory: Any, step: Step) -> tuple[PyTree, PyTree]:
        gradient = q.gradient(q_state, step.obs, step.action)
        trace = _scaled(memory.trace, memory.decay * step.continuation)
        trace = self.mark(trace, gradient, step.learns)
        if step.baseline is None:
            return trace, _scaled(trace, step.error)
        # Earlier pairs learn from target − baseline, and this one from target − value.
        direction = _scaled(trace, step.target - step.baseline)
        own = _share(step.learns) * (step.baseline - step.value)
        return trace, add_gradient(direction, gradient, own)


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

    def advance(self, q: Any, q_state: Any, memory: Any, step: Step) -> tuple[PyTree, PyTree]:
        x, share = q.gradient(q_state, step.obs, step.action), _share(step.learns)
        effect = q_state._replace(weights=q.change(q_state, memory.trace))
        overlap = q.value(effect, step.obs, step.action)
        carried = memory.decay * add_gradient(memory.trace, x, -share * overlap)
        revision = step.rest + step.continuation * step.target - memory.bootstrap
        direction = add_gradient(revision * carried, x, share * step.error)
        return add_gradient(step.continuation * carried, x, share), direction


def _share(learns: Array | None) -> Any:
    return 1.0 if learns is None else learns.astype(jnp.float32)


def _scaled(tree: PyTree, factor: Array) -> PyTree:
    return jax.tree.map(lambda leaf: factor.astype(leaf.dtype) * leaf, tree)
