"""The interface of environments that are written in JAX."""

from typing import Any, ClassVar

import jax.numpy as jnp
from jax import Array

from jsarsa.core.host_environment import HostEnvironment
from jsarsa.core.module import Module, PyTree
from jsarsa.core.spec import Spec
from jsarsa.core.types import TimeStep


class Environment(Module):
    """A task written in JAX: a `spec`, and pure `reset` and `step` methods.

    Fields are the task's parameters, and can be swept. An environment never resets itself.

    Attributes:
        drawn_keys: Set to true to be handed keys whose first scalar draw costs nothing. They
            work with all of `jax.random` except `poisson`.
        verified: True where observations and masks are known to be within the spec, so that
            loops need not check them.
    """

    drawn_keys: ClassVar[bool] = False
    verified: ClassVar[bool] = False

    @property
    def spec(self) -> Spec:
        raise NotImplementedError

    @property
    def truncates(self) -> bool:
        """Whether a step can be truncated. Loops are faster where it cannot."""
        return True

    def reset(self, key: Array) -> tuple[PyTree, TimeStep]:
        """Return the state and first timestep of a new episode."""
        raise NotImplementedError

    def step(self, key: Array, state: Any, action: Array) -> tuple[PyTree, TimeStep]:
        """Return the state and timestep that follow `action`."""
        raise NotImplementedError


def standardized(timestep: TimeStep, spec: Spec) -> TimeStep:
    """Give one timestep the dtypes that loops carry."""
    return TimeStep(
        obs=spec.cast(timestep.obs),
        reward=jnp.asarray(timestep.reward, jnp.float32),
        terminated=jnp.asarray(timestep.terminated, bool),
        truncated=jnp.asarray(timestep.truncated, bool),
        mask=None if timestep.mask is None else jnp.asarray(timestep.mask, bool),
    )


def require_compiled(env: Any, user: str) -> None:
    if isinstance(env, HostEnvironment):
        raise TypeError(f"{user} needs an environment written in JAX, but {env.description}")
    if not isinstance(env, Environment):
        raise TypeError(
            f"{user}: env must be an instance of a jsarsa.envs.Environment, got {env!r}; "
            "from_gymnasium and from_gymnax convert others"
        )
