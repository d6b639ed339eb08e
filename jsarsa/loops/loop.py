"""Acting, learning and resetting, as pure functions."""

from dataclasses import field
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jsarsa._xla.looping import scan, steps_at_once
from jsarsa.agents.base import Agent
from jsarsa.agents.frozen import Frozen
from jsarsa.agents.states import check_any_agent
from jsarsa.core.batching import each, flattened, select
from jsarsa.core.checks import check_count, check_key, check_number
from jsarsa.core.environment import Environment, require_compiled
from jsarsa.core.fields import count, part
from jsarsa.core.module import Module, PyTree
from jsarsa.core.random import Stream, Words, as_key
from jsarsa.core.schedules import Schedule, follows_budget, with_budget
from jsarsa.core.trust import OBSERVATIONS
from jsarsa.experience.logged import check_can_act
from jsarsa.experience.playback import Playback
from jsarsa.host.environment import HostEnvironment
from jsarsa.host.link import Link
from jsarsa.loops import worlds
from jsarsa.loops.foresight import Foresight
from jsarsa.loops.interaction import (
    Choice,
    Episode,
    Move,
    act,
    arrived,
    begun,
    choose,
    learn_from,
)
from jsarsa.loops.logs import StepLog
from jsarsa.values.base import Q

LONGEST_STRETCH = 128


class Draws(NamedTuple):
    """The random words of one step, or of several along a leading axis, by their use."""

    action: Words
    next_action: Words
    step: Words
    reset: Words

    @classmethod
    def ahead(cls, stream: Stream, steps: int) -> Draws:
        return cls(*(stream.ahead(role, steps) for role in range(len(cls._fields))))


class LoopState(NamedTuple):
    """What `Loop.init` and `Loop.run` return. All but `agent` has an axis of environments.

    Attributes:
        agent: The agent's state.
        env: The environments' states.
        episode: The episodes under way. Its `obs` and `mask` are what is to be acted on next.
        stream: Where the random numbers come from.
        foresight: Values that the next step can use again, or None.
    """

    agent: Any
    env: PyTree
    episode: Episode
    stream: Stream
    foresight: Foresight | None = None


