"""The devices that a call is to use."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import jax

from jsarsa._xla.backend import chosen_device
from jsarsa.core.arrays import to_numpy, with_keys
from jsarsa.core.checks import check_key

_from_mesh: ContextVar[list[Any] | None] = ContextVar("from_mesh", default=None)


@contextmanager
def outside_any_mesh() -> Iterator[None]:
    """Keep the devices of a caller's `jax.set_mesh`, but not its axes: runs have their own."""
    if (mesh := jax.sharding.get_mesh()).empty:
        yield
        return
    token = _from_mesh.set(list(mesh.local_devices))
    try:
        with jax.set_mesh(None):
            yield
    finally:
        _from_mesh.reset(token)


def named_devices() -> list[Any]:
    """Return the devices that `jax.set_mesh` or `jax.default_device` names; none by default."""
    return _from_mesh.get() or ([chosen] if (chosen := chosen_device()) else [])


def own_key(key: Any) -> jax.Array:
    """Return a user's key, checked, and free of the devices that it was made on."""
    return with_keys(to_numpy(check_key(key)), key)
