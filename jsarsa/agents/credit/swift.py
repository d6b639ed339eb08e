"""True online Sarsa(λ) with a learned step size for each weight."""

from functools import partial
from typing import Any, ClassVar, NamedTuple

import jax.numpy as jnp
from jax import Array

from jsarsa.agents.credit.base import Credit
from jsarsa.agents.td import Step
from jsarsa.core.batching import each, select, some
from jsarsa.core.fields import Varying, number
from jsarsa.core.module import Number
from jsarsa.core.spec import Spec, check_size
from jsarsa.values.base import Q
from jsarsa.values.linear import Linear
from jsarsa.values.traces import Pairs, Visit, joined, stepped, whole_visits


class SwiftTraces(NamedTuple):
    """One environment's. `z` includes the step sizes, `h` is ∂w/∂ln α, and `p` its trace.

    `decay` is γλ, or 0 after an episode's end, and `bootstrap` is the last one.
    """

    z: Array
    z_bar: Array
    p: Array
    h: Array
    h_old: Array
    decay: Array
    bootstrap: Array


class SwiftMemory(NamedTuple):
    step_sizes: Array
    traces: SwiftTraces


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
        shape = num_envs, len(q_state.weights)
        check_size(f"Swift's traces of {num_envs:,} environments", 5 * shape[0] * shape[1])
        zeros, nothing = jnp.zeros(shape, jnp.float32), jnp.zeros(num_envs, jnp.float32)
        traces = SwiftTraces(zeros, zeros, zeros, zeros, zeros, nothing, nothing)
        return SwiftMemory(self._bounded(_first_step_sizes(q, q_state)), traces)

    def kept(self, memory: SwiftMemory, new: SwiftMemory) -> SwiftMemory:
        return new._replace(step_sizes=memory.step_sizes)

    def update(
        self, q: Any, q_state: Any, memory: SwiftMemory, step: Step
    ) -> tuple[Any, SwiftMemory]:
        (alpha, traces), first = memory, _first_step_sizes(q, q_state)
        pairs = Pairs(step.obs, step.action, traces.decay, step.valid, step.learns, None)
        q_state, visits = whole_visits(q, q_state, traces.z / q.step_size, pairs)
        later, change, growth = each(partial(self._advance, alpha), traces, step, visits)
        tuned = self._bounded(alpha * jnp.exp(joined(q, growth, step.valid)))
        memory = SwiftMemory(
            select(some(step.valid), tuned, alpha), select(step.valid, later, traces)
        )
        return stepped(q, q_state, pairs, change * (1 / first[None])), memory

    def _advance(
        self, alpha: Array, old: SwiftTraces, step: Step, visit: Visit
    ) -> tuple[SwiftTraces, Array, Array]:
        """Return one environment's new traces, and its changes to w and to ln α."""
        x, c = visit.x, step.continuation
        rate, overlap = (alpha * x * x).sum(), old.decay * (old.z * x).sum()
        gain = self.max_rate / jnp.maximum(rate, self.max_rate) * alpha * visit.share
        too_fast = (rate > self.max_rate) & (x != 0)
        h, h_old, z_bar = (jnp.where(too_fast, 0, one) for one in (old.h, old.h_old, old.z_bar))

        carried = old.decay * old.z - overlap * gain
        carried_bar = old.decay * z_bar - (overlap + old.decay * z_bar * x) * gain
        p = c * old.decay * old.p + h_old * visit.share
        revision = step.rest + c * step.target - old.bootstrap  # As in `TrueOnline`.
        change = revision * carried + step.error * gain
        h_new = h - x * (h_old * carried + h * gain) + revision * carried_bar + step.error * gain

        shrinkage = jnp.where(too_fast, x * visit.share * jnp.log(self.decay), 0)
        growth = shrinkage + self.meta_step_size * step.error * p / (alpha * jnp.exp(shrinkage))
        decay = jnp.where(step.ended, 0, step.discount * self.lambda_)
        traces = c * carried + gain, c * carried_bar + gain, p, h_new, h
        return SwiftTraces(*traces, decay, step.bootstrap), change, growth

    def _bounded(self, alpha: Array) -> Array:
        return jnp.clip(alpha, self.min_step_size, self.max_rate)


def _first_step_sizes(q: Linear, q_state: Any) -> Array:
    return q.change(q_state, jnp.ones_like(q_state.weights))
