"""An agent that acts and no longer learns."""

from typing import Any

import jax.numpy as jnp
from jax import Array

from jsarsa.agents.base import Agent
from jsarsa.agents.inputs import as_mask
from jsarsa.agents.sarsa import with_each_sarsa
from jsarsa.core.module import PyTree, static
from jsarsa.core.spec import Spec
from jsarsa.core.types import Transition, UpdateInfo
from jsarsa.policies import EpsilonGreedy


class Frozen(Agent[Any]):
    """Plays from a state of `agent`, which was made for `trained_envs` environments."""

    agent: Agent[Any]
    greedy: bool = static()
    spec: Spec = static()
    trained_envs: int = static(1)

    @property
    def has_memory(self) -> bool:
        return self.agent.has_memory

    @property
    def sparse(self) -> bool:
        return self.agent.sparse

    @property
    def _on_policy(self) -> Agent[Any]:
        return with_each_sarsa(self.agent, lambda _: {"behavior": None})

    def init(self, key: Array, spec: Spec, num_envs: int = 1) -> Any:
        return self.agent.init(key, spec, self.trained_envs)

    def begin(self, state: Any, obs: PyTree) -> PyTree:
        return self.agent.begin(state, obs)

    def observe(
        self, state: Any, context: PyTree, action: Array, reward: Array, obs: PyTree
    ) -> Any:
        return self.agent.observe(state, context, action, reward, obs)

    def values(self, state: Any, obs: PyTree) -> Array:
        return self.agent.values(state, obs)

    def probabilities(self, state: Any, obs: PyTree, mask: Any = None) -> Array:
        if not self.greedy:
            return self._on_policy.probabilities(state, obs, mask)
        return EpsilonGreedy(0).probabilities(*self._situation(state, obs, mask))

    def act(self, key: Array, state: Any, obs: PyTree, mask: Any = None) -> Array:
        if not self.greedy:
            return self._on_policy.act(key, state, obs, mask)
        return EpsilonGreedy(0).sample(key, *self._situation(state, obs, mask))

    def _situation(self, state: Any, obs: PyTree, mask: Any) -> tuple[Any, Any, Any, Spec]:
        return self.agent.preferences(state, obs), as_mask(mask, self.spec), obs, self.spec

    def update(self, state: Any, transition: Transition) -> tuple[Any, UpdateInfo]:
        nothing = jnp.zeros_like(transition.reward)
        return state, UpdateInfo(nothing, nothing, nothing)
