"""A Gymnasium environment that is stepped in Python. This module imports Gymnasium."""

import copy
from collections.abc import Callable
from contextlib import ExitStack, closing
from typing import Any

import jax
import numpy as np
from gymnasium import spaces
from gymnasium.vector import VectorEnv

from jsarsa.core.host_environment import HostCopies, HostEnvironment
from jsarsa.core.module import PyTree
from jsarsa.core.spec import Box, Discrete, Spec, held_by
from jsarsa.envs.gymnasium_copies import LimitedVectors, Singles, Vectors, as_numbers
from jsarsa.envs.gymnasium_settings import Settings, read_settings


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
        self.shifted = any(np.any(getattr(x, "start", 0)) for x in jax.tree.leaves(self.spaces))
        self.first_action = int(actions.start)
        self.width = instance.num_envs if self.is_vector else 1
        self.instance, self.make, self.masked = None if make else instance, make, mask
        self.description = description
        self.in_use: set[int] = set()
        self.limit: int | None = None

    def __repr__(self) -> str:
        return f"<{self.description}>"

    def convert(self, obs: PyTree, batch: tuple[int, ...]) -> PyTree:
        """Return a copy of observations in the spec's form, with integers counted from 0."""

        def convert(space: Any, ours: Any, value: Any) -> np.ndarray:
            array = as_numbers("an observation", value, batch, space.shape)
            array = array - space.start if self.shifted and hasattr(space, "start") else array
            return held_by(ours, array).reshape(batch + ours.shape)

        if isinstance(self.spaces, tuple | dict):
            return jax.tree.map(convert, self.spaces, self.spec.obs, obs)
        return convert(self.spaces, self.spec.obs, obs)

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

    def read_settings(self) -> Settings:
        def of_new_instance(make: Any) -> Settings:
            with closing(make()) as instance:
                return read_settings(instance, make)

        if self.make is None:
            values, sources = read_settings(self.instance, None)
        else:  # What two instances differ in, such as the time, is not a setting.
            (values, sources), (others, _) = (of_new_instance(self.make) for _ in range(2))
            values = {name: text for name, text in values.items() if others.get(name) == text}
        options = {name: value for name, value in self.options.items() if name != "render_mode"}
        return {"options": options, "spec": self.spec, **values}, sources

    def limited(self, steps: int) -> "GymnasiumHost":
        limited = copy.copy(self)
        limited.limit = steps
        return limited

    def wrap_policy(self, policy: Any) -> Any:
        def native(key: Any, obs: PyTree, mask: Any = None) -> int:
            return int(policy(key, self.convert(obs, ()), mask)) + self.first_action

        return native

    def open(self, copies: int) -> HostCopies:
        if copies % self.width or (self.make is None and (copies > self.width or self.in_use)):
            raise ValueError(
                f"this needs {copies} more copies of the environment, which comes {self.width} at "
                "a time: give from_gymnasium an id or a function that makes one environment"
            )
        made: list[Any]
        with ExitStack() as opened:
            if self.make is None:  # The user's own instance is the user's to close.
                made = [self.instance]
            else:
                count = copies // self.width
                made = [opened.enter_context(closing(self.make())) for _ in range(count)]
            for env in made:
                for inner in getattr(env.unwrapped, "envs", [env]) if self.is_vector else [env]:
                    self._claim(getattr(inner, "unwrapped", inner), opened)
            if not self.is_vector:
                return Singles(self, made, opened.pop_all())
            return (Vectors if self.limit is None else LimitedVectors)(self, made, opened.pop_all())

    def _claim(self, env: Any, opened: ExitStack) -> None:
        if id(env) in self.in_use:
            raise ValueError(
                f"several copies of the environment are one and the same {type(env).__name__}, "
                "whose episodes they would mix up: the function must make a new one in each call"
            )
        self.in_use.add(id(env))
        opened.callback(self.in_use.discard, id(env))
