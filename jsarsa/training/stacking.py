"""Many settings of one loop as one pytree, so that they share a compile."""

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from jax import Array

from jsarsa.core.module import Module, PyTree, static


class StackedLoops(Module):
    """Loops of one structure. A leaf that differs among them is stacked along a new first axis."""

    stacked: PyTree
    varies: tuple[bool, ...] = static()

    def at(self, setting: Array) -> Any:
        leaves, structure = jax.tree.flatten(self.stacked)
        pairs = zip(leaves, self.varies, strict=True)
        return jax.tree.unflatten(
            structure, [leaf[setting] if varies else leaf for leaf, varies in pairs]
        )


def _as_array(leaf: Any) -> np.ndarray:
    """Give a parameter one dtype however it was written, so that it shares one compile."""
    array = np.asarray(leaf)
    narrow = {"f": np.float32, "i": np.int32}.get(array.dtype.kind) if array.itemsize == 8 else None
    return array if narrow is None else array.astype(narrow)


def stack_loops(loops: Sequence[Any]) -> StackedLoops:
    columns = zip(*(jax.tree.leaves(loop) for loop in loops), strict=True)
    leaves, varies = [], []
    for first, *rest in columns:
        differs = any(other is not first and not np.array_equal(first, other) for other in rest)
        leaves.append(_as_array(np.stack([first, *rest]) if differs else first))
        varies.append(differs)
    return StackedLoops(jax.tree.unflatten(jax.tree.structure(loops[0]), leaves), tuple(varies))
