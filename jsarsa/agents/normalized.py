"""Running normalization of observations and rewards, around any agent."""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jsarsa.agents.base import Agent, check_one_run, for_each_run
from jsarsa.core.arithmetic import Sum, times
from jsarsa.core.batching import each, mean_of_valid, or_true, select, some
from jsarsa.core.checks import check_type
from jsarsa.core.fields import flag, number, part
from jsarsa.core.module import Number, PyTree
from jsarsa.core.spec import Box, Spec
from jsarsa.core.types import Transition, UpdateInfo

CLIP = 10.0
"""Standardized observations stay within this, since a few samples say little about scale."""


class Moments(NamedTuple):
    """A running mean and variance, merged a batch at a time (Chan et al. 1979)."""

    samples: Sum
    mean: Sum
    variance: Sum

    @classmethod
    def start(cls, shape: tuple[int, ...]) -> "Moments":
        return cls(Sum.zeros(), Sum.zeros(shape), Sum.zeros(shape))

    def add(self, batch: Array, valid: Array | None) -> "Moments":
        batch = batch.astype(jnp.float32)
        size = or_true(valid, batch.reshape(len(batch), -1)[:, 0]).sum().astype(jnp.float32)
        mean = mean_of_valid(batch, valid)
        variance = mean_of_valid((batch - mean[None]) ** 2, valid)
        samples = self.samples.add(size)
        share, shift = size / samples.total, mean - self.mean.total
        change = times(share, variance - self.variance.total + times(1 - share, shift**2))
        merged = Moments(samples, self.mean.add(times(share, shift)), self.variance.add(change))
        return select(some(valid), merged, self)

    @property
    def deviation(self) -> Array:
        return jnp.sqrt(self.variance.total + 1e-8)

    def standardized(self, value: Array) -> Array:
        deviation = jnp.where(self.samples.total > 1, self.deviation, 1)
        return jnp.clip((value - self.mean.total) / deviation, -CLIP, CLIP)

    def rescaled(self, reward: Array) -> Array:
        """Divide by one number, with no shift or clip, which could change the best policy.

        Returns that hardly vary are measured by their mean.
        """
        return reward / jnp.maximum(self.deviation, abs(self.mean.total) / CLIP)


class NormalizedState(NamedTuple):
    """`obs` has the moments of each `Box` in the spec, and `returns` those of `running`."""

    inner: Any
    obs: list[Moments | None]
    returns: Moments | None
    running: Array
    spec: Spec
    num_envs: int

    @property
    def runs(self) -> tuple[int, ...]:
        return self.running.shape[:-1]


class Normalized(Agent):
    """Feeds the `inner` agent standardized observations and rescaled rewards.

    The statistics are part of the state and change only in `update`, so they are saved with
    the agent and frozen in evaluation. Reported returns stay in the environment's units; the
    action values are in the rescaled ones.

    Attributes:
        inner: The agent that learns.
        observations: Standardize each `Box` of the observation.
        rewards: Divide rewards by the standard deviation of their discounted sum, or by a tenth
            of its mean if that is more.
        discount: The discount of that sum.
    """

    inner: Agent = part(Agent)
    observations: bool = flag(True)
    rewards: bool = flag(True)
    discount: Number = number(0.99, 0, 1)

    @property
    def uses_next_action(self) -> bool:
        return self.inner.uses_next_action

    @property
    def sparse(self) -> bool:
        return self.inner.sparse

    def init(self, key: Array, spec: Spec, num_envs: int = 1) -> NormalizedState:
        spec = check_type("init(key, spec): spec", spec, Spec)
        state = self.inner.init(key, self.inner_spec(spec), num_envs)
        obs = [Moments.start(one.shape) if self._handles(one) else None for one in spec.spaces]
        returns = Moments.start(()) if self.rewards else None
        running = jnp.zeros(state.num_envs, jnp.float32)
        return NormalizedState(state, obs, returns, running, spec, state.num_envs)

    def inner_spec(self, spec: Spec) -> Spec:
        """Return the spec that the inner agent sees."""

        def inner(space: Any) -> Any:
            return Box(-math.inf, math.inf, space.shape) if self._handles(space) else space

        return Spec(jax.tree.map(inner, spec.obs), spec.num_actions)

    def _handles(self, space: Any) -> bool:
        return self.observations and isinstance(space, Box)

    def _seen(self, state: NormalizedState, obs: PyTree) -> PyTree:
        leaves, structure = jax.tree.flatten(state.spec.cast(obs))
        return jax.tree.unflatten(
            structure,
            (
                leaf if moments is None else moments.standardized(leaf.astype(jnp.float32))
                for leaf, moments in zip(leaves, state.obs, strict=True)
            ),
        )

    def restart(self, state: NormalizedState) -> NormalizedState:
        running = jnp.zeros_like(state.running)
        return state._replace(inner=self.inner.restart(state.inner), running=running)

    def weights(self, state: NormalizedState) -> PyTree:
        """Return the inner agent's weights."""
        return self.inner.weights(state.inner)  # type: ignore[attr-defined]

    @for_each_run
    def values(self, state: NormalizedState, obs: PyTree) -> Array:
        return self.inner.values(state.inner, self._seen(state, obs))

    @for_each_run
    def preferences(self, state: NormalizedState, obs: PyTree) -> Array:
        return self.inner.preferences(state.inner, self._seen(state, obs))

    @for_each_run
    def probabilities(self, state: NormalizedState, obs: PyTree, mask: Any = None) -> Array:
        return self.inner.probabilities(state.inner, self._seen(state, obs), mask)

    def act(self, key: Array, state: NormalizedState, obs: PyTree, mask: Any = None) -> Array:
        check_one_run(state, "act(key, state, obs)")
        return self.inner.act(key, state.inner, self._seen(state, obs), mask)

    def epsilon(self, state: NormalizedState) -> Array:
        return self.inner.epsilon(state.inner)

    def _update(self, state: Any, batch: Transition) -> tuple[NormalizedState, UpdateInfo]:
        seen = batch._replace(
            obs=each(lambda obs: self._seen(state, obs), batch.obs),
            next_obs=each(lambda obs: self._seen(state, obs), batch.next_obs),
        )
        if state.returns is not None:
            running = times(self.discount, state.running) + batch.reward
            returns = state.returns.add(running, batch.valid)
            running = jnp.where(batch.terminated | batch.truncated, 0, running)
            state = state._replace(
                returns=returns, running=select(batch.valid, running, state.running)
            )
            seen = seen._replace(reward=returns.rescaled(batch.reward))
        agent_state, info = self.inner._update(state.inner, seen)
        obs = [
            None if moments is None else moments.add(leaf, batch.valid)
            for leaf, moments in zip(jax.tree.leaves(batch.obs), state.obs, strict=True)
        ]
        return state._replace(inner=agent_state, obs=obs), info
