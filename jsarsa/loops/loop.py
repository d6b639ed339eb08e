"""Acting, learning and resetting, as pure functions."""

from collections.abc import Callable
from dataclasses import field
from functools import partial
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from jax import Array

from jsarsa.agents.base import Agent, check_one_run
from jsarsa.core.batching import both, each, select
from jsarsa.core.checks import check_count, check_key
from jsarsa.core.environment import Environment, require_compiled, standardized
from jsarsa.core.fields import count, part
from jsarsa.core.module import Module, PyTree
from jsarsa.core.random import Stream, Words, as_key
from jsarsa.core.spec import trusting_observations
from jsarsa.core.types import TimeStep
from jsarsa.loops.faults import fault_in
from jsarsa.loops.interaction import Episode, StepLog, absorb, act, choose

T = TypeVar("T")
Shown = tuple[PyTree, TimeStep, Any]
"""An environment's state, its timestep, and its `Fault` if it needs watching."""
LONGEST_STRETCH = 128


class Draws(NamedTuple):
    """The random words of one step, or of several along a leading axis, by their use."""

    action: Words
    next_action: Words
    step: Words
    reset: Words

    @classmethod
    def ahead(cls, stream: Stream, steps: int) -> "Draws":
        return cls(*(stream.ahead(role, steps) for role in range(len(cls._fields))))


class LoopState(NamedTuple):
    """`agent` is the agent's state; the rest has a leading axis of environments."""

    agent: Any
    env: PyTree
    episode: Episode
    stream: Stream


