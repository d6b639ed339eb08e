"""Running normalization of observations and rewards, around any agent."""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jsarsa.agents.inputs import Context, Valued, batched, latest, memory_of
from jsarsa.agents.states import Size, check_one_run, for_each_run
from jsarsa.agents.wrapper import Wrapper
from jsarsa.core.arithmetic import Sum, times
from jsarsa.core.batching import count_valid, each, mean_of_valid, select, some
from jsarsa.core.checks import check_count, check_type
from jsarsa.core.fields import flag, number
from jsarsa.core.module import Number, PyTree
from jsarsa.core.settings import walk
from jsarsa.core.spec import Box, Spec
from jsarsa.core.types import Transition, UpdateInfo
from jsarsa.policies import PolicyFunction

CLIP = 10.0
"""Standardized observations stay within this, since a few samples say little about scale."""


class Moments(NamedTuple):
    """A running mean and variance, merged a batch at a time (Chan et al. 1979)."""

    samples: Sum
    mean: Sum
    variance: Sum

    @classmethod
    def start(cls, shape: tuple[int, ...]) -> Moments:
        return cls(Sum.zeros(), Sum.zeros(shape), Sum.zeros(shape))

    def add(self, batch: Array, valid: Array | None) -> Moments:
        batch = batch.astype(jnp.float32)
        size = count_valid(batch, valid).astype(jnp.float32)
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
    """The state of a `Normalized` agent.

    Attributes:
        inner: The inner agent's state.
        obs: The moments of each `Box` in the spec, and None for its other spaces.
        returns: The moments of `running`.
        running: Each environment's discounted sum of rewards.
        spec: The environment's.
        num_envs: The transitions that each update takes.
    """

    inner: Any
    obs: list[Moments | None]
    returns: Moments | None
    running: Array
    spec: Spec
    num_envs: int

    @property
    def runs(self) -> tuple[int, ...]:
        """The leading axes, if it holds several runs."""
        return self.running.shape[:-1]


class Normalized(Wrapper[NormalizedState]):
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

    Examples:
        >>> agent = jsarsa.Normalized(agent, observations=False)
        >>> state, info = agent.update(agent.init(key, spec), jsarsa.Transition(0, 0, 1e6, 1, 0))
        >>> print(info.target)
        10.0
    """

    observations: bool = flag(True)
    rewards: bool = flag(True)
    discount: Number = number(0.99, 0, 1)

    def init(self, key: Array, spec: Spec, num_envs: int = 1) -> NormalizedState:
        spec = check_type("init(key, spec): spec", spec, Spec)
        num_envs = Size(check_count("num_envs", num_envs))
        given = any(isinstance(part, PolicyFunction) for _, part in walk(self.inner))
        if given and any(map(self._handles, spec.spaces)):
            raise ValueError(
                "Normalized would hand a PolicyFunction standardized observations; give "
                "observations=False, and MLP(mean=..., deviation=...) to scale its inputs"
            )
        state = self.inner.init(key, self.inner_spec(spec), int(num_envs))
        obs = [Moments.start(one.shape) if self._handles(one) else None for one in spec.spaces]
        returns = Moments.start(()) if self.rewards else None
        running = jnp.zeros(int(num_envs), jnp.float32)
        return NormalizedState(state, obs, returns, running, spec, num_envs)

    def inner_spec(self, spec: Spec) -> Spec:
        def inner(space: Any) -> Any:
            return Box(-math.inf, math.inf, space.shape) if self._handles(space) else space

        return Spec(jax.tree.map(inner, spec.obs), spec.num_actions)

    def _handles(self, space: Any) -> bool:
        return self.observations and isinstance(space, Box)

    def _standardized(self, state: NormalizedState, obs: PyTree) -> PyTree:
        leaves, structure = jax.tree.flatten(state.spec.cast(obs))
        return jax.tree.unflatten(
            structure,
            (
                leaf if moments is None else moments.standardized(leaf.astype(jnp.float32))
                for leaf, moments in zip(leaves, state.obs, strict=True)
            ),
        )

    def inner_obs(self, state: NormalizedState, obs: PyTree) -> PyTree:
        if isinstance(obs, Valued):
            return obs._replace(obs=self.inner_obs(state, obs.obs))
        return memory_of(obs) if self.inner.has_memory else self._standardized(state, obs)

    def begin(self, state: NormalizedState, obs: PyTree) -> PyTree:
        if not self.inner.has_memory:
            return obs
        return Context(obs, self.inner.begin(state.inner, self._standardized(state, obs)))

    def observe(
        self, state: NormalizedState, context: PyTree, action: Array, reward: Array, obs: PyTree
    ) -> PyTree:
        if not self.inner.has_memory:
            return obs
        if state.returns is not None:
            known = state.returns.samples.total > 1
            reward = jnp.where(known, state.returns.rescaled(reward), reward)
        step = action, reward, self._standardized(state, obs)
        return Context(obs, self.inner.observe(state.inner, memory_of(context), *step))

    @for_each_run
    def restart(self, state: NormalizedState) -> NormalizedState:
        return super().restart(state)._replace(running=jnp.zeros_like(state.running))

    values = for_each_run(Wrapper.values)
    preferences = for_each_run(Wrapper.preferences)
    probabilities = for_each_run(Wrapper.probabilities)

    def act(self, key: Array, state: NormalizedState, obs: PyTree, mask: Any = None) -> Array:
        check_one_run(state, "act(key, state, obs)")
        return super().act(key, state, obs, mask)

    @batched
    def update(
        self, state: NormalizedState, transition: Transition
    ) -> tuple[NormalizedState, UpdateInfo]:
        reward, valid = transition.reward, transition.valid
        shown = transition._replace(
            obs=each(lambda obs: self.inner_obs(state, obs), transition.obs),
            next_obs=each(lambda obs: self.inner_obs(state, obs), transition.next_obs),
        )
        if state.returns is not None:
            running = times(self.discount, state.running) + reward
            returns = state.returns.add(running, valid)
            running = jnp.where(transition.terminated | transition.truncated, 0, running)
            state = state._replace(returns=returns, running=select(valid, running, state.running))
            shown = shown._replace(reward=returns.rescaled(reward))
        inner, info = self.inner.update(state.inner, shown)
        obs = [
            None if moments is None else moments.add(leaf, valid)
            for leaf, moments in zip(
                jax.tree.leaves(latest(transition.obs)), state.obs, strict=True
            )
        ]
        return state._replace(inner=inner, obs=obs), info


def reward_unit(agent: Any, state: Any) -> Any:
    """Return what a value of 1 is in the environment's rewards, through all wrappers."""
    if not isinstance(agent, Wrapper):
        return 1.0
    rescales = isinstance(agent, Normalized) and agent.rewards
    own = 1 / state.returns.rescaled(1.0) if rescales else 1.0
    return own * reward_unit(agent.inner, state.inner)
