"""Eligibility traces: the backward view of the λ-return."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jsarsa.agents.credit.backward import BackwardView, TraceMemory, Visit
from jsarsa.agents.credit.base import Step
from jsarsa.core.arithmetic import times
from jsarsa.core.fields import choice
from jsarsa.core.module import PyTree
from jsarsa.values.base import Q
from jsarsa.values.linear import Linear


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
            replaced = visit.seen if self.kind == "clearing" else taken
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
