"""A time limit around any environment."""

from typing import Any

import jax.numpy as jnp
from jax import Array

from jsarsa.core.environment import Environment
from jsarsa.core.module import PyTree
from jsarsa.core.spec import Spec
from jsarsa.core.types import TimeStep


class Limited(Environment):
    """An environment whose episodes are also truncated after `steps`."""

    env: Environment
    steps: Any

    @property
    def drawn_keys(self) -> bool:  # type: ignore[override]
        return self.env.drawn_keys

    @property
    def verified(self) -> bool:  # type: ignore[override]
        return self.env.verified

    @property
    def spec(self) -> Spec:
        return self.env.spec

    def reset(self, key: Array) -> tuple[PyTree, TimeStep]:
        state, timestep = self.env.reset(key)
        return (state, jnp.int32(0)), timestep

    def step(self, key: Array, state: Any, action: Array) -> tuple[PyTree, TimeStep]:
        (inner, timestep), time = self.env.step(key, state[0], action), state[1] + 1
        truncated = jnp.asarray(timestep.truncated, bool) | (time >= self.steps)
        return (inner, time), timestep._replace(truncated=truncated)
