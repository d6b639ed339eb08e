"""Joining a pytree's arrays into a few, since a call into JAX costs by their number."""

import dataclasses
import math
from functools import cached_property
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jsarsa.core.module import PyTree

LARGEST_PACKED = 2**13
"""Larger arrays stay apart, so that they are still updated in place."""


@dataclasses.dataclass(frozen=True)
class Packing:
    structure: Any
    layouts: tuple[tuple[tuple[int, ...], Any], ...]

    @classmethod
    def of(cls, tree: PyTree) -> "Packing":
        leaves, structure = jax.tree.flatten(tree)
        return cls(structure, tuple((leaf.shape, leaf.dtype) for leaf in leaves))

    @cached_property
    def _groups(self) -> list[list[int]]:
        groups: dict[Any, list[int]] = {}
        for index, (shape, dtype) in enumerate(self.layouts):
            name = str(dtype) if math.prod(shape) <= LARGEST_PACKED else index
            groups.setdefault(name, []).append(index)
        return list(groups.values())

    def pack(self, tree: PyTree) -> list[Array]:
        """Return one array for each dtype."""
        leaves = jax.tree.leaves(tree)
        return [jnp.concatenate([leaves[i].ravel() for i in group]) for group in self._groups]

    def unpack(self, packed: list[Array]) -> PyTree:
        leaves = {}
        for group, array in zip(self._groups, packed, strict=True):
            ends = np.cumsum([math.prod(self.layouts[index][0]) for index in group])
            for index, part in zip(group, jnp.split(array, ends[:-1]), strict=True):
                leaves[index] = part.reshape(self.layouts[index][0])
        return jax.tree.unflatten(self.structure, [leaves[index] for index in sorted(leaves)])

    def from_bytes(self, data: Array) -> PyTree:
        """Undo `as_bytes`."""
        ends = np.cumsum([math.prod(shape) * dtype.itemsize for shape, dtype in self.layouts])
        parts = zip(jnp.split(data, ends[:-1]), self.layouts, strict=True)
        leaves = [part.view(dtype).reshape(shape) for part, (shape, dtype) in parts]
        return jax.tree.unflatten(self.structure, leaves)


def as_bytes(tree: PyTree) -> np.ndarray:
    """Join NumPy arrays, which then reach the device in one transfer."""
    return np.frombuffer(b"".join([leaf.tobytes() for leaf in jax.tree.leaves(tree)]), np.uint8)
