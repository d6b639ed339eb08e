"""Turning the parts of a state into named arrays, and back."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np

from jsarsa.core.arrays import in_dtype_of, numpy_shape, to_numpy
from jsarsa.core.module import PyTree
from jsarsa.storage.archive import Contents
from jsarsa.storage.layout import FOLLOWS, LEARNED, OPTIONAL, REMADE, UNDER_WAY, Part

UNSETTLED = "scratch.unsettled."
"""Names an array as it was with episodes under way, where that differs from the agent's own."""


def _stored_arrays(part: Part) -> dict[str, np.ndarray]:
    arrays = {name: to_numpy(leaf) for name, leaf in part.arrays.items()}
    if part.width is None:
        return arrays
    return {name: flat.reshape(*flat.shape[:-1], -1, part.width) for name, flat in arrays.items()}


def packed(parts: list[Part], settled: list[Part]) -> Contents:
    """Store `settled` as the agent, and as scratch all else that `parts` would need."""
    arrays: dict[str, np.ndarray] = {}
    kinds = {}
    for part in settled:
        if part.role not in (UNDER_WAY, REMADE):
            arrays |= _stored_arrays(part)
    for part in parts:
        if part.role == REMADE or not part.arrays:
            continue
        if part.is_scratch:
            kinds[part.name] = part.kind
        for name, array in _stored_arrays(part).items():
            if not _same(arrays.setdefault(name, array), array):
                arrays[UNSETTLED + name] = array
    under_way = [part.name for part in parts if part.role == UNDER_WAY and part.arrays]
    return Contents({"scratch": kinds, "under_way": under_way}, arrays)


def _same(first: np.ndarray, second: np.ndarray) -> bool:
    return np.may_share_memory(first, second) or np.array_equal(first, second)


class Unpacked(NamedTuple):
    """A state's leaves, None where a new state's must serve.

    Attributes:
        leaves: In the order of the parts.
        exact: Whether the episodes under way go on.
        dropped: The stored parts that found no place.
    """

    leaves: list[np.ndarray | None]
    exact: bool
    dropped: list[str]

    def completed(self, like: PyTree, new: Callable[..., PyTree], *arguments: Any) -> PyTree:
        """Return the state, taking what it lacks from `new(*arguments)`, whose rest is not run."""
        leaves, holes = list(self.leaves), [i for i, x in enumerate(self.leaves) if x is None]

        def needed(*arguments: Any) -> list[Any]:
            fresh = jax.tree.leaves(new(*arguments))
            return [fresh[index] for index in holes]

        for index, leaf in zip(holes, jax.jit(needed)(*arguments) if holes else (), strict=True):
            leaves[index] = to_numpy(leaf)
        return jax.tree.unflatten(jax.tree.structure(like), leaves)


def unpacked(
    source: Any, stored: Contents, like: list[Part], runs: tuple[int, ...], *, resume: bool = True
) -> Unpacked:
    """Arrange `stored` for the parts `like`, of one run. What was learned must fit them.

    Unless `resume`, or where their scratch does not fit, the episodes under way are left behind.
    """
    manifest, arrays = stored
    usable = {part.name: _misfit(stored, part, runs) is None for part in like}
    for part in like:
        if part.role == LEARNED and not usable[part.name]:
            raise ValueError(f"{source} does not match this agent: {_misfit(stored, part, runs)}")
    _check_nothing_is_extra(source, arrays, like)
    under_way = {part.name for part in like if part.role == UNDER_WAY and part.arrays}
    exact = resume and under_way == set(manifest["under_way"]) and all(map(usable.get, under_way))
    leaves: list[np.ndarray | None] = []
    for part in like:
        taken = usable[part.name] and (exact or part.role not in (UNDER_WAY, FOLLOWS))
        for name, model in part.arrays.items():
            array: Any = arrays.get(UNSETTLED + name if exact else name, arrays.get(name))
            shape = runs + numpy_shape(model)
            leaves.append(in_dtype_of(model, array).reshape(shape) if taken else None)
    dropped = [
        part.name
        for part in like
        if part.role == OPTIONAL and not usable[part.name] and _held(arrays, part.name)
    ]
    return Unpacked(leaves, exact, dropped)


def _held(arrays: dict[str, Any], part: str) -> set[str]:
    return {name for name in arrays if name == part or name.startswith(f"{part}.")}


def _misfit(stored: Contents, part: Part, runs: tuple[int, ...]) -> str | None:
    """Return why `stored` cannot fill `part`, or None if it can."""
    if part.role == REMADE:
        return "it is not stored"
    if part.is_scratch and stored.manifest["scratch"].get(part.name) != part.kind:
        return "it has another kind of scratch"
    if part.role == OPTIONAL and _held(stored.arrays, part.name) != set(part.arrays):
        return "it has another layout"
    for name, model in part.arrays.items():
        if name not in stored.arrays:
            return f"it lacks {name}"
        needed = [runs + numpy_shape(model)]
        if part.width is not None:
            needed.append((*runs, model.size // part.width, part.width))
        if stored.arrays[name].shape not in needed:
            return f"{name} has shape {stored.arrays[name].shape}, not {needed[-1]}"
    return None


def _check_nothing_is_extra(source: Any, arrays: dict[str, Any], like: list[Part]) -> None:
    expected = {name for part in like for name in part.arrays}
    optional = {name for part in like if part.role == OPTIONAL for name in _held(arrays, part.name)}
    for name in sorted(set(arrays) - expected - optional):
        if not name.startswith(("scratch.", "curves.")):
            raise ValueError(f"{source} does not match this agent: it has an extra {name}")
