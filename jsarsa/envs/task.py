"""What the built-in environments share: a time limit and the shape of a step."""

from abc import abstractmethod
from dataclasses import KW_ONLY
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jsarsa.core.arithmetic import or_nan
from jsarsa.core.checks import check_count
from jsarsa.core.environment import Environment, standardized
from jsarsa.core.fields import checked
from jsarsa.core.module import PyTree
from jsarsa.core.trust import in_range
from jsarsa.core.types import TimeStep


def time_limit(default: Any) -> Any:
    """Declare a limit. Its value is a leaf, but having none is static and costs nothing."""

    def check(label: str, value: Any) -> Any:
        untouched = value is None or isinstance(value, jax.core.Tracer)
        return value if untouched else check_count(label, value, high=2**31 - 1)

    return checked(default, check)


class TaskState(NamedTuple):
    """`time` counts the episode's steps, and is None where there is no limit."""

    world: PyTree
    time: Array | None


class Task(Environment):
    """An environment that truncates its episodes after `time_limit` steps, if that is given."""

    drawn_keys: ClassVar[bool] = True
    verified: ClassVar[bool] = True

    _: KW_ONLY
    time_limit: Any = time_limit(None)

    @abstractmethod
    def _start(self, key: Array) -> PyTree: ...

    @abstractmethod
    def _move(self, key: Array, world: Any, action: Array) -> tuple[PyTree, Any, Any]:
        """Return the next world, the reward, and whether the task has ended."""

    def _observe(self, world: Any) -> PyTree:
        return world

    def _mask(self, world: Any) -> Array | None:
        return None

    @property
    def truncates(self) -> bool:
        return self.time_limit is not None

    def reset(self, key: Array) -> tuple[TaskState, TimeStep]:
        world = self._start(key)
        timestep = TimeStep(self._observe(world), mask=self._mask(world))
        time = None if self.time_limit is None else jnp.int32(0)
        return TaskState(world, time), standardized(timestep, self.spec)

    def step(self, key: Array, state: TaskState, action: Array) -> tuple[TaskState, TimeStep]:
        """Take a step. An action that does not exist pays NaN."""
        if not isinstance(state, TaskState):
            raise TypeError(f"step takes (key, state, action), but its state is {state!r}")
        action = jnp.asarray(action, jnp.int32)
        world, reward, terminated = self._move(key, state.world, action)
        reward = or_nan(in_range(action, self.spec.num_actions), reward)
        time = None if state.time is None else state.time + 1
        truncated = False if time is None else time >= self.time_limit
        timestep = TimeStep(self._observe(world), reward, terminated, truncated, self._mask(world))
        return TaskState(world, time), standardized(timestep, self.spec)
