"""The agent's half of a step, which compiled and host loops share.

Everything here has a leading axis of environments.
"""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array

from jsarsa._xla.backend import on_cpu
from jsarsa.agents.base import Agent, Draw
from jsarsa.core.arithmetic import Sum
from jsarsa.core.batching import each, select, when, zero_unless
from jsarsa.core.module import PyTree
from jsarsa.core.random import Words, as_key
from jsarsa.core.types import TimeStep, Transition
from jsarsa.loops.faults import Fault


class Episode(NamedTuple):
    """The episode under way in each environment.

    Attributes:
        obs: The observation to act on.
        mask: Its legal actions.
        action: The a' of the last update, or None if the agent does not use one.
        fresh: Where `action` belongs to an episode that has ended. None means nowhere.
        earned: The return so far.
        length: The steps so far.
        fault: None where the environment needs no watching.
    """

    obs: PyTree
    mask: Array | None
    action: Array | None
    fresh: Array | None
    earned: Sum
    length: Sum
    fault: Fault | None

    @classmethod
    def start(cls, agent: Agent, first: TimeStep, fault: Fault | None) -> "Episode":
        shape = first.reward.shape
        zero = jnp.zeros(shape, jnp.int32)
        action, fresh = (zero, jnp.ones(shape, bool)) if agent.uses_next_action else (None, None)
        return cls(first.obs, first.mask, action, fresh, Sum.zeros(shape), Sum.zeros(shape), fault)


class StepLog(NamedTuple):
    """What happened in a step.

    Attributes:
        action: The action executed.
        reward: Its reward.
        ended: Whether the episode ended.
        returns: The episode's return, this step included.
        lengths: The episode's length, this step included.
        td_error: The one-step δ.
        value: q(s, a) before the update.
    """

    action: Array
    reward: Array
    ended: Array
    returns: Array
    lengths: Array
    td_error: Array
    value: Array


def act(agent: Agent, state: Any, words: Words, obs: PyTree, mask: Array | None) -> Array:
    def one(words: Words, obs: PyTree, mask: Array | None) -> Array:
        return agent.act(as_key(jnp.stack(words)), state, obs, mask)

    return each(one, words, obs, mask)


def choose(agent: Agent, state: Any, episode: Episode, words: Words) -> Array:
    """Return the actions to execute: a' where the last update relied on it, else a new draw."""
    if episode.action is None:
        return act(agent, state, words, episode.obs, episode.mask)
    if episode.fresh is None:
        return episode.action

    def redraw(kept: Array) -> Array:
        return select(episode.fresh, act(agent, state, words, episode.obs, episode.mask), kept)

    # An accelerator would have to report back to decide on a branch.
    return when(episode.fresh, redraw, episode.action) if on_cpu() else redraw(episode.action)


def absorb(
    agent: Agent,
    state: Any,
    episode: Episode,
    action: Array,
    outcome: TimeStep,
    words: Words,
    valid: Array | None,
    cut: Array | None,
) -> tuple[Any, Episode, StepLog]:
    """Learn from what `action` led to. Where `valid` is false, nothing changes.

    Where an evaluation has `cut` an episode, its length is logged with a minus sign.
    """
    transition = Transition(
        obs=episode.obs,
        action=action,
        reward=outcome.reward,
        next_obs=outcome.obs,
        next_action=Draw(words) if agent.uses_next_action else None,
        terminated=outcome.terminated,
        truncated=outcome.truncated,
        mask=episode.mask,
        next_mask=outcome.mask,
        valid=valid,
    )
    state, info = agent.update(state, transition)
    ended = outcome.terminated | outcome.truncated
    earned, length = episode.earned.add(outcome.reward), episode.length.add(1)
    following = Episode(
        obs=outcome.obs,
        mask=outcome.mask,
        action=info.next_action,
        fresh=None if episode.fresh is None else ended,
        earned=earned.cleared(ended),
        length=length.cleared(ended),
        fault=episode.fault,
    )
    lengths = length.total if cut is None else jnp.where(cut, -length.total, length.total)
    log = StepLog(action, outcome.reward, ended, earned.total, lengths, info.td_error, info.value)
    log = zero_unless(valid, log)
    return state, select(valid, following, episode), log
