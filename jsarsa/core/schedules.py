"""Numbers that change as a run goes on."""

from abc import abstractmethod
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jsarsa.core.arithmetic import Sum, times
from jsarsa.core.batching import both, count_valid, select, some
from jsarsa.core.checks import check_number
from jsarsa.core.fields import Varying, choice, number
from jsarsa.core.module import Number
from jsarsa.core.types import Transition

UNBUDGETED = 2 / 3
"""The share that counts as used where no budget is known. A `Network`'s step is 0.001 there."""


class Schedule(Varying):
    """Moves from `start` to `end` over `duration`, then stays there.

    The duration counts one run's transitions over all its environments, or its finished
    episodes with `unit="episodes"`. With `unit="budget"` it is a share of the `steps` or
    `episodes` that training is given. Left out, it is all of them. Where no budget is known, as
    after `agent.init` alone, two thirds of it count as used.
    """

    start: Number = number()
    end: Number = number()
    duration: Number = number(None, low=0, open=True)
    unit: str = choice("steps", "episodes", "budget")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.unit == "budget" and self.duration is not None:
            label = f"{type(self).__name__}: a duration that is a share of the budget"
            check_number(label, self.duration, 0, 1, open=True)

    @property
    def follows_budget(self) -> bool:
        """Whether its duration depends on how long training is to last."""
        return self.duration is None or self.unit == "budget"

    def extremes(self) -> tuple[Any, ...]:
        return self.start, self.end

    @abstractmethod
    def interpolate(self, fraction: Array) -> Array:
        """Return the value when `fraction` of the duration has passed."""

    def __call__(self, elapsed: Number) -> Array:
        """Return the value after `elapsed` steps or episodes, or that share of the budget."""
        fraction = jnp.asarray(elapsed, jnp.float32)
        fraction = fraction if self.duration is None else fraction / self.duration
        return jnp.where(fraction < 1, self.interpolate(fraction), self.end)


class LinearSchedule(Schedule):
    """Changes by the same amount in each step or episode.

    Examples:
        >>> epsilon = jsarsa.LinearSchedule(start=1, end=0, duration=100)
        >>> policy = jsarsa.EpsilonGreedy(epsilon)
        >>> print(epsilon(25), epsilon(500))
        0.75 0.0
        >>> agent = agent.replace(policy=jsarsa.EpsilonGreedy(jsarsa.LinearSchedule(1, 0)))
        >>> result = jsarsa.train(agent, jsarsa.envs.CliffWalking(), key, steps=64, window=16)
        >>> print(result.epsilon[0])
        [0.75 0.5  0.25 0.  ]
    """

    def interpolate(self, fraction: Array) -> Array:
        return self.start + times(self.end - self.start, fraction)


class ExponentialSchedule(Schedule):
    """Changes by the same factor in each step or episode. Both ends must be above 0.

    Examples:
        >>> print(jsarsa.ExponentialSchedule(1, 0.25, 100, unit="episodes")(50))
        0.5
    """

    start: Number = number(low=0, open=True)
    end: Number = number(low=0, open=True)

    def interpolate(self, fraction: Array) -> Array:
        return self.start * (self.end / self.start) ** fraction


class Span(NamedTuple):
    """Where a budget began, and the share of it that a step or an episode uses; 0 with none."""

    first_step: Array
    first_episode: Array
    per_step: Array
    per_episode: Array


class Clock(NamedTuple):
    """What schedules read: the transitions and episodes that an agent has learned from.

    `span` is None where no schedule follows the budget.
    """

    steps: Sum
    episodes: Sum
    span: Span | None = None

    def elapsed(self, schedule: Schedule) -> Array:
        if not schedule.follows_budget:
            return getattr(self, schedule.unit).total
        if (span := self.span) is None:
            return jnp.float32(UNBUDGETED)
        by_steps = times(self.steps.total - span.first_step, span.per_step)
        by_episodes = times(self.episodes.total - span.first_episode, span.per_episode)
        return jnp.where(span.per_step + span.per_episode > 0, by_steps + by_episodes, UNBUDGETED)


def ticked(clock: Clock | None, batch: Transition) -> Clock | None:
    if clock is None:
        return None
    ended = both(batch.terminated | batch.truncated, batch.valid)
    steps, episodes = (count_valid(batch.action, rows) for rows in (batch.valid, ended))
    later = clock.steps.add(steps), clock.episodes.add(episodes)
    return Clock(*select(some(batch.valid), later, clock[:2]), clock.span)


def with_budget[T](state: T, steps: Any, episodes: Any) -> T:
    """Start a budget now, on each clock in `state`. If both counts are 0, the old one goes on."""

    def begun(clock: Any) -> Any:
        if not isinstance(clock, Clock) or clock.span is None:
            return clock
        counts = [jnp.full_like(clock.steps.total, count) for count in (steps, episodes)]
        shares = [jnp.where(count > 0, 1 / jnp.maximum(count, 1), 0) for count in counts]
        span = Span(clock.steps.total, clock.episodes.total, *shares)
        return clock._replace(span=select(counts[0] + counts[1] > 0, span, clock.span))

    return jax.tree.map(begun, state, is_leaf=lambda node: isinstance(node, Clock))


def _is_schedule(node: Any) -> bool:
    return isinstance(node, Schedule)


def _schedules(config: Any) -> list[Schedule]:
    return list(filter(_is_schedule, jax.tree.leaves(config, is_leaf=_is_schedule)))


def follows_budget(config: Any) -> bool:
    return any(schedule.follows_budget for schedule in _schedules(config))


def clock_for(config: Any) -> Clock | None:
    """Return a new clock, or None where no schedule would read it."""
    span = Span(*[jnp.float32(0)] * 4) if follows_budget(config) else None
    return Clock(Sum.zeros(), Sum.zeros(), span) if _schedules(config) else None


def at_time[T](config: T, clock: Clock | None) -> T:
    """Return `config` with every schedule read, so that its parts see float32 numbers only."""

    def current(node: Any) -> Any:
        if _is_schedule(node):
            if clock is None and not node.follows_budget:
                raise ValueError("this state was made by an agent with no schedule: call init")
            node = node(UNBUDGETED if clock is None else clock.elapsed(node))
        inexact = jnp.issubdtype(jnp.result_type(node), jnp.floating)
        return jnp.asarray(node, jnp.float32) if inexact else node

    return jax.tree.map(current, config, is_leaf=_is_schedule)
