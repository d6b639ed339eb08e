"""Fixed inputs on which code is compared by what it returns."""

from typing import Any

import jax
import numpy as np

from jsarsa.core.module import PyTree
from jsarsa.core.spec import UNBOUNDED, Discrete, Spec

MAX_NUMBERS = 512


def generator() -> np.random.RandomState:
    """Return the one NumPy generator whose stream never changes between releases."""
    return np.random.RandomState(0)


def observations(spec: Spec, count: int) -> PyTree:
    """Spread observations over a spec; where it has no bounds, over several scales."""
    random = generator()

    def draw(space: Any) -> np.ndarray:
        (low, high), shape = space.bounds, (count, int(np.prod(space.shape)))
        bounded = (abs(space.bounds) < UNBOUNDED).all(0)
        spread = random.normal(size=shape) * np.logspace(-2, 2, count)[:, None]
        start, end = np.where(bounded, (low, high + isinstance(space, Discrete)), 0)
        inside = start + (end - start) * random.uniform(size=shape)
        values = np.where(bounded, inside, spread.clip(low, high))
        return values.astype(space.dtype).reshape(count, *space.shape)

    return jax.tree.map(draw, spec.obs)


def condensed(outputs: PyTree) -> list[list[float]]:
    """Keep each array's numbers, or for a large one some random mixtures of them."""

    def condense(leaf: Any) -> list[float]:
        flat = np.nan_to_num(np.asarray(leaf, float).ravel(), nan=0.3, posinf=0.7, neginf=-0.7)
        if flat.size > MAX_NUMBERS:
            weighted = flat * generator().normal(size=flat.size)
            flat = np.bincount(np.arange(flat.size) % MAX_NUMBERS, weighted)
        return [float(f"{number:.6g}") for number in flat]

    return list(map(condense, jax.tree.leaves(outputs)))


def agree(first: list[list[float]], second: list[list[float]]) -> bool:
    """Compare condensed outputs as far as both go, allowing for other compilers' rounding."""
    return len(first) == len(second) and all(
        np.allclose(old[:size], new[:size], rtol=1e-3, atol=1e-3 * np.abs(old).mean())
        for old, new in zip(first, second, strict=True)
        if (size := min(len(old), len(new)))
    )
