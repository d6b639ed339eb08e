"""The interface that every agent shares."""

from abc import abstractmethod
from typing import Any

import jax.numpy as jnp
from jax import Array

from jsarsa.core import actions
from jsarsa.core.module import Module, PyTree, replaces
from jsarsa.core.printing import as_python
from jsarsa.core.random import unit_interval, word
from jsarsa.core.spec import Spec
from jsarsa.core.types import Transition, UpdateInfo


class Agent[State](Module):
    """Pure functions of an immutable state, which can be any pytree of arrays.

    A new agent defines `init`, `values`, `probabilities` and `update`. To change one that
    exists, subclass it or write a `Wrapper`.

    `values`, `probabilities` and `act` take one observation; batch them with `jax.vmap`. Given
    a state of several runs, such as `result.state`, the built-in agents' methods that only read
    it answer for each run.

    Examples:
        >>> class Uniform(jsarsa.Agent):
        ...     def init(self, key, spec, num_envs=1):
        ...         return jnp.zeros(spec.num_actions)
        ...     def values(self, state, obs):
        ...         return state
        ...     def probabilities(self, state, obs, mask=None):
        ...         return jax.nn.softmax(state, where=mask)
        ...     def update(self, state, transition):
        ...         return state, jsarsa.UpdateInfo(td_error=0.0, value=0.0, target=0.0)
        >>> agent = Uniform()
        >>> print(agent.act(key, agent.init(key, spec), 0, jnp.array([False, True])))
        1
    """

    def __str__(self) -> str:
        return as_python(self)

    @property
    def uses_next_action(self) -> bool:
        """Whether updates need a', which must then be the action executed next."""
        return False

    @property
    def uses_probability(self) -> bool:
        """Whether updates need the probability with which the action was taken."""
        return False

    @property
    def has_memory(self) -> bool:
        """Whether `begin` and `observe` give a context that is not just the observation."""
        return replaces(self, Agent, "begin", "observe")

    @property
    def sparse(self) -> bool:
        """Whether a step touches only a few weights. It decides how runs are laid out."""
        return False

    @abstractmethod
    def init(self, key: Array, spec: Spec, num_envs: int = 1) -> State:
        """Return a new state, for transitions from `num_envs` environments at a time."""

    @abstractmethod
    def values(self, state: State, obs: PyTree) -> Array:
        """Return `[actions]` action values."""

    @abstractmethod
    def probabilities(self, state: State, obs: PyTree, mask: Any = None) -> Array:
        """Return the `[actions]` probabilities that `act` draws from."""

    @abstractmethod
    def update(self, state: State, transition: Transition) -> tuple[State, UpdateInfo]:
        """Learn from a transition for each environment, along a leading axis.

        Rows that are not `valid` must change nothing. The built-in agents also take a single
        transition with no such axis.
        """

    def begin(self, state: State, obs: PyTree) -> PyTree:
        """Return the context at an episode's start. The other methods take it in place of `obs`."""
        return obs

    def observe(
        self, state: State, context: PyTree, action: Array, reward: Array, obs: PyTree
    ) -> PyTree:
        """Return the context after `action` has paid `reward` and led to `obs`."""
        return obs

    def act(self, key: Array, state: State, obs: PyTree, mask: Any = None) -> Array:
        """Draw an action, among those that `mask` allows."""
        return actions.draw(self.probabilities(state, obs, mask), unit_interval(word(key)))

    def preferences(self, state: State, obs: PyTree) -> Array:
        """Return the `[actions]` scores whose largest is the greedy action."""
        return self.values(state, obs)

    def weights(self, state: State) -> PyTree:
        """Return what has been learned; by default the whole state."""
        return state

    def epsilon(self, state: State) -> Array:
        """Return the current ε, or NaN if the policy has none."""
        return jnp.float32(jnp.nan)

    def restart(self, state: State) -> State:
        """Learn from the steps that are still waiting, then forget the episodes under way."""
        return state
