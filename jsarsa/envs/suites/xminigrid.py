"""XLand-MiniGrid's grid worlds."""

from dataclasses import field
from typing import Any

import jax
import numpy as np
from jax import Array

from jsarsa.core.environment import Environment
from jsarsa.core.extras import import_extra
from jsarsa.core.spec import Box, Spec
from jsarsa.core.types import TimeStep
from jsarsa.envs.suites import parts
from jsarsa.envs.suites.parts import Adapter, Theirs


class XMiniGridEnvironment(Adapter):
    params: Any = field()

    @property
    def time_limit(self) -> int:
        return self.params.max_steps

    def reset(self, key: Array) -> tuple[Any, TimeStep]:
        first = self.theirs.env.reset(self.params, parts.plain(key))
        return first, TimeStep(first.observation)

    def step(self, key: Array, state: Any, action: Array) -> tuple[Any, TimeStep]:
        now = self.theirs.env.step(self.params, state, action)
        ends = now.discount == 0
        return now, TimeStep(now.observation, now.reward, now.last() & ends, now.last() & ~ends)


def _space(array: Any) -> Box:
    if array.dtype != np.uint8 or array.shape[2:] != (2,):
        return parts.box_like(array)
    from xminigrid.core.constants import NUM_COLORS, NUM_TILES

    return parts.box_like(array, 0, max(NUM_COLORS, NUM_TILES) - 1)


def from_xminigrid(env: Any, params: Any = None, **options: Any) -> Environment:
    """Convert `*xminigrid.make(name)`, or an id and `options`: `"MiniGrid-DoorKey-5x5"`."""
    if isinstance(env, str):
        env, usual = import_extra("xminigrid").make(env, **options)
        params = usual if params is None else params
    parts.check_made("from_xminigrid", env, "observation_shape", "MiniGrid-Empty-5x5")
    if params is None:  # The environment's own defaults are not those of its id.
        raise TypeError("from_xminigrid needs the params too: from_xminigrid(*xminigrid.make(id))")
    parts.refuse_auto_reset(env, "GymAutoResetWrapper")
    obs = jax.eval_shape(env.reset, params, parts.any_key()).observation
    spec = Spec(jax.tree.map(_space, obs), env.num_actions(params))
    return XMiniGridEnvironment(Theirs(env), spec, params)
