"""Stepping real Gymnasium environments. This module imports Gymnasium."""

import copy
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, SyncVectorEnv, VectorEnv
from gymnasium.wrappers import TimeLimit

from jsarsa.core.environment import HostCopies, HostEnvironment, HostStep
from jsarsa.core.module import PyTree
from jsarsa.core.spec import Box, Discrete, Spec
from jsarsa.core.types import TimeStep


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
        self.lent = self.make is None
        make: Any = self.make or (lambda: self.instance)
        if self.is_vector:
            return _Copies(self, [make() for _ in range(copies // self.width)])

        def single() -> Any:
            return make() if self.limit is None else TimeLimit(make(), self.limit)

        mode = AutoresetMode.SAME_STEP
        return _Copies(self, [SyncVectorEnv([single] * copies, copy=False, autoreset_mode=mode)])


class _Copies(HostCopies):
    def __init__(self, host: GymnasiumHost, vectors: list[Any]) -> None:
        self.host, self.parts = host, [_Vector(host, vector) for vector in vectors]

    def _each(self, method: Any, inputs: Any) -> HostStep:
        if len(self.parts) == 1:
            return method(self.parts[0], inputs)
        steps = map(method, self.parts, np.split(np.asarray(inputs), len(self.parts)))
        return jax.tree.map(lambda *parts: np.concatenate(parts), *steps)

    def reset(self, seeds: list[int]) -> HostStep:
        return self._each(_Vector.reset, seeds)

    def step(self, actions: np.ndarray) -> HostStep:
        return self._each(_Vector.step, actions + self.host.first_action)

    def close(self) -> None:
        self.host.lent = False
        if self.host.make is None:  # The user's own instance is the user's to close.
            for part in self.parts:
                part.env.closed = part.env.closed or not self.host.is_vector
            return
        for part in self.parts:
            part.env.close()


class _Vector:
    """One vector environment, with its auto-reset mode hidden."""

    def __init__(self, host: GymnasiumHost, env: Any) -> None:
        self.host, self.env, self.batch = host, env, (env.num_envs,)
        self.mode = AutoresetMode(env.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP))
        self.ended = np.zeros(self.batch, bool)

    def _masks(self, info: dict[str, Any]) -> Any:
        if not self.host.masked:
            return None
        if "action_mask" not in info:
            raise ValueError("mask=True, but the environment's info has no action_mask")
        none_given = np.zeros(self.host.spec.num_actions, bool)
        return np.array([none_given if row is None else row for row in info["action_mask"]], bool)

    def _real(self) -> np.ndarray | None:
        return ~self.ended if self.mode == AutoresetMode.NEXT_STEP else None

    def reset(self, seeds: Any) -> HostStep:
        # Only Gymnasium's own vectorizers are sure to take one seed for each copy.
        obs, info = self.env.reset(seed=int(seeds[0]) if self.host.is_vector else seeds)
        obs, mask, no = self.host.convert(obs, self.batch), self._masks(info), self.ended
        return HostStep(TimeStep(obs, no.astype(np.float32), no, no, mask), obs, mask, self._real())

    def step(self, actions: np.ndarray) -> HostStep:
        obs, reward, terminated, truncated, info = self.env.step(actions)
        obs, mask = self.host.convert(obs, self.batch), self._masks(info)
        flags = np.array(terminated, bool), np.array(truncated, bool)
        outcome = TimeStep(obs, np.array(reward, np.float32), *flags, mask)
        real, ended = self._real(), flags[0] | flags[1]
        if self.mode == AutoresetMode.NEXT_STEP:
            self.ended = ended
        elif ended.any() and self.mode == AutoresetMode.SAME_STEP:
            outcome = self._with_last_observations(outcome, ended, info)
        elif ended.any():
            first, info = self.env.reset(options={"reset_mask": ended})
            obs = self.host.convert(first, self.batch)
            mask = None if mask is None else np.where(ended[:, None], self._masks(info), mask)
        return HostStep(outcome, obs, mask, real)

    def _with_last_observations(self, outcome: TimeStep, ended: Any, info: Any) -> TimeStep:
        obs, mask = jax.tree.map(np.copy, outcome.obs), outcome.mask
        for index in np.flatnonzero(ended):
            last = self.host.convert(info["final_obs"][index], ())
            for batch, value in zip(jax.tree.leaves(obs), jax.tree.leaves(last), strict=True):
                batch[index] = value
        if mask is not None and "action_mask" in info["final_info"]:
            mask = np.where(ended[:, None], self._masks(info["final_info"]), mask)
        return outcome._replace(obs=obs, mask=mask)
