"""Navix's grid worlds."""

from typing import Any

import jax
from jax import Array

from jsarsa.core.environment import Environment
from jsarsa.core.extras import import_extra
from jsarsa.core.spec import Spec
from jsarsa.core.types import TimeStep
from jsarsa.envs.suites.parts import Adapter, Theirs, any_key, box_like, check_made, plain


class NavixEnvironment(Adapter):
    @property
    def time_limit(self) -> int:
        return self.theirs.env.max_steps

    def reset(self, key: Array) -> tuple[Any, TimeStep]:
        first = self.theirs.env.reset(plain(key))
        return first, TimeStep(first.observation)

    def step(self, key: Array, state: Any, action: Array) -> tuple[Any, TimeStep]:
        now = self.theirs.env.step(state, action)
        return now, TimeStep(now.observation, now.reward, now.is_termination(), now.is_truncation())


def from_navix(env: Any, **options: Any) -> Environment:
    """Convert a Navix environment, or its id and `options`: `"Navix-DoorKey-5x5-v0"`."""
    env = import_extra("navix").make(env, **options) if isinstance(env, str) else env
    check_made("from_navix", env, "disable_autoreset", "Navix-Empty-5x5-v0")
    obs, space = jax.eval_shape(env.reset, any_key()).observation, env.observation_space
    spec = Spec(box_like(obs, space.minimum, space.maximum), len(env.action_set))
    return NavixEnvironment(Theirs(env.replace(disable_autoreset=True)), spec)
