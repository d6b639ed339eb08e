"""gymnax environments, compiled end to end."""

from dataclasses import field
from typing import Any

import jax
import numpy as np
from jax import Array

from jsarsa.core.environment import Environment
from jsarsa.core.module import static
from jsarsa.core.spec import Box, Discrete, Spec
from jsarsa.core.types import TimeStep


class GymnaxEnvironment(Environment):
    """Made by `from_gymnax`. `params` can be swept, as in `"env.params.gravity"`."""

    env: Any = static()
    params: Any = field()
    declared: Spec = static()

    @property
    def spec(self) -> Spec:
        return self.declared

    def reset(self, key: Array) -> tuple[Any, TimeStep]:
        obs, state = self.env.reset(key, self.params)
        return state, TimeStep(obs)

    def step(self, key: Array, state: Any, action: Array) -> tuple[Any, TimeStep]:
        from gymnax.environments.environment import Environment as Base

        if type(self.env).step is Base.step:  # That would also work out a reset.
            own = jax.random.split(key)[0]
            obs, state, reward, terminated, _ = self.env.step_env(own, state, action, self.params)
            truncated = self.env.is_truncated(state, self.params)
            return state, TimeStep(obs, reward, terminated, truncated)
        _, state, reward, terminated, truncated, info = self.env.step(
            key, state, action, self.params
        )
        return state, TimeStep(info["final_observation"], reward, terminated, truncated)


def from_gymnax(env: Any, params: Any = None) -> GymnaxEnvironment:
    """Convert a gymnax 1.x environment with discrete actions: `from_gymnax(*gymnax.make(name))`."""
    params = env.default_params if params is None else params
    actions = env.action_space(params)
    if not hasattr(actions, "n"):
        raise TypeError(
            f"Sarsa chooses among discrete actions, but {env.name} takes a {type(actions).__name__}"
        )
    key = jax.eval_shape(jax.random.key, 0)
    obs, state = jax.eval_shape(env.reset, key, params)
    if len(jax.eval_shape(env.step, key, state, 0, params)) != 6:
        raise RuntimeError(
            "this gymnax reports a time limit as termination, which would bias Sarsa: "
            'run `pip install "gymnax>=1.1"`, which also picks a jax that it supports'
        )
    return GymnaxEnvironment(
        env, params, Spec(_describe(env.observation_space(params), obs), actions.n)
    )


def _describe(space: Any, obs: Any) -> Any:
    if isinstance(obs, dict):
        return {name: _describe(space.spaces[name], value) for name, value in obs.items()}
    if isinstance(obs, tuple):
        return tuple(map(_describe, space.spaces, obs, strict=True))
    if hasattr(space, "n") and not obs.shape:
        return Discrete(space.n)
    dtype = obs.dtype if obs.dtype.itemsize < 4 else np.float32
    return Box(getattr(space, "low", -np.inf), getattr(space, "high", np.inf), obs.shape, dtype)
