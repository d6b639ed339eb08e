"""Environments that each explore at their own rate."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jsarsa.core.batching import each
from jsarsa.core.module import PyTree
from jsarsa.core.pooling import devices, own_rows
from jsarsa.policies import EpsilonGreedy


def in_each_environment[T](function: Callable[..., T], agent: PyTree, *batches: PyTree) -> T:
    """Map `function(agent, ...)` over `batches`, each row with its own environment's ε."""
    parts, structure = jax.tree.flatten(agent, lambda x: isinstance(x, EpsilonGreedy))
    if not (lengths := [len(part.epsilon) for part in parts if _varies(part)]):
        return each(partial(function, agent), *batches)
    num_envs = len(jax.tree.leaves(batches)[0]) * devices()
    if any(num_envs % length for length in lengths):
        raise ValueError(
            f"EpsilonGreedy: epsilon has {lengths[0]} numbers, one for each environment in turn, "
            f"so num_envs must be a multiple of that; got {num_envs}"
        )

    def own(part: Any, index: Array) -> Any:
        if not _varies(part):
            return part
        return part.replace(epsilon=jnp.asarray(part.epsilon)[index % len(part.epsilon)])

    def one(index: Array, *rows: PyTree) -> T:
        return function(jax.tree.unflatten(structure, [own(part, index) for part in parts]), *rows)

    return each(one, own_rows(jnp.arange(num_envs, dtype=jnp.int32)), *batches)


def _varies(part: Any) -> bool:
    return isinstance(part, EpsilonGreedy) and getattr(part.epsilon, "ndim", 0) > 0
