"""Feature functions x(s) for `Linear`."""

import math
from collections.abc import Callable
from dataclasses import KW_ONLY
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jsarsa.core.batching import along
from jsarsa.core.checks import checked, count, counts, flag, number
from jsarsa.core.compiler import stored
from jsarsa.core.module import Module, Number, PyTree, static
from jsarsa.core.random import scrambled
from jsarsa.core.spec import Spec, check_size, in_range
from jsarsa.core.trigonometry import cos


class Active(NamedTuple):
    """Sparse features: the distinct indices that are on, and their values (1 if None)."""

    indices: Array
    values: Array | None = None

    def scale(self, array: Array) -> Array:
        return array if self.values is None else along(self.values, array) * array


class Features(Module):
    """Maps one observation to a vector, or to `Active` indices where `sparse`."""

    @property
    def sparse(self) -> bool:
        return False

    def size(self, spec: Spec) -> int:
        return jax.eval_shape(lambda: self(spec.example(), spec)).shape[0]

    def __call__(self, obs: PyTree, spec: Spec) -> Any:
        raise NotImplementedError

    def within(self, index: Array, size: int) -> Any:
        """Return whether sparse features' indices all exist."""
        return in_range(index, size).all()

    def step_scales(self, spec: Spec) -> Array | None:
        """Return a factor on the step size for each dense feature, if they differ."""
        return None


class OneHot(Features):
    """One feature for each state."""

    @property
    def sparse(self) -> bool:
        return True

    def size(self, spec: Spec) -> int:
        if spec.num_states is None:
            raise ValueError(
                f"a Table needs Discrete observations, got {spec.obs}; use Linear or Network"
            )
        return spec.num_states

    def __call__(self, obs: PyTree, spec: Spec) -> Active:
        return Active(spec.state_index(obs)[None])


class FeatureFunction(Features):
    """Your own features.

    `function(obs)` returns a vector. If `sparse_size` is given, it returns distinct indices
    below that size instead, or a pair of indices and values.
    """

    function: Callable[[PyTree], Any] = static()
    sparse_size: int | None = count(None)

    @property
    def sparse(self) -> bool:
        return self.sparse_size is not None

    def size(self, spec: Spec) -> int:
        return self.sparse_size or super().size(spec)

    def __call__(self, obs: PyTree, spec: Spec) -> Any:
        found = self.function(obs)
        if not self.sparse:
            return jnp.asarray(found, jnp.float32).ravel()
        index, value = found if isinstance(found, tuple) else (found, None)
        value = None if value is None else jnp.asarray(value, jnp.float32).ravel()
        return Active(jnp.asarray(index, jnp.int32).ravel(), value)


def _check_bound(label: str, value: Any) -> tuple[float, ...]:
    bound = np.ravel(value)
    if bound.dtype.kind not in "iuf" or not np.isfinite(bound).all():
        raise ValueError(f"{label} must be finite numbers, got {value!r}")
    return tuple(bound.astype(float).tolist())


class BoundedFeatures(Features):
    """Features over a box: `low` to `high` if given, else the spec's. Values outside it clip."""

    _: KW_ONLY
    low: Any = checked(None, _check_bound, static=True)
    high: Any = checked(None, _check_bound, static=True)

    def bounds(self, spec: Spec) -> tuple[np.ndarray, np.ndarray]:
        name = type(self).__name__
        declared = np.concatenate([space.bounds for space in spec.spaces], axis=1)
        for row, given in zip(declared, (self.low, self.high), strict=True):
            if given is not None:
                row[:] = per_dimension(f"{name}: each bound", given, len(row))
        low, high = declared
        if (bad := np.flatnonzero(~np.isfinite(high - low) | (high <= low))).size:
            raise ValueError(
                f"{name}: dimension {bad[0]} runs from {low[bad[0]]:g} to {high[bad[0]]:g}; "
                "give finite bounds with low= and high="
            )
        return low, high

    def dimensions(self, spec: Spec) -> int:
        return len(self.bounds(spec)[0])

    def unit(self, obs: PyTree, spec: Spec) -> Array:
        """Return the observation as a point in the unit cube."""
        low, high = self.bounds(spec)
        shifted = _as_vector(obs) - low.astype(np.float32)
        return jnp.clip(shifted / (high - low).astype(np.float32), 0, 1)

    def lattice(self, points: int, spec: Spec) -> np.ndarray:
        """Return every vector of integers below `points`, one a row."""
        dimensions = self.dimensions(spec)
        check_size(type(self).__name__, points**dimensions * dimensions)
        return np.indices((points,) * dimensions, np.float32).reshape(dimensions, -1).T


