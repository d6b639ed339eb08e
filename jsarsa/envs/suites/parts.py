"""What the adapters share."""

import dataclasses
from typing import Any

import jax
import numpy as np
from jax import Array

from jsarsa.core.environment import Environment
from jsarsa.core.module import static
from jsarsa.core.spec import Box, Spec

NEVER = np.iinfo(np.int32).max
"""A time limit that is not reached."""


@dataclasses.dataclass(frozen=True, eq=False)
class Theirs:
    """Holds a suite's environment, which need not be hashable."""

    env: Any


class Adapter(Environment):
    theirs: Theirs = static()
    declared: Spec = static()

    @property
    def spec(self) -> Spec:
        return self.declared


def plain(key: Array) -> Array:
    """Return a key as two words, the only form that all of a suite's code is sure to take."""
    return jax.random.key_data(key)


def any_key() -> Any:
    return jax.ShapeDtypeStruct((2,), np.uint32)


def box_like(array: Any, low: Any = None, high: Any = None) -> Box:
    """Return the space of such arrays. Unless bounds are given, it has those of the dtype."""
    dtype = np.dtype(array.dtype)
    ends = {np.dtype(bool): (0, 1), np.dtype(np.uint8): (0, 255)}.get(dtype, (-np.inf, np.inf))
    low, high = ends if low is None else (np.asarray(low), np.asarray(high))
    return Box(low, high, array.shape, dtype)


def check_made(function: str, env: Any, method: str, example: str) -> None:
    if not hasattr(env, method):
        raise TypeError(f"{function} takes an id such as {example!r}, or its environment: {env!r}")


def refuse_players(name: str, players: int) -> None:
    if players > 1:
        raise ValueError(
            f"{name} is a game for {players} players, and Sarsa learns as one: write an "
            "Environment whose step also moves the others"
        )


def layers(env: Any) -> list[Any]:
    """Return the wrappers from the outside in, and then what they wrap."""
    return [env, *(layers(vars(env)["_env"]) if "_env" in vars(env) else ())]


def refuse_auto_reset(env: Any, *wrappers: str) -> None:
    for name in (type(layer).__name__ for layer in layers(env)):
        if name in wrappers:
            raise ValueError(f"leave out {name}: it hides last observations, and jsarsa resets")
