"""The environments' half of a step, in JAX, on the host or from a log.

Everything here has a leading axis of environments.
"""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jsarsa._xla.sparing import is_costly, only_where
from jsarsa.core.batching import both, each, select
from jsarsa.core.environment import Environment, standardized
from jsarsa.core.module import PyTree
from jsarsa.core.random import Words, as_key
from jsarsa.core.types import TimeStep
from jsarsa.experience.playback import Playback
from jsarsa.host.link import Link
from jsarsa.loops.faults import Fault, fault_in

Shown = tuple[PyTree, TimeStep, Any]
"""An environment's state, its timestep, and its `Fault` if it needs watching."""


class Turn(NamedTuple):
    """What the environments did with an action.

    Attributes:
        state: Where they stand now, after any reset.
        outcome: What the action led to.
        first: What the next episode shows, where one has ended.
        cut: Where the loop's own limit ended the episode, or None if it has none.
        faults: Those of `outcome` and of `first`.
        valid: Where there is a transition to learn from. None means everywhere.
        moves: Where the environment stands anew, even if only after a dummy step.
    """

    state: PyTree
    outcome: TimeStep
    first: TimeStep
    cut: Array | None
    faults: tuple[Any, Any]
    valid: Array | None
    moves: Array | None

    @property
    def ended(self) -> Array:
        return _ended(self.outcome)

    def noted(self, fault: Fault) -> Fault:
        fault = fault.then(self.faults[0], self.valid)
        return fault.then(self.faults[1], both(self.ended, self.moves))


def start(env: Environment | Link, words: Words) -> Shown:
    if isinstance(env, Playback):
        cursor = env.begin(words[0])
        return cursor, each(env.showing, cursor), None
    if not isinstance(env, Link):
        return each(partial(_reset, env), words)
    progress, first = env.reset(words[0])
    return progress, first, each(partial(fault_in, env.spec), first)


def take_turn(
    env: Environment | Link,
    words: tuple[Words, Words],
    state: PyTree,
    action: Array,
    valid: Array | None,
    last: Array | None,
) -> Turn:
    """Step where `valid`, cut episodes where `last`, and start new ones where they have ended."""
    if isinstance(env, Link):
        state, outcome, first, valid = env.step(state, action, valid, last)
        faults = tuple(each(partial(fault_in, env.spec), shown) for shown in (outcome, first))
        outcome, cut = _cut(outcome, None if last is None else last & valid)
        moves = jnp.broadcast_to(~state.halted, action.shape)
        return Turn(state, outcome, first, cut, faults, valid, moves)  # type: ignore[arg-type]
    if isinstance(env, Playback):
        later, outcome = each(partial(env.step, None), state, action)
        first = each(env.showing, later)
        return Turn(select(valid, later, state), outcome, first, None, (None, None), valid, valid)
    moved, outcome, move_fault = each(partial(_move, env), words[0], state, action)
    outcome, cut = _cut(outcome, last)
    going_on = moved, outcome, move_fault
    later, first, reset_fault = _restarted(env, words[1], going_on, valid)
    later = select(valid, later, state)
    return Turn(later, outcome, first, cut, (move_fault, reset_fault), valid, valid)


def _restarted(env: Environment, words: Words, going_on: Shown, valid: Array | None) -> Shown:
    """Return the states after any reset, and what the resets showed."""
    moved, outcome, fault = going_on

    def reset(env: Environment, words: Words) -> Any:
        started, first, fault = _reset(env, words)
        return started, (first.obs, first.mask), fault

    if env.verified or not is_costly(reset, env, words):  # A built-in task's is a few operations.
        started, first, fault = each(partial(_reset, env), words)
        return select(_ended(outcome), started, moved), first, fault
    kept = moved, (outcome.obs, outcome.mask), fault
    later, (obs, mask), fault = only_where(both(_ended(outcome), valid), reset, env, words, kept)
    return later, TimeStep(obs, mask=mask), fault


def _ended(outcome: TimeStep) -> Array:
    return outcome.terminated | outcome.truncated


def _cut(outcome: TimeStep, last: Array | None) -> tuple[TimeStep, Array | None]:
    if last is None:
        return outcome, None
    cut = last & ~_ended(outcome)
    return outcome._replace(truncated=outcome.truncated | cut), cut


def _reset(env: Environment, words: Words) -> Shown:
    return _standardized(env, *env.reset(_key(env, words)))


def _move(env: Environment, words: Words, state: PyTree, action: Array) -> Shown:
    return _standardized(env, *env.step(_key(env, words), state, action))


def _key(env: Environment, words: Words) -> Array:
    return as_key(jnp.stack(words), drawn=env.drawn_keys)


def _standardized(env: Environment, state: PyTree, given: TimeStep) -> Shown:
    timestep = standardized(given, env.spec)
    uncast = timestep._replace(obs=given.obs)
    fault = None if env.verified else fault_in(env.spec, uncast, truncates=env.truncates)
    return jax.tree.map(jnp.asarray, state), timestep, fault
