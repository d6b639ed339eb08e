"""The base of features over a box of real numbers."""

from dataclasses import KW_ONLY
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jsarsa.core.fields import checked
from jsarsa.core.module import PyTree
from jsarsa.core.spec import UNBOUNDED, Spec, check_size
from jsarsa.values.features import Features


def _check_bound(label: str, value: Any) -> tuple[float, ...]:
    bound = np.ravel(value)
    if bound.dtype.kind not in "iuf" or not (abs(bound.astype(float)) < 1e30).all():
        raise ValueError(f"{label} must be finite numbers that span what is seen, got {value!r}")
    return tuple(bound.astype(float).tolist())


class BoundedFeatures(Features):
    """Features over a box: `low` to `high` if given, else the spec's. Values outside it clip."""

    _: KW_ONLY
    low: Any = checked(None, _check_bound, static=True)
    high: Any = checked(None, _check_bound, static=True)

    def _unused(self, dimensions: int) -> np.ndarray:
        """Mark the dimensions that no feature reads, which need no bounds."""
        return np.zeros(dimensions, bool)

    def bounds(self, spec: Spec) -> tuple[np.ndarray, np.ndarray]:
        """Return the lowest and highest value along each dimension. Equal ones are parted."""
        name = type(self).__name__
        declared = np.concatenate([space.bounds for space in spec.spaces], axis=1)
        unbounded: Any = False
        for row, given in zip(declared, (self.low, self.high), strict=True):
            if given is None:
                unbounded = unbounded | (abs(row) >= UNBOUNDED)
            else:
                row[:] = per_dimension(f"{name}: each bound", given, len(row))
        low, high = declared
        unused = self._unused(len(low))
        low[unused], high[unused] = 0, 1
        if (bad := np.flatnonzero((unbounded | (high < low)) & ~unused)).size:
            raise ValueError(
                f"{name}: dimension {bad[0]} runs from {low[bad[0]]:g} to {high[bad[0]]:g}; "
                "give finite bounds with low= and high="
            )
        return low, np.where(high == low, low + np.maximum(1, abs(low)), high)

    def dimensions(self, spec: Spec) -> int:
        """Return how many numbers an observation holds."""
        return len(self.bounds(spec)[0])

    def unit(self, obs: PyTree, spec: Spec) -> Array:
        """Return the observation as a point in the unit cube."""
        low, high = self.bounds(spec)
        shifted = as_vector(obs) - low.astype(np.float32)
        return jnp.clip(shifted / (high - low).astype(np.float32), 0, 1)

    def lattice(self, points: int, spec: Spec) -> np.ndarray:
        """Return every vector of integers below `points`, one a row."""
        dimensions = self.dimensions(spec)
        check_size(type(self).__name__, points**dimensions * dimensions)
        return np.indices((points,) * dimensions, np.float32).reshape(dimensions, -1).T


def as_vector(obs: PyTree) -> Array:
    return jnp.concatenate([leaf.astype(jnp.float32).ravel() for leaf in jax.tree.leaves(obs)])


def per_dimension(label: str, values: tuple[Any, ...], dimensions: int) -> np.ndarray:
    if len(values) not in (1, dimensions):
        raise ValueError(f"{label} needs 1 or {dimensions} numbers, got {len(values)}")
    return np.broadcast_to(values, dimensions)
