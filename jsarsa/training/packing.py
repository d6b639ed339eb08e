"""Joining a pytree's small arrays into one for each dtype."""

import dataclasses
import math
from functools import cached_property
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jsarsa.core.module import PyTree

LARGEST_PACKED = 2048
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

    def pack(self, tree: PyTree, numpy: Any = jnp) -> list[Any]:
        leaves = jax.tree.leaves(tree)
        return [numpy.concatenate([leaves[i].ravel() for i in group]) for group in self._groups]

    def unpack(self, packed: list[Any]) -> PyTree:
        leaves = {}
        for group, array in zip(self._groups, packed, strict=True):
            ends = np.cumsum([math.prod(self.layouts[index][0]) for index in group])
            for index, part in zip(group, jnp.split(array, ends[:-1]), strict=True):
                leaves[index] = part.reshape(self.layouts[index][0])
        return jax.tree.unflatten(self.structure, [leaves[index] for index in sorted(leaves)])