class Loop(Module):
    """One agent learning from `num_envs` copies of an environment.

    The methods are pure, and work under your own `jit`, `vmap` and `scan`.
    """

    agent: Agent = part(Agent)
    env: Environment = field()
    num_envs: int = count(1, high=2**24)

    def __post_init__(self) -> None:
        super().__post_init__()
        require_compiled(self.env, "Loop")

    def init(self, key: Array, agent_state: Any = None) -> LoopState:
        """Start new episodes, with a new agent or with what `agent_state` has learned."""
        check_key(key)
        words = jax.random.bits(key, (2 + 6 * self.num_envs,), jnp.uint32)
        stream, resets, actions = (tuple(pair) for pair in words[2:].reshape(3, 2, -1))
        if agent_state is None:
            agent_key = as_key(words[:2], drawn=False)
            agent_state = self.agent.init(agent_key, self.env.spec, self.num_envs)
        else:
            check_one_run(agent_state, "init(key, agent_state)")
            agent_state = self.agent.restart(agent_state)
        env_state, first, fault = each(self._reset, resets)
        episode = Episode.start(self.agent, first, fault)
        if self._acts_across_resets:
            action = act(self.agent, agent_state, actions, first.obs, first.mask)
            episode = episode._replace(action=action, fresh=None)
        return LoopState(agent_state, env_state, episode, Stream.start(stream))

    def run(self, state: LoopState, steps: int) -> tuple[LoopState, StepLog]:
        """Take `steps` transitions in all, rounded up to whole batches.

        Each field of the log is `[batches, num_envs]`.
        """
        batches = -(-check_count("steps", steps) // self.num_envs)

        # In stretches, as XLA makes one kernel only of a loop whose draws and log are small.
        size = max(n for n in range(1, LONGEST_STRETCH + 1) if batches % n == 0)

        def stretch(state: LoopState, _: None) -> tuple[LoopState, StepLog]:
            advance = partial(self._step, valid=None)
            state, log = jax.lax.scan(advance, state, Draws.ahead(state.stream, size))
            return state._replace(stream=state.stream.advance(size)), log

        state, log = jax.lax.scan(stretch, state, length=batches // size)
        return state, jax.tree.map(lambda leaf: leaf.reshape(batches, self.num_envs), log)

    @property
    def _acts_across_resets(self) -> bool:
        """Whether a' at an episode's end can be the next episode's first action.

        Nothing bootstraps from a terminal state, so one draw in each step is then enough.
        """
        return self.agent.uses_next_action and not self.env.truncates

    def _reset(self, words: Words) -> Shown:
        return self._standardized(*self.env.reset(self._key(words)))

    def _move(self, words: Words, state: PyTree, action: Array) -> Shown:
        return self._standardized(*self.env.step(self._key(words), state, action))

    def _key(self, words: Words) -> Array:
        return as_key(jnp.stack(words), drawn=self.env.drawn_keys)

    def _standardized(self, state: PyTree, given: TimeStep) -> Shown:
        env, timestep = self.env, standardized(given, self.env.spec)
        uncast = timestep._replace(obs=given.obs)
        fault = None if env.verified else fault_in(env.spec, uncast, truncates=env.truncates)
        return jax.tree.map(jnp.asarray, state), timestep, fault

    def _cut(self, episode: Episode, outcome: TimeStep) -> Array | None:
        """Mark the episodes that the loop itself truncates with this step."""
        return None

    def _step(
        self, state: LoopState, draws: Draws, valid: Array | None
    ) -> tuple[LoopState, StepLog]:
        with trusting_observations(self.env.verified):
            return self._interact(state, draws, valid)

    def _interact(
        self, state: LoopState, draws: Draws, valid: Array | None
    ) -> tuple[LoopState, StepLog]:
        action = choose(self.agent, state.agent, state.episode, draws.action)
        moved, outcome, move_fault = each(self._move, draws.step, state.env, action)
        started, first, reset_fault = each(self._reset, draws.reset)
        if (cut := self._cut(state.episode, outcome)) is not None:
            outcome = outcome._replace(truncated=outcome.truncated | cut)
        ended = outcome.terminated | outcome.truncated

        def after_reset(shown: Any, where: Array) -> Any:
            obs, mask = select(where, (first.obs, first.mask), (shown.obs, shown.mask))
            return shown._replace(obs=obs, mask=mask)

        if self._acts_across_resets:
            outcome = after_reset(outcome, ended)
        agent_state, episode, log = absorb(
            self.agent, state.agent, state.episode, action, outcome, draws.next_action, valid, cut
        )
        if not self._acts_across_resets:
            episode = after_reset(episode, both(ended, valid))
        if episode.fault is not None:
            fault = episode.fault.then(move_fault, valid).then(reset_fault, both(ended, valid))
            episode = episode._replace(fault=fault)
        env_state = select(valid, select(ended, started, moved), state.env)
        return LoopState(agent_state, env_state, episode, state.stream), log


class LimitedLoop(Loop):
    """Cuts each episode that has not ended after `limit` steps."""

    limit: Any = 1

    def _cut(self, episode: Episode, outcome: TimeStep) -> Array:
        is_last = episode.length.add(1).total >= jnp.asarray(self.limit, jnp.float32)
        return is_last & ~(outcome.terminated | outcome.truncated)


def fold(
    loop: Loop,
    state: LoopState,
    tally: T,
    batches: Array,
    *,
    record: Callable[[T, StepLog], T],
    active: Callable[[T], Array | None],
    lookahead: int,
) -> tuple[LoopState, T]:
    """Take a traced number of batches, folding their logs into `tally` as they come.

    An environment waits, unchanged, while `active(tally)` is false for it; it must then stay
    so. `lookahead` steps are drawn at a time, which changes the speed and nothing else.
    """

    def stretch(carry: tuple[LoopState, T, Array]) -> tuple[LoopState, T, Array]:
        state, tally, left = carry
        draws, size = Draws.ahead(state.stream, lookahead), jnp.minimum(left, lookahead)

        def advance(index: Array, carry: Any) -> Any:
            state, tally, taken = carry
            now, valid = jax.tree.map(lambda words: _row(words, index), draws), active(tally)
            state, log = loop._step(state, now, valid)
            taken = None if valid is None else taken + valid.astype(jnp.int32)
            return state, record(tally, log), taken

        taken = None if active(tally) is None else jnp.zeros(loop.num_envs, jnp.int32)
        state, tally, taken = jax.lax.fori_loop(jnp.int32(0), size, advance, (state, tally, taken))
        stream = state.stream.advance(size if taken is None else taken)
        return state._replace(stream=stream), tally, left - size

    return jax.lax.while_loop(lambda carry: carry[2] > 0, stretch, (state, tally, batches))[:2]


def _row(array: Array, index: Array) -> Array:
    return jax.lax.dynamic_index_in_dim(array, index, keepdims=False, allow_negative_indices=False)
