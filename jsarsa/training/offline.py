"""Making an agent fit for learning from actions that it did not choose."""

import copy
from functools import partial
from typing import Any

import numpy as np

from jsarsa.agents.actor_critic import ActorCritic
from jsarsa.agents.base import Agent
from jsarsa.agents.credit.experience_replay import ExperienceReplay
from jsarsa.agents.sarsa import Sarsa, with_each_sarsa
from jsarsa.agents.targets import Expected, Greedy, Retrace, Sampled, Sigma
from jsarsa.agents.wrapper import Wrapper
from jsarsa.core.spec import Spec, check_size
from jsarsa.core.types import Transition
from jsarsa.experience.log import Experience, cells_of
from jsarsa.experience.logged import Logged
from jsarsa.experience.names import UNKNOWN
from jsarsa.policies import Fixed, Policy
from jsarsa.values.linear import Table

MOST_COUNTED = 2**22


def innermost(agent: Agent[Any], spec: Spec) -> tuple[Agent[Any], Spec]:
    """Return the agent inside any wrappers, and the spec that it sees."""
    if isinstance(agent, Wrapper):
        return innermost(agent.inner, agent.inner_spec(spec))
    return agent, spec


def for_log(agent: Agent[Any], log: Experience) -> Agent[Any]:
    inner, spec = innermost(agent, log.spec)
    acts = isinstance(inner, ActorCritic)
    agent = with_each_sarsa(agent, partial(_changes, log, acts, spec == log.spec))
    if agent.uses_probability and log.transitions.probability is None:
        raise ValueError(
            "this agent needs the probability of each logged action, and the log has no such "
            "column; name it, or use target=jsarsa.Expected(), which needs none"
        )
    return agent


def _changes(log: Experience, has_actor: bool, sees_log: bool, agent: Sarsa) -> dict[str, Any]:
    changes: dict[str, Any] = {"behavior": None}
    target, cells = agent.target, log.spec.num_states if sees_log else None
    if agent.policy is None and not has_actor:
        changes["policy"] = _logging_policy(log, agent, cells)
    elif type(target) in (Sampled, Sigma):  # The logged a' is not the policy's.
        changes["target"] = Expected() if log.transitions.probability is None else Retrace()
    elif target.uses_next_action:
        raise ValueError(
            f"{type(target).__name__} uses a', and a log's is not drawn from the agent's policy; "
            "use Expected or Retrace, or leave the policy out"
        )
    if isinstance(target, Greedy) and isinstance(agent.q, Table) and cells:
        changes["q"] = _wary(agent.q, log, agent.discount)
    return changes


def _logging_policy(log: Experience, agent: Sarsa, states: int | None) -> Policy:
    if states and (isinstance(agent.q, Table) or states * log.spec.num_actions <= MOST_COUNTED):
        return Fixed(_by_state(log, cells_of(log).frequencies, 1 / log.spec.num_actions))
    redraws = isinstance(agent.credit, ExperienceReplay)
    if not (isinstance(agent.target, Greedy) or (type(agent.target) is Sampled and not redraws)):
        raise ValueError(
            "the logging policy's probabilities can be counted only in a few finite states; "
            "give a policy, or use the Sampled target with no replay"
        )
    return Logged()


def _by_state(log: Experience, by_cell: np.ndarray, elsewhere: float) -> np.ndarray:
    shape: Any = log.spec.num_states, log.spec.num_actions
    check_size("a table of the log's pairs", shape[0] * shape[1])
    table = np.full(shape, elsewhere, by_cell.dtype)
    table[cells_of(log).states] = by_cell
    return table


def _wary(q: Table, log: Experience, discount: Any) -> Table:
    """Start the pairs that the log lacks below all returns, so that none is ever the best."""
    horizon = float(log.lengths.max())
    if isinstance(discount, float) and discount < 1:
        horizon = 1 / (1 - discount)
    lowest = min(float(log.transitions.reward.min()), -1e-6) * (horizon + 1)
    seen, q = _by_state(log, cells_of(log).counts > 0, False), copy.copy(q)
    if np.shape(q.initial) in ((), seen.shape):  # Else `init` says what is wrong.
        vars(q)["initial"] = np.where(seen, q.initial, lowest).astype(np.float32)
    return q


def columns_for(agent: Agent[Any], log: Experience, rng: np.random.Generator) -> Transition:
    """Return the columns that `agent` reads, with every a' that it needs."""
    steps = log.transitions
    steps = steps if agent.uses_probability else steps._replace(probability=None)
    if not agent.uses_next_action:
        return steps._replace(next_action=None)
    following = np.maximum(steps.next_action, 0)
    # After a cut, a' is drawn from what was done on other visits to that state.
    if (lacking := np.flatnonzero(steps.truncated & (steps.next_action == UNKNOWN))).size:
        cells = cells_of(log)
        chances = cells.frequencies[cells.there[lacking]]
        if steps.next_mask is not None:
            chances = (chances + 1e-9) * steps.next_mask[lacking]
        running = chances.cumsum(1)
        following[lacking] = (running <= rng.random((len(lacking), 1)) * running[:, -1:]).sum(1)
    return steps._replace(next_action=following)
