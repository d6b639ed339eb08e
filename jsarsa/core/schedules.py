"""Numbers that change as a run goes on."""

from abc import abstractmethod
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from jax import Array

from jsarsa.core.arithmetic import Sum, times
from jsarsa.core.batching import both, count_valid, select, some
from jsarsa.core.fields import Varying, choice, number
from jsarsa.core.module import Number
from jsarsa.core.types import Transition

T = TypeVar("T")


class Schedule(Varying):
    """Moves from `start` to `end` over `duration`, then stays there.

    The duration counts one run's transitions over all its environments, or its finished
    episodes with `unit="episodes"`.
    """

    start: Number = number()
    end: Number = number()
    duration: Number = number(low=0, open=True)
    unit: str = choice("steps", "episodes")

    def extremes(self) -> tuple[Any, ...]:
        return self.start, self.end

    @abstractmethod
    def interpolate(self, fraction: Array) -> Array:
        """Return the value when `fraction` of the duration has passed."""

    def __call__(self, elapsed: Number) -> Array:
        """Return the value after `elapsed` steps or episodes."""
        fraction = jnp.asarray(elapsed, jnp.float32) / self.duration
        return jnp.where(fraction < 1, self.interpolate(fraction), self.end)


class LinearSchedule(Schedule):
    """Changes by the same amount in each step or episode.

    Examples:
        >>> epsilon = jsarsa.LinearSchedule(start=1, end=0, duration=100)
        >>> policy = jsarsa.EpsilonGreedy(epsilon)
        >>> print(epsilon(25), epsilon(500))
        0.75 0.0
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


class Clock(NamedTuple):
    """What schedules read: the transitions and episodes that an agent has learned from."""

    steps: Sum
    episodes: Sum


def ticked(clock: Clock | None, batch: Transition) -> Clock | None:
    if clock is None:
        return None
    ended = both(batch.terminated | batch.truncated, batch.valid)
    steps, episodes = (count_valid(batch.action, rows) for rows in (batch.valid, ended))
    later = Clock(clock.steps.add(steps), clock.episodes.add(episodes))
    return select(some(batch.valid), later, clock)


def _is_schedule(node: Any) -> bool:
    return isinstance(node, Schedule)


def clock_for(config: Any) -> Clock | None:
    """Return a new clock, or None where no schedule would read it."""
    scheduled = any(map(_is_schedule, jax.tree.leaves(config, is_leaf=_is_schedule)))
    return Clock(Sum.zeros(), Sum.zeros()) if scheduled else None


def at_time(config: T, clock: Clock | None) -> T:
    """Return `config` with every schedule read, so that its parts see float32 numbers only."""

    def current(node: Any) -> Any:
        if _is_schedule(node):
            if clock is None:
                raise ValueError("this state was made by an agent with no schedule: call init")
            node = node(getattr(clock, node.unit).total)
        inexact = jnp.issubdtype(jnp.result_type(node), jnp.floating)
        return jnp.asarray(node, jnp.float32) if inexact else node

    return jax.tree.map(current, config, is_leaf=_is_schedule)
