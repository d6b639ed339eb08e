"""An agent that acts and no longer learns."""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array

from jsarsa.agents.base import Agent, Size, as_mask
from jsarsa.core.module import PyTree, static
from jsarsa.core.spec import Spec
from jsarsa.core.types import Transition, UpdateInfo
from jsarsa.policies import EpsilonGreedy


class FrozenState(NamedTuple):
    agent: Any
    spec: Spec
    num_envs: int


class Frozen(Agent):
    """An agent that no longer learns. It is started from a state of `agent`, by `restart`."""

    agent: Agent
    greedy: bool = static()
    trained_envs: int = static()
    num_envs: int = static()

    @property
    def uses_next_action(self) -> bool:
        return False

    @property
    def sparse(self) -> bool:
        return self.agent.sparse

    def init(self, key: Array, spec: Spec, num_envs: int = 1) -> FrozenState:
        return self.restart(self.agent.init(key, spec, self.trained_envs))

    def restart(self, state: Any) -> FrozenState:
        if isinstance(state, FrozenState):
            return state
        return FrozenState(state, state.spec, Size(self.num_envs))

    def act(self, key: Array, state: FrozenState, obs: PyTree, mask: Any = None) -> Array:
        if not self.greedy:
            return self.agent.act(key, state.agent, obs, mask)
        preferences = self.agent.preferences(state.agent, obs)
        return EpsilonGreedy(0).sample(key, preferences, as_mask(mask, state.spec), obs, state.spec)

    def _update(self, state: FrozenState, batch: Transition) -> tuple[FrozenState, UpdateInfo]:
        return state, UpdateInfo(*[jnp.zeros_like(batch.reward)] * 3, None)  # type: ignore[call-arg]
