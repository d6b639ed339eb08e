"""True online Sarsa(λ) with a learned step size for each weight."""

from typing import Any, ClassVar, NamedTuple

import jax.numpy as jnp
from jax import Array

from jsarsa.agents.credit.base import Credit
from jsarsa.agents.swift_traces import Store, SwiftTraces, first_step_sizes, follow
from jsarsa.agents.td import Step
from jsarsa.core.arithmetic import grown, times
from jsarsa.core.batching import select, some
from jsarsa.core.fields import Varying, number
from jsarsa.core.module import Number
from jsarsa.core.spec import Spec
from jsarsa.values.base import Q
from jsarsa.values.linear import Linear
from jsarsa.values.traces import Pairs


class LastStep(NamedTuple):
    """`decay` is γλ, or 0 where an episode ended."""

    decay: Array
    bootstrap: Array


class SwiftMemory(NamedTuple):
    step_sizes: Array
    store: Store
    last: LastStep


class Swift(Credit[SwiftMemory]):
    """Swift-Sarsa (Javed and Sutton 2025): `TrueOnline`, with step sizes that tune themselves.

    q's `step_size` is where each weight's own starts. Every step goes over all the weights.

    Attributes:
        lambda_: λ.
        meta_step_size: θ, the step size by which the step sizes' logarithms learn.
        max_rate: η. No update corrects more than this share of an error: τ = Σ α x² ≤ η.
        decay: Where τ would exceed η, the active step sizes shrink by this factor.
        min_step_size: The least that a step size can become.

    Examples:
        >>> agent = agent.replace(credit=jsarsa.Swift(0.5, max_rate=0.25))
        >>> walk = [jsarsa.Transition(0, 0, 0, 1), jsarsa.Transition(1, 0, 8, 0, terminated=True)]
        >>> print(jsarsa.replay(agent, agent.init(key, spec), walk).values[-1, :, 0])
        [1. 2.]
    """

    lambda_: Number = number(0.9, 0, 1, schedule=True)
    meta_step_size: Number = number(1e-3, 0)
    max_rate: Number = number(0.1, 0, 1, open=True)
    decay: Number = number(0.999, 0, 1, open=True)
    min_step_size: Number = number(1e-8, 0, 1, open=True)

    dense: ClassVar[bool] = True

    def check(self, q: Q[Any]) -> None:
        if not isinstance(q, Linear):
            raise ValueError(f"Swift needs a Table or a Linear q, got a {type(q).__name__}")
        zero = isinstance(q.step_size, float) and q.step_size == 0
        if zero or q.counts_visits or isinstance(q.step_size, Varying):
            raise ValueError(
                f"Swift learns the step sizes, so give a number above 0 to start them from; got "
                f"step_size={q.step_size}"
            )

    def init(self, key: Array, q: Any, q_state: Any, spec: Spec, num_envs: int) -> SwiftMemory:
        alpha = jnp.clip(first_step_sizes(q, q_state), self.min_step_size, self.max_rate)
        nothing = jnp.zeros(num_envs, jnp.float32)
        return SwiftMemory(alpha, Store.empty(q, len(alpha), num_envs), LastStep(nothing, nothing))

    def kept(self, memory: SwiftMemory, new: SwiftMemory) -> SwiftMemory:
        return new._replace(step_sizes=memory.step_sizes)

    def update(
        self, q: Any, q_state: Any, memory: SwiftMemory, step: Step
    ) -> tuple[Any, SwiftMemory]:
        alpha, store, last = memory
        pairs = Pairs(step.obs, step.action, last.decay, step.valid, step.learns, (step, last))
        q_state, alpha, store = follow(q, q_state, alpha, store, pairs, self._advance)
        gradient = store.meta_gradient(q, self.meta_step_size * step.error, step.valid)
        tuned = grown(alpha, gradient / alpha, self.min_step_size, self.max_rate)
        now = LastStep(jnp.where(step.ended, 0, step.discount * self.lambda_), step.bootstrap)
        alpha = select(some(step.valid), tuned, alpha)
        return q_state, SwiftMemory(alpha, store, select(step.valid, now, last))

    def _advance(
        self, alpha: Array, old: SwiftTraces, x: Array, share: Array, given: tuple[Step, LastStep]
    ) -> tuple[SwiftTraces, Array, Array]:
        """Return one environment's new traces, its change to w, and any shrinkage of ln α."""
        step, (decay, bootstrap) = given
        c, rate = step.continuation, (alpha * x * x).sum()
        gain = times(self.max_rate / jnp.maximum(rate, self.max_rate) * alpha, share)
        too_fast = (rate > self.max_rate) & (x != 0)
        h, h_old, z_bar = (jnp.where(too_fast, 0, one) for one in (old.h, old.h_old, old.z_bar))

        z, z_bar = times(decay, old.z), times(decay, z_bar)
        overlap = times(z, x).sum()
        z, z_bar = z - times(overlap, gain), z_bar - times(overlap + times(z_bar, x), gain)
        p = times(c * decay, old.p) + times(h_old, share)
        revision = step.rest + times(c, step.target) - bootstrap  # As in `TrueOnline`.
        change, change_bar = (times(revision, one) + times(step.error, gain) for one in (z, z_bar))
        h_new = h + change_bar - times(x, times(h_old, z) + times(h, gain))

        traces = SwiftTraces(times(c, z) + gain, times(c, z_bar) + gain, p, h_new, h)
        return traces, change, jnp.where(too_fast, x * share * jnp.log(self.decay), 0)
