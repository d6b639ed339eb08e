"""Turning columns of labels and numbers into a spec's observations and actions."""

import math
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from jsarsa.core.module import PyTree
from jsarsa.core.spec import MAX_ACTIONS, Box, Discrete, Spec
from jsarsa.experience.sheet import Column, labels_of

Labels = tuple[Any, ...] | None
MOST_INDICES = 10_000
"""Without a spec, whole numbers from 0 to this are indices. Other states' are amounts."""


def labels_in(columns: Sequence[Column], spec: Spec | None) -> Labels:
    """Return the labels of one part of the observation, or of the action; None for numbers."""
    if not columns[0].has_labels:
        return None
    labels = labels_of(*columns)
    if spec is not None and tuple(getattr(columns[0].values, "categories", ())) != labels:
        columns[0].refuse(
            [True], "but a spec has numbers; make it a pandas Categorical, in the spec's order"
        )
    return labels


def as_numbers(column: Column, labels: Labels) -> np.ndarray:
    if labels is not None:
        return column.codes(labels)
    advice = "which is no finite number, though other rows are written like numbers"
    return column.numbers(problem="" if column.is_numeric else advice)


def _is_whole(values: np.ndarray) -> bool:
    return values.dtype.kind != "f" or not (values % 1).any()


def _amounts(parts: Sequence[np.ndarray], *, whole: bool) -> Box:
    low = np.min([part.min(0) for part in parts if len(part)], 0).astype(float)
    high = np.max([part.max(0) for part in parts if len(part)], 0).astype(float)
    if low.ndim > 1:  # An image.
        return Box(low.min(), high.max(), low.shape, "uint8" if parts[0].dtype == "uint8" else "f")
    return Box(low, high, whole=whole)


def inferred_obs(numbers: Sequence[Sequence[np.ndarray]], labels: Sequence[Labels]) -> PyTree:
    """Choose spaces, given each column's numbers in s and s'. `obs[i]` is the i-th column."""
    whole = all(_is_whole(part) for parts in numbers for part in parts)

    def space(parts: Sequence[np.ndarray], own: Labels) -> Any:
        if own is not None:
            return Discrete(len(own))
        box = _amounts(parts, whole=whole and (parts[0].ndim == 1 or parts[0].dtype.kind != "f"))
        indices = box.whole and len(box.shape) < 2 and 0 <= box.bounds.min() <= MOST_INDICES
        if indices and box.bounds.max() <= MOST_INDICES:
            return Discrete((box.bounds[1] + 1).reshape(box.shape))
        return box

    spaces = list(map(space, numbers, labels, strict=True))
    if len(spaces) == 1:
        return spaces[0]
    if any(one.shape for one in spaces) or len(set(map(type, spaces))) > 1:
        return tuple(spaces)
    low, high = np.concatenate([one.bounds for one in spaces], 1)
    return Discrete(high + 1) if isinstance(spaces[0], Discrete) else Box(low, high, whole=whole)


def action_labels(columns: Sequence[Column], spec: Spec | None) -> Labels:
    """Without a spec, numbers that cannot be indices, such as prices, are labels too."""
    if (labels := labels_in(columns, spec)) is None and spec is None:
        found = columns[0].numbers()
        if not (_is_whole(found) and 0 <= found.min() <= found.max() <= MOST_INDICES):
            labels = labels_of(*columns)
    if labels is not None and len(labels) > min(MOST_INDICES, MAX_ACTIONS):
        raise ValueError(f"column {columns[0].name!r} has {len(labels):,} different actions")
    return labels


def checked_indices(column: Column, values: np.ndarray, size: Any) -> np.ndarray:
    wrong = (values < 0) | (values >= size)
    allowed = f"but the spec allows whole numbers from 0 to {(np.array(size) - 1).tolist()}"
    column.refuse(wrong | (values % 1 != 0) if values.dtype.kind == "f" else wrong, allowed)
    return values.astype(np.int32)


def as_obs(columns: Sequence[Column], numbers: Sequence[np.ndarray], spec: Spec) -> PyTree:
    """Deal the columns' numbers out to the spec's spaces, in order."""
    sizes = [math.prod(space.shape) for space in spec.spaces]
    widths = [math.prod(part.shape[1:]) for part in numbers]
    if sum(widths) != sum(sizes):
        raise ValueError(
            f"the columns {[column.name for column in columns]} have {sum(widths)} numbers in "
            f"each row, but the spec's observation has {sum(sizes)}"
        )
    pieces = list(zip(columns, numbers, strict=True))
    if widths != sizes:
        pieces = [
            (column._replace(values=one) if part.ndim > 1 else column, one)
            for column, part in pieces
            for one in part.reshape(len(part), math.prod(part.shape[1:])).T
        ]
    leaves = []
    for space, size in zip(spec.spaces, sizes, strict=True):
        count = 1 if widths == sizes else size
        own, pieces, held = pieces[:count], pieces[count:], []
        for place, (column, part) in enumerate(own):
            if isinstance(space, Discrete):
                held.append(
                    checked_indices(column, part, space.sizes[place] if count > 1 else space.size)
                )
                continue
            held.append(part.astype(space.dtype))
            if space.whole:
                column.refuse((held[-1] != part) | (part % 1 != 0), f"which {space} cannot")
        joined = np.stack(held, 1) if count > 1 else held[0]
        leaves.append(joined.reshape(len(joined), *space.shape))
    return jax.tree.unflatten(jax.tree.structure(spec.obs), leaves)
