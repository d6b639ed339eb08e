"""Many settings of one loop as one pytree, so that they share a compile."""

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from jax import Array

from jsarsa.core.checks import narrowed
from jsarsa.core.module import Module, PyTree, static


class StackedLoops(Module):
    """Loops of one structure. A leaf that differs among them is stacked along a new first axis.

    Attributes:
        stacked: The loops.
        varies: For each leaf, whether it is stacked.
        code: Digests of users' code in them. JAX's caches would not notice a change to it.
        remainders: Whether linear weights keep remainders, which traced step sizes cannot tell.
        budget: The steps and episodes that schedules span, or None if none of them does.
    """

    stacked: PyTree
    varies: tuple[bool, ...] = static()
    code: tuple[str, ...] = static()
    remainders: bool = static()
    budget: Any = None

    def at(self, setting: Array) -> Any:
        leaves, structure = jax.tree.flatten(self.stacked)
        pairs = zip(leaves, self.varies, strict=True)
        return jax.tree.unflatten(
            structure, [leaf[setting] if varies else leaf for leaf, varies in pairs]
        )


def stack_loops(loops: Sequence[Any], code: tuple[str, ...], *, remainders: bool) -> StackedLoops:
    leaves, varies = [], []
    columns = zip(*(jax.tree.leaves(loop) for loop in loops), strict=True)
    for (path, _), (first, *rest) in zip(jax.tree.leaves_with_path(loops[0]), columns, strict=True):
        differs = any(other is not first and not np.array_equal(first, other) for other in rest)
        # One dtype however a parameter was written, so that it shares one compile.
        label = jax.tree_util.keystr(path, simple=True, separator=".")
        leaves.append(narrowed(label, np.stack([first, *rest]) if differs else first))
        varies.append(differs)
    stacked = jax.tree.unflatten(jax.tree.structure(loops[0]), leaves)
    return StackedLoops(stacked, tuple(varies), code, remainders)