def _as_vector(obs: PyTree) -> Array:
    return jnp.concatenate([leaf.astype(jnp.float32).ravel() for leaf in jax.tree.leaves(obs)])


def per_dimension(label: str, values: tuple[Any, ...], dimensions: int) -> np.ndarray:
    if len(values) not in (1, dimensions):
        raise ValueError(f"{label} needs 1 or {dimensions} numbers, got {len(values)}")
    return np.broadcast_to(values, dimensions)


class TileCoding(BoundedFeatures):
    """Overlapping grids, with one active tile in each (Sutton and Barto, section 9.5.4).

    Tiling t is displaced by t (2d + 1) / `tilings` of a tile along dimension d.

    Attributes:
        tilings: The number of grids. Divide the step size by it.
        tiles: The tiles across the box, one number or one for each dimension.
        hash_size: If given, tiles are hashed into about this many features.
    """

    tilings: int = count(8)
    tiles: Any = counts(8)
    hash_size: int | None = count(None)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.hash_size is not None and self.hash_size < self.tilings:
            raise ValueError(
                f"TileCoding: hash_size must be at least tilings, got {self.hash_size}"
            )

    @property
    def sparse(self) -> bool:
        return True

    def within(self, index: Array, size: int) -> bool:
        return True

    def _tiles(self, spec: Spec) -> list[int]:
        return per_dimension("TileCoding: tiles", self.tiles, self.dimensions(spec)).tolist()

    def _extents(self, spec: Spec) -> list[int]:
        return [tiles + (self.tilings > 1) for tiles in self._tiles(spec)]

    def size(self, spec: Spec) -> int:
        if self.hash_size is not None:
            return self.hash_size // self.tilings * self.tilings
        size = self.tilings * math.prod(self._extents(spec))
        check_size("TileCoding without hash_size", size)
        return size

    def __call__(self, obs: PyTree, spec: Spec) -> Active:
        tiling = np.arange(self.tilings, dtype=np.int32)
        (low, high), steps = self.bounds(spec), np.array(self._tiles(spec)) * self.tilings
        scaled = (_as_vector(obs) - np.float32(low)) * np.float32(steps / (high - low))
        fine = stored(jnp.clip(scaled, 0, np.float32(steps - 1)).astype(jnp.int32))
        hashed, tile = self.hash_size is not None, jnp.asarray(tiling, jnp.uint32)
        for d, extent in enumerate(self._extents(spec)):
            displaced = (fine[d] + tiling * (2 * d + 1) % self.tilings).astype(jnp.uint32)
            tile = (scrambled(tile) if hashed else tile * extent) + displaced // self.tilings
        if hashed:
            # Each tiling has its own range, so one observation never hits a weight twice.
            per_tiling = self.size(spec) // self.tilings
            tile = tiling.astype(np.uint32) * per_tiling + scrambled(tile) % per_tiling
        return Active(stored(tile.astype(jnp.int32)))


class Fourier(BoundedFeatures):
    """cos(π c · s) for every integer vector c up to `order` (Konidaris et al. 2011).

    Feature c learns at the step size divided by ‖c‖, unless `scale_steps` is false.
    """

    order: int = count(3)
    scale_steps: bool = flag(True)

    def __call__(self, obs: PyTree, spec: Spec) -> Array:
        return cos(math.pi * (self.lattice(self.order + 1, spec) @ self.unit(obs, spec)))

    def step_scales(self, spec: Spec) -> Array | None:
        norms = np.linalg.norm(self.lattice(self.order + 1, spec), axis=1)
        return jnp.asarray(1 / np.maximum(norms, 1)) if self.scale_steps else None


class RBF(BoundedFeatures):
    """Gaussians on a grid of `centers` a dimension, with σ equal to `width` grid spacings."""

    centers: int = count(8, low=2)
    width: Number = number(1.0, 0, open=True)

    def __call__(self, obs: PyTree, spec: Spec) -> Array:
        point = self.unit(obs, spec)[None] * (self.centers - 1)
        distance = (point - self.lattice(self.centers, spec)) / self.width
        return jnp.exp(-0.5 * (distance**2).sum(axis=1))
