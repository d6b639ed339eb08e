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
from jsarsa.agents.credit.experience_replay import ExperienceReplay
from jsarsa.agents.credit.lambda_return import LambdaReturn
from jsarsa.core.module import is_built_in
from jsarsa.core.pooling import all_rows, devices, own_rows, pooling_over
from jsarsa.core.settings import walk
from jsarsa.core.types import Transition, UpdateInfo
from jsarsa.values.base import Q


def averages_steps(agent: Agent[Any]) -> bool:
    """Return whether `agent` takes the first way. Its state is then for one device's share."""
    parts = [part for _, part in walk(agent) if isinstance(part, Agent | Credit | Q)]
    return all(is_built_in(type(part)) and not _needs_all_rows(part) for part in parts)


def _needs_all_rows(part: Any) -> bool:
    if isinstance(part, Q):
        return part.sparse or part.recurrent or part.has_objective
    return isinstance(part, ExperienceReplay)


def can_pool(agent: Agent[Any], num_envs: int, shares: int) -> bool:
    """Return whether the environments, and any minibatch, divide into so many `shares`."""
    sizes = [num_envs]
    for _, part in walk(agent) if averages_steps(agent) else ():
        if isinstance(rule := getattr(part, "credit", None), LambdaReturn):
            rollout, minibatches, _ = rule.sizes(part.q, num_envs)
            sizes.append(rollout * num_envs // minibatches)
    return all(size % shares == 0 for size in sizes)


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
