"""What loops may skip for the built-in agents. An agent with a method of its own gets none of it.

A step needs q(s', ·) twice, to draw a' and to bootstrap, and the next step needs it again as
q(s, ·). So a loop works it out once, and hands it to the agent inside a `Valued`.
"""

from typing import Any

import jax
import numpy as np
from jax import Array

from jsarsa.agents.base import Agent
from jsarsa.agents.credit.lambda_return import LambdaReturn
from jsarsa.agents.estimators import Estimator
from jsarsa.agents.history import History
from jsarsa.agents.normalized import Normalized
from jsarsa.agents.rollouts import Rollout
from jsarsa.agents.sarsa import Sarsa, estimators_of
from jsarsa.core.module import PyTree, is_built_in, replaced_code
from jsarsa.core.schedules import clock_for
from jsarsa.core.settings import walk
from jsarsa.values.network import Network


def _is_plain(part: Any, kind: type) -> bool:
    return isinstance(part, kind) and not replaced_code(type(part), kind)


def takes_values(agent: Any) -> bool:
    wraps = _is_plain(agent, Normalized) or _is_plain(agent, History)
    return takes_values(agent.inner) if wraps else _is_plain(agent, Sarsa)


def values_for(agent: Any, state: Any, obs: PyTree) -> PyTree:
    """Return the `values` of a `Valued`, for an agent that `takes_values`."""
    if isinstance(agent, Normalized | History):
        return values_for(agent.inner, state.inner, agent.inner_obs(state, obs))
    return estimators_of(agent, state).read(obs).values


def keeps_values(agent: Any) -> bool:
    """Return whether values are costly, and change only where `values_moved` says."""
    if not takes_values(agent):
        return False
    if isinstance(agent, Normalized | History):
        return not getattr(agent, "observations", False) and keeps_values(agent.inner)
    steady = _is_plain(agent.q, Network) and clock_for(agent.q.model) is None
    return steady and _is_plain(agent.credit, LambdaReturn)


def values_moved(agent: Any, state: Any) -> Array:
    """Return whether the update that made `state` may have changed any value."""
    if isinstance(agent, Normalized | History):
        return values_moved(agent.inner, state.inner)
    return state.estimators[0].memory.filled == 0


def holds_back(agent: Agent[Any], state: Any) -> bool:
    """Return whether `restart` might change any weight. The state must not be traced."""
    if any(isinstance(part, Agent) and not is_built_in(type(part)) for _, part in walk(agent)):
        return True
    nodes = jax.tree.leaves(state, is_leaf=lambda node: isinstance(node, Estimator))
    memories = [node.memory for node in nodes if isinstance(node, Estimator)]
    return any(
        np.any(memory.filled) if isinstance(memory, Rollout) else memory is not None
        for memory in memories
    )
