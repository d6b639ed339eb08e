"""A Gymnasium environment that is stepped in Python. This module imports Gymnasium."""

import copy
from collections.abc import Callable
from contextlib import ExitStack, closing
from typing import Any

import jax
import numpy as np
from gymnasium import spaces
from gymnasium.vector import VectorEnv
from gymnasium.wrappers import TimeLimit

from jsarsa.core.host_environment import HostCopies, HostEnvironment
from jsarsa.core.module import PyTree
from jsarsa.core.spec import Box, Discrete, Spec
from jsarsa.envs.gymnasium_copies import Singles, Vectors


def _leaves(space: Any) -> PyTree:
    """Return a space as a pytree of the simple spaces in it."""
    if isinstance(space, spaces.Tuple):
        return tuple(map(_leaves, space.spaces))
    if isinstance(space, spaces.Dict):
        return {name: _leaves(inner) for name, inner in space.spaces.items()}
    return space


def _describe(space: Any) -> Discrete | Box:
    if isinstance(space, spaces.Discrete):
        return Discrete(space.n)
    if isinstance(space, spaces.MultiDiscrete):
        return Discrete(space.nvec.ravel())
    if isinstance(space, spaces.MultiBinary):
        return Discrete(np.full(space.shape, 2).ravel())
    if isinstance(space, spaces.Box):
        dtype = np.dtype(space.dtype)
        return Box(space.low, space.high, space.shape, dtype if dtype.itemsize < 4 else np.float32)
    raise TypeError(f"observations from {space} are not supported; wrap them into arrays")


class GymnasiumHost(HostEnvironment):
    """A Gymnasium environment that is stepped in Python; made by `from_gymnasium`."""

    def __init__(
        self, instance: Any, make: Callable[[], Any] | None, mask: bool, description: str
    ) -> None:
        self.is_vector = isinstance(instance, VectorEnv)
        prefix = "single_" if self.is_vector else ""
        actions = getattr(instance, prefix + "action_space")
        if not isinstance(actions, spaces.Discrete):
            raise TypeError(
                f"Sarsa chooses among discrete actions, but this environment takes {actions}; "
                "wrap it so that its action space is Discrete"
            )
        self.spaces = _leaves(getattr(instance, prefix + "observation_space"))
        self.spec = Spec(jax.tree.map(_describe, self.spaces), int(actions.n))
        self.options = {"mask": mask, **(instance.spec.kwargs if instance.spec else {})}
        self.first_action = int(actions.start)
        self.width = instance.num_envs if self.is_vector else 1
        self.instance, self.make, self.masked = None if make else instance, make, mask
        self.description, self.lent = description, False
        self.limit: int | None = None

    def __repr__(self) -> str:
        return f"<{self.description}>"

    def convert(self, obs: PyTree, batch: tuple[int, ...]) -> PyTree:
        """Return a copy of observations in the spec's form, with integers counted from 0."""

        def convert(space: Any, ours: Any, value: Any) -> np.ndarray:
            value = np.asarray(value) - space.start if hasattr(space, "start") else value
            return np.array(value, ours.dtype).reshape(batch + ours.shape)

        return jax.tree.map(convert, self.spaces, self.spec.obs, obs)

    def stack(self, observations: list[PyTree]) -> PyTree:
        """Convert the observations of several single environments."""
        nested = isinstance(self.spaces, tuple | dict)
        columns = (
            jax.tree.map(lambda _, *rows: rows, self.spaces, *observations)
            if nested
            else observations
        )
        return self.convert(columns, (len(observations),))

    def masks(self, info: dict[str, Any]) -> Any:
        """Return the mask in an `info`, or None if masks are not obeyed."""
        if not self.masked:
            return None
        if "action_mask" not in info:
            raise ValueError("mask=True, but the environment's info has no action_mask")
        return info["action_mask"]

    def limited(self, steps: int) -> "GymnasiumHost":
        limited = copy.copy(self)
        limited.limit = steps
        return limited

    def wrap_policy(self, policy: Any) -> Any:
        def native(key: Any, obs: PyTree, mask: Any = None) -> int:
            return int(policy(key, self.convert(obs, ()), mask)) + self.first_action

        return native

    def open(self, copies: int) -> HostCopies:
        if copies % self.width or (self.make is None and (copies > self.width or self.lent)):
            raise ValueError(
                f"this needs {copies} more copies of the environment, which comes {self.width} at "
                "a time: give from_gymnasium an id or a function that makes one environment"
            )
        made: list[Any]
        with ExitStack() as opened:
            if self.make is None:  # The user's own instance is the user's to close.
                self.lent, made = True, [self.instance]
                opened.callback(setattr, self, "lent", False)
            else:
                count = copies // self.width
                made = [opened.enter_context(closing(self.make())) for _ in range(count)]
            if self.is_vector:
                return Vectors(self, made, opened.pop_all())
            limited = made if self.limit is None else [TimeLimit(env, self.limit) for env in made]
            return Singles(self, limited, opened.pop_all())