class Loop(Module):
    """One agent learning from `num_envs` copies of an environment.

    The methods are pure, and work under your own `jit`, `vmap`, `scan` and `grad`. With
    [open copies][jsarsa.envs.HostEnvironment.open] of a host environment, they step those.

    Examples:
        >>> loop = jsarsa.Loop(agent, jsarsa.envs.CliffWalking(), num_envs=4)
        >>> state, log = jax.jit(lambda key: loop.run(loop.init(key), 40, observations=True))(key)
        >>> print(log.reward.shape, log.obs[0])
        (10, 4) [36 36 36 36]
    """

    agent: Agent[Any] = part(Agent)
    env: Environment | Link = field()
    num_envs: int = count(1, high=2**24)

    def __post_init__(self) -> None:
        super().__post_init__()
        if isinstance(self.env, HostEnvironment):
            raise TypeError(
                f"Loop needs open copies, as {self.env.description}: make it inside "
                "`with env.open(num_envs) as env`"
            )
        if isinstance(self.env, Playback) and isinstance(self.agent, Frozen):
            raise TypeError(
                "a log cannot be played: give an environment to jsarsa.evaluate(result.agent, "
                "result.state, env, key), or ask jsarsa.estimate_value what the log tells"
            )
        if not (isinstance(self.env, Playback) or getattr(self.agent, "greedy", False)):
            check_can_act(self.agent)
        if not isinstance(self.env, Link):
            require_compiled(self.env, "Loop")

    def init(
        self, key: Array, agent_state: Any = None, *, steps: Any = None, episodes: Any = None
    ) -> LoopState:
        """Start new episodes, with a new agent or with what `agent_state` has learned.

        `steps` or `episodes` is the budget of schedules with no duration. Without one, such a
        step size stands still, and any other such schedule is refused.
        """
        check_key(key)
        budget = _checked_budget(self.agent, steps, episodes, new=agent_state is None)
        words = jax.random.bits(key, (2 + 6 * self.num_envs,), jnp.uint32)
        stream, resets, actions = ((a, b) for a, b in words[2:].reshape(3, 2, -1))
        if agent_state is None:
            agent_key = as_key(words[:2], drawn=False)
            agent_state = self.agent.init(agent_key, self.env.spec, self.num_envs)
        else:
            check_any_agent(agent_state, "init(key, agent_state)")
            agent_state = self.agent.restart(agent_state)
        agent_state = agent_state if budget is None else with_budget(agent_state, *budget)
        env_state, first, fault = worlds.start(self.env, resets)
        here = begun(self.agent, agent_state, first.obs, first.mask)
        episode = Episode.start(self.agent, here, self.num_envs, fault)
        if _acts_across_resets(self):
            choice = act(self.agent, agent_state, actions, here)
            episode = episode._replace(fresh=None, **choice._asdict())
        foresight = Foresight.start(self.agent, agent_state, here)
        return LoopState(agent_state, env_state, episode, Stream.start(stream), foresight)

    def run(
        self, state: LoopState, steps: int, *, observations: bool = False
    ) -> tuple[LoopState, StepLog]:
        """Take `steps` transitions in all, rounded up to whole batches, and return their log.

        With `observations`, the log holds those too.
        """
        batches = -(-check_count("steps", steps) // self.num_envs)

        # In stretches, as XLA makes one kernel only of a loop whose draws and log are small.
        size = max(n for n in range(1, LONGEST_STRETCH + 1) if batches % n == 0)

        def advance(state: LoopState, draws: Draws) -> tuple[LoopState, StepLog]:
            state, log = take_step(self, state, draws, None)
            return state, log if observations else log.without_observations()

        def stretch(state: LoopState, _: None) -> tuple[LoopState, StepLog]:
            draws = Draws.ahead(state.stream, size)
            unroll = 1 if isinstance(self.env, Link) else steps_at_once(self.agent.sparse)
            state, log = scan(advance, state, draws, unroll=unroll)
            return state._replace(stream=state.stream.advance(size)), log

        if state.foresight is not None:  # The caller may have changed the weights.
            state = state._replace(foresight=state.foresight.forgotten())
        state, log = jax.lax.scan(stretch, state, length=batches // size)
        return state, flattened(log)


class LimitedLoop(Loop):
    """Cuts each episode that has not ended after `limit` steps."""

    limit: Any = 1


def take_step(
    loop: Loop, state: LoopState, draws: Draws, valid: Array | None
) -> tuple[LoopState, StepLog]:
    """Act, step the environments, choose a', learn, and reset where an episode has ended."""
    agent, env, learned, episode = loop.agent, loop.env, state.agent, state.episode
    logged, ending = each(env.row, state.env) if isinstance(env, Playback) else (None, None)
    if logged is not None:
        episode = episode._replace(obs=logged.obs, mask=logged.mask)
    with OBSERVATIONS.given(env.verified):
        here = episode.situation
        if state.foresight is not None:
            here = state.foresight.of(agent, learned, here)
        if logged is None:
            choice = choose(agent, learned, episode, here, draws.action)
        else:
            choice = Choice(logged.action, logged.probability)
        words, last = (draws.step, draws.reset), _is_last(loop, episode)
        turn = worlds.take_turn(env, words, state.env, choice.action, valid, last)
        outcome, first = turn.outcome, turn.first

        there = arrived(agent, learned, episode, choice.action, outcome)
        anew = begun(agent, learned, first.obs, first.mask)
        following, ahead = select(turn.ended, anew, there), there
        # Nothing bootstraps from a terminal state, so the next episode's first takes its turn.
        if _acts_across_resets(loop):
            ahead = following
        elif state.foresight is not None:
            ahead = select(outcome.terminated, anew, there)
        if (agent.uses_next_action and logged is None) or state.foresight is not None:
            ahead = ahead.valued(agent, learned)
        next_choice = None
        if agent.uses_next_action and logged is None:
            next_choice = act(agent, learned, draws.next_action, ahead)
        elif agent.uses_next_action and logged is not None:
            next_choice = Choice(logged.next_action, episode.probability)

        there = there._replace(values=ahead.values)
        move = Move(here, choice, outcome, there, next_choice, turn.cut)
        learned, later, log = learn_from(agent, learned, episode, move, turn.valid)

    later = later.at(select(turn.moves, following, episode.situation))
    if ending is not None:  # A log's rows tell all of an episode but the agent's memory of it.
        later = state.episode._replace(context=later.context)
        log = log._replace(returns=ending.returns, lengths=ending.length)
    if later.fault is not None:
        later = later._replace(fault=turn.noted(later.fault))
    foresight = state.foresight and Foresight.after(agent, learned, move, turn.moves)
    return LoopState(learned, turn.state, later, state.stream, foresight), log


def _checked_budget(agent: Agent[Any], steps: Any, episodes: Any, *, new: bool) -> Any:
    given = {"steps": steps, "episodes": episodes}
    if steps is not None or episodes is not None:
        return [0 if n is None else check_number(name, n, 0) for name, n in given.items()]
    parts = jax.tree.leaves(agent, is_leaf=lambda x: isinstance(x, Q | Frozen | Schedule))
    if new and follows_budget([part for part in parts if isinstance(part, Schedule)]):
        raise ValueError(
            "a schedule with no duration spans the training budget: give that as "
            "loop.init(key, steps=...), or give the schedule a duration"
        )
    return None


def _acts_across_resets(loop: Loop) -> bool:
    """Return whether a' at an episode's end can be the next episode's first action.

    One draw in each step is then enough.
    """
    return loop.agent.uses_next_action and not loop.env.truncates


def _is_last(loop: Loop, episode: Episode) -> Array | None:
    """Mark the episodes that the loop itself cuts, unless this step ends them."""
    if not isinstance(loop, LimitedLoop):
        return None
    return episode.length.add(1).total >= jnp.asarray(loop.limit, jnp.float32)
