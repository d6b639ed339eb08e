"""Craftax, and Craftax-Classic."""

from dataclasses import field
from typing import Any

import jax
from jax import Array

from jsarsa.core.environment import Environment
from jsarsa.core.extras import import_extra
from jsarsa.core.spec import Spec
from jsarsa.core.types import TimeStep
from jsarsa.envs.suites.parts import NEVER, Adapter, Theirs, any_key, box_like, check_made, plain


class CraftaxEnvironment(Adapter):
    params: Any = field()

    @property
    def time_limit(self) -> Any:
        return self.params.max_timesteps

    def reset(self, key: Array) -> tuple[Any, TimeStep]:
        obs, state = self.theirs.env.reset_env(plain(key), self.params)
        return state, TimeStep(obs)

    def step(self, key: Array, state: Any, action: Array) -> tuple[Any, TimeStep]:
        endless = self.params.replace(max_timesteps=NEVER)  # Its `done` includes the limit.
        obs, state, reward, done, _ = self.theirs.env.step_env(plain(key), state, action, endless)
        return state, TimeStep(obs, reward, done, state.timestep >= self.time_limit)


def from_craftax(env: Any, params: Any = None) -> Environment:
    """Convert a Craftax environment, or its name: `"Craftax-Classic-Symbolic-v1"`.

    `params` can be swept, as in `"env.params.day_length"`.
    """
    if isinstance(env, str):
        import_extra("craftax")
        from craftax.craftax_env import make_craftax_env_from_name

        env = make_craftax_env_from_name(env, auto_reset=False)
    check_made("from_craftax", env, "static_env_params", "Craftax-Symbolic-v1")
    params = env.default_params if params is None else params
    obs = jax.eval_shape(env.reset_env, any_key(), params)[0]
    return CraftaxEnvironment(Theirs(env), Spec(box_like(obs), env.num_actions), params)
