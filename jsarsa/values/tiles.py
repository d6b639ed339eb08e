"""Tile coding."""

import math
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from jsarsa._xla.hints import stored
from jsarsa.core.fields import count, counts
from jsarsa.core.module import PyTree
from jsarsa.core.random import scrambled
from jsarsa.core.spec import Spec, check_size, observations_are_trusted
from jsarsa.values.bounded import BoundedFeatures, as_vector, per_dimension
from jsarsa.values.features import Active


class TileCoding(BoundedFeatures):
    """Overlapping grids, with one active tile in each (Sutton and Barto, section 9.5.4).

    Tiling t is displaced by t (2d + 1) / `tilings` of a tile along dimension d.

    Attributes:
        tilings: The number of grids. Divide the step size by it.
        tiles: The tiles across the box, one number or one for each dimension.
        hash_size: If given, tiles are hashed into about this many features.

    Examples:
        >>> car = jsarsa.envs.MountainCar().spec
        >>> tiles = jsarsa.TileCoding(tilings=2, tiles=4)
        >>> print(tiles.size(car), tiles(jnp.array([-0.5, 0.0]), car).indices.shape)
        50 (2,)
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

    def within(self, index: Array, size: int) -> Any:
        if type(self).__call__ is not TileCoding.__call__:
            return super().within(index, size)
        # Every tile exists, but an unreadable observation has none.
        return observations_are_trusted() or index[0] >= 0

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
        scaled = (as_vector(obs) - np.float32(low)) * np.float32(steps / (high - low))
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
