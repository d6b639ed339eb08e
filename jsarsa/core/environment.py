"""The interface of environments that are written in JAX."""

from abc import abstractmethod
from typing import Any, ClassVar

import jax.numpy as jnp
from jax import Array

from jsarsa.core.checks import check_shape, named_numbers
from jsarsa.core.module import Module, PyTree, replaced_code
from jsarsa.core.spec import Spec
from jsarsa.core.types import TimeStep


class Environment(Module):
    """A task written in JAX: a `spec`, and pure `reset` and `step` methods.

    Fields are the task's parameters, and can be swept. An environment never resets itself.

    `drawn_keys`, `verified` and `truncates` are promises about a class's code. A subclass that
    replaces any of that code starts from their safe defaults again.

    Attributes:
        drawn_keys: Set to true to be handed keys whose first scalar draw costs nothing. They
            work with all of `jax.random` except `poisson`.
        verified: True where observations, rewards and masks are known to be within the spec, so
            that loops need not check them.

    Examples:
        >>> class Coin(jsarsa.envs.Environment):
        ...     bias: float = 0.7
        ...     spec = jsarsa.Spec(jsarsa.Discrete(1), num_actions=2)
        ...     def reset(self, key):
        ...         return (), jsarsa.TimeStep(obs=0)
        ...     def step(self, key, state, action):
        ...         won = jnp.int32(jax.random.bernoulli(key, self.bias)) == action
        ...         return (), jsarsa.TimeStep(obs=0, reward=won, terminated=True)
        >>> jsarsa.envs.check_env(Coin())
    """

    drawn_keys: ClassVar[bool] = False
    verified: ClassVar[bool] = False

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        for promise in ("drawn_keys", "verified", "truncates"):
            maker = next(kind for kind in cls.__mro__ if promise in vars(kind))
            if maker is not Environment and replaced_code(cls, maker) - {"truncates"}:
                setattr(cls, promise, vars(Environment)[promise])

    @property
    @abstractmethod
    def spec(self) -> Spec:
        """What it shows, and its number of actions."""

    @property
    def truncates(self) -> bool:
        """Whether a step can be truncated. Loops are faster where it cannot."""
        return True

    @abstractmethod
    def reset(self, key: Array) -> tuple[PyTree, TimeStep]:
        """Return the state and first timestep of a new episode."""

    @abstractmethod
    def step(self, key: Array, state: Any, action: Array) -> tuple[PyTree, TimeStep]:
        """Return the state and timestep that follow `action`."""


def standardized(timestep: TimeStep, spec: Spec) -> TimeStep:
    """Give one timestep the dtypes that loops carry, refusing a wrong shape."""
    if not isinstance(timestep, TimeStep):
        raise TypeError(
            f"reset and step must return (state, jsarsa.TimeStep(...)), got {timestep!r}"
        )

    def as_array(name: str, dtype: Any, shape: tuple[int, ...] = ()) -> Array:
        if (value := getattr(timestep, name)) is None:
            raise TypeError(f"the environment gives None as its {name}")
        return check_shape(f"the environment's {name}", jnp.asarray(value, dtype), shape)

    return TimeStep(
        obs=spec.cast(timestep.obs),
        reward=as_array("reward", jnp.float32),
        terminated=as_array("terminated", bool),
        truncated=as_array("truncated", bool),
        mask=None if timestep.mask is None else as_array("mask", bool, (spec.num_actions,)),
        info=None if timestep.info is None else named_numbers("TimeStep.info", timestep.info),
    )


def require_compiled(env: Any, user: str) -> None:
    if isinstance(env, Environment):
        return
    if isinstance(description := getattr(env, "description", None), str):
        raise TypeError(f"{user} needs an environment written in JAX, but {description}")
    raise TypeError(
        f"{user}: env must be an instance of a jsarsa.envs.Environment, got {env!r}; "
        "from_gymnasium, from_pgx and their like in jsarsa.envs convert others"
    )
