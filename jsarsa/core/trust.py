"""The checks that traced code may leave out, as their answers are known."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import jax.numpy as jnp
from jax import Array


class Trust:
    """A promise that holds for the code that is traced inside `given`."""

    def __init__(self, name: str) -> None:
        self._holds = ContextVar(name, default=False)

    @property
    def holds(self) -> bool:
        return self._holds.get()

    @contextmanager
    def given(self, holds: bool) -> Iterator[None]:
        with self._holds.set(holds):
            yield


OBSERVATIONS = Trust("observations")
"""They are readable, as they come from a verified environment."""
INDICES = Trust("indices")
"""Every state and action exists, as only built-in code has had a hand in them."""


def in_range(index: Array, size: int) -> Any:
    """Test 0 ≤ index < size with one comparison."""
    if INDICES.holds:
        return jnp.ones(jnp.shape(index), bool)
    return jnp.asarray(index).astype(jnp.uint32) < size


def clamped(index: Array, size: int) -> Array:
    """Bring any index into range with one comparison; negative ones become the last."""
    if INDICES.holds:
        return jnp.asarray(index, jnp.int32)
    return jnp.minimum(jnp.asarray(index).astype(jnp.uint32), size - 1).astype(jnp.int32)
