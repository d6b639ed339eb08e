"""The agent's half of a step.

Everything here has a leading axis of environments.
"""

from functools import partial
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array

from jsarsa._xla.branches import skipped_unless
from jsarsa.agents.base import Agent
from jsarsa.agents.frozen import Frozen
from jsarsa.agents.inputs import Valued
from jsarsa.agents.pooling import pooled_update
from jsarsa.agents.populations import in_each_environment
from jsarsa.agents.shortcuts import takes_values, values_for
from jsarsa.core import actions
from jsarsa.core.arithmetic import Sum
from jsarsa.core.batching import each, select, zero_unless
from jsarsa.core.module import PyTree
from jsarsa.core.random import Words, as_key
from jsarsa.core.types import TimeStep, Transition
from jsarsa.loops.faults import Fault
from jsarsa.loops.logs import StepLog, logged_info


class Situation(NamedTuple):
    """Where an agent is to act. `context` is None without a memory, and `values` if unknown."""

    obs: PyTree
    mask: Array | None
    context: PyTree
    values: PyTree = None

    @property
    def given(self) -> PyTree:
        """What the agent's methods take as `obs`."""
        obs = self.obs if self.context is None else self.context
        return obs if self.values is None else Valued(obs, self.values)

    def valued(self, agent: Agent[Any], state: Any) -> Situation:
        if not takes_values(agent):
            return self
        given = self._replace(values=None).given
        return self._replace(values=each(lambda one: values_for(agent, state, one), given))


class Choice(NamedTuple):
    """`probability` is None unless the agent uses it."""

    action: Array
    probability: Array | None


class Episode(NamedTuple):
    """The episode under way in each environment.

    Attributes:
        obs: The observation to act on.
        mask: Its legal actions.
        action: The a' of the last update, or None if the agent does not use one.
        fresh: Where `action` belongs to an episode that has ended. None means nowhere.
        reward_sum: The return so far.
        length: The steps so far.
        fault: None where the environment needs no watching.
        context: That of an agent with a memory.
        probability: That of `action`, for an agent that uses it.
    """

    obs: PyTree
    mask: Array | None
    action: Array | None
    fresh: Array | None
    reward_sum: Sum
    length: Sum
    fault: Fault | None
    context: PyTree
    probability: Array | None

    @classmethod
    def start(cls, agent: Agent[Any], first: Situation, size: int, fault: Fault | None) -> Episode:
        zero = Sum.zeros((size,))
        episode = cls(first.obs, first.mask, None, None, zero, zero, fault, first.context, None)
        if not agent.uses_next_action:
            return episode
        probability = jnp.ones(size, jnp.float32) if agent.uses_probability else None
        action, fresh = jnp.zeros(size, jnp.int32), jnp.ones(size, bool)
        return episode._replace(action=action, fresh=fresh, probability=probability)

    @property
    def situation(self) -> Situation:
        return Situation(self.obs, self.mask, self.context)

    def at(self, situation: Situation) -> Episode:
        return self._replace(obs=situation.obs, mask=situation.mask, context=situation.context)


def begun(agent: Agent[Any], state: Any, obs: PyTree, mask: Array | None) -> Situation:
    """Return the situation at the start of an episode."""
    context = each(lambda obs: agent.begin(state, obs), obs) if agent.has_memory else None
    return Situation(obs, mask, context)


def arrived(
    agent: Agent[Any], state: Any, episode: Episode, action: Array, outcome: TimeStep
) -> Situation:
    """Return the situation that `action` led to."""
    if not agent.has_memory:
        return Situation(outcome.obs, outcome.mask, None)
    step = episode.context, action, outcome.reward, outcome.obs
    return Situation(outcome.obs, outcome.mask, each(lambda *x: agent.observe(state, *x), *step))


def act(agent: Agent[Any], state: Any, words: Words, situation: Situation) -> Choice:
    def one(agent: Agent[Any], words: Words, obs: PyTree, mask: Array | None) -> Choice:
        action = jnp.asarray(agent.act(as_key(jnp.stack(words)), state, obs, mask), jnp.int32)
        if not agent.uses_probability:
            return Choice(action, None)
        return Choice(action, actions.pick(agent.probabilities(state, obs, mask), action))

    if isinstance(agent, Frozen):  # It plays by the mean of any environments' own ε.
        return each(partial(one, agent), words, situation.given, situation.mask)
    return in_each_environment(one, agent, words, situation.given, situation.mask)


def choose(
    agent: Agent[Any], state: Any, episode: Episode, here: Situation, words: Words
) -> Choice:
    """Return the actions to execute: a' where the last update relied on it, else a new draw."""
    if episode.action is None:
        return act(agent, state, words, here)
    kept = Choice(episode.action, episode.probability)
    if episode.fresh is None:
        return kept

    def redraw(kept: Choice) -> Choice:
        return select(episode.fresh, act(agent, state, words, here), kept)

    if here.values is not None:
        return redraw(kept)
    return skipped_unless(episode.fresh, redraw, kept, cheap=agent.sparse)


class Move(NamedTuple):
    """What one step did.

    Attributes:
        here: Where it started.
        choice: What was done there.
        outcome: What the environment showed.
        there: Where that left the agent, with any `values` of where it is to choose a'.
        next_choice: a', or None if the agent does not use one.
        cut: Where an evaluation ended the episode. Its length is logged with a minus sign.
    """

    here: Situation
    choice: Choice
    outcome: TimeStep
    there: Situation
    next_choice: Choice | None
    cut: Array | None


def learn_from(
    agent: Agent[Any], state: Any, episode: Episode, move: Move, valid: Array | None
) -> tuple[Any, Episode, StepLog]:
    """Update the agent, and follow the episode. Where `valid` is false, nothing changes."""
    here, (action, probability), outcome, there, next_choice, cut = move
    next_action, next_probability = next_choice or (None, None)
    transition = Transition(
        obs=here.given,
        action=action,
        reward=outcome.reward,
        next_obs=there.given,
        next_action=next_action,
        terminated=outcome.terminated,
        truncated=outcome.truncated,
        mask=here.mask,
        next_mask=there.mask,
        valid=valid,
        probability=probability,
    )
    state, info = pooled_update(agent, state, transition)
    ended = outcome.terminated | outcome.truncated
    reward_sum, length = episode.reward_sum.add(outcome.reward), episode.length.add(1)
    following = episode.at(there)._replace(
        action=next_action,
        probability=next_probability,
        fresh=None if episode.fresh is None else ended,
        reward_sum=reward_sum.cleared(ended),
        length=length.cleared(ended),
    )
    td_error, value, numbers = logged_info(info, outcome)
    log = StepLog(
        action=action,
        reward=outcome.reward,
        ended=ended,
        returns=reward_sum.total,
        lengths=length.total if cut is None else jnp.where(cut, -length.total, length.total),
        td_error=td_error,
        value=value,
        info=numbers,
        obs=here.obs,
        next_obs=outcome.obs,
        terminated=outcome.terminated,
        next_mask=outcome.mask,
    )
    return state, select(valid, following, episode), zero_unless(valid, log)
