"""The two ways in which an agent learns from the environments of several devices.

Each device either learns from its own transitions, and the steps are averaged, or it gets all of
them and makes the whole update. The second is right for any agent, and for sparse weights it
also sends far less.
"""

from typing import Any

import jax
import jax.numpy as jnp

from jsarsa.agents.base import Agent
from jsarsa.agents.credit.base import Credit
from jsarsa.agents.credit.lambda_return import LambdaReturn
from jsarsa.core.module import is_built_in
from jsarsa.core.pooling import all_rows, devices, own_rows, pooling_over
from jsarsa.core.settings import walk
from jsarsa.core.types import Transition, UpdateInfo
from jsarsa.values.base import Q


def averages_steps(agent: Agent[Any]) -> bool:
    """Return whether `agent` takes the first way. Its state is then for one device's share."""
    parts = [part for _, part in walk(agent) if isinstance(part, Agent | Credit | Q)]
    return all(is_built_in(type(x)) and not (isinstance(x, Q) and x.sparse) for x in parts)


def can_pool(agent: Agent[Any], num_envs: int, shares: int) -> bool:
    """Return whether the environments, and any minibatch, divide into so many `shares`."""
    rules = [part for _, part in walk(agent) if isinstance(part, LambdaReturn)]
    sizes = [rule.rollout * num_envs // rule.minibatches for rule in rules if averages_steps(agent)]
    return all(size % shares == 0 for size in (num_envs, *sizes))


def pooled_update(agent: Agent[Any], state: Any, transition: Transition) -> tuple[Any, UpdateInfo]:
    """Update `agent` by every device's `transition`, and return this device's info."""
    if devices() == 1 or averages_steps(agent):
        return agent.update(state, transition)
    batch = jnp.shape(transition.action)

    def in_rows(leaf: Any) -> Any:
        if not batch:
            return jnp.asarray(leaf)[None]
        return jnp.asarray(leaf) if jnp.ndim(leaf) else jnp.full(batch, leaf)

    def own(leaf: Any) -> Any:
        if not jnp.ndim(leaf):
            return leaf
        return own_rows(leaf) if batch else own_rows(leaf)[0]

    whole = all_rows(jax.tree.map(in_rows, transition))
    with pooling_over(None):
        state, info = agent.update(state, whole)
    return state, jax.tree.map(own, info)
