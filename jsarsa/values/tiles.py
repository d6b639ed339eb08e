"""Tile coding."""

import math
from dataclasses import KW_ONLY
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from jsarsa._xla.hints import stored
from jsarsa._xla.short_axes import rounded_down, stored_apart
from jsarsa.core.checks import check_count
from jsarsa.core.fields import checked, count, counts
from jsarsa.core.module import PyTree
from jsarsa.core.random import scrambled
from jsarsa.core.spec import Spec, check_size
from jsarsa.core.trust import OBSERVATIONS
from jsarsa.values.bounded import BoundedFeatures, as_vector, per_dimension
from jsarsa.values.features import Active


def _check_dimensions(label: str, value: Any) -> tuple[int, ...]:
    found = tuple(check_count(label, one, 0) for one in np.atleast_1d(value).tolist())
    if len(set(found)) < len(found):
        raise ValueError(f"{label} names a dimension twice: {value!r}")
    return found


def _check_groups(label: str, value: Any) -> tuple[tuple[int, ...], ...]:
    if not (np.iterable(value) and all(np.ndim(group) == 1 and len(group) for group in value)):
        raise ValueError(f"{label} must be lists of dimensions, like [[0, 1], [2]], got {value!r}")
    return tuple(_check_dimensions(label, group) for group in value)


class TileCoding(BoundedFeatures):
    """Overlapping grids, with one active tile in each (Sutton and Barto, section 9.5.4).

    Tiling t is displaced by t (2d + 1) / `tilings` of a tile along dimension d.

    Attributes:
        tilings: The number of grids. Divide the step size by it.
        tiles: The tiles across the box, one number or one for each dimension.
        hash_size: If given, tiles are hashed into about this many features.
        wrap: The dimensions, such as angles, whose two ends are one place.
        groups: Lists of dimensions, each of which gets `tilings` grids of its own. Then divide
            the step size by the number of all grids. By default all dimensions are one group.

    Examples:
        >>> car = jsarsa.envs.MountainCar().spec
        >>> tiles = jsarsa.TileCoding(tilings=2, tiles=4)
        >>> print(tiles.size(car), tiles(jnp.array([-0.5, 0.0]), car).indices.shape)
        50 (2,)
        >>> print(jsarsa.TileCoding(tilings=2, tiles=4, groups=[[0], [1]]).size(car))
        20
    """

    tilings: int = count(8)
    tiles: Any = counts(8)
    hash_size: int | None = count(None)
    _: KW_ONLY
    wrap: Any = checked((), _check_dimensions, static=True)
    groups: Any = checked((), _check_groups, static=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.hash_size is not None and self.hash_size < self._grids:
            raise ValueError(
                f"TileCoding: hash_size must be at least tilings, in all groups: {self._grids}, "
                f"got {self.hash_size}"
            )

    @property
    def _grids(self) -> int:
        return self.tilings * max(1, len(self.groups))

    @property
    def sparse(self) -> bool:
        return True

    def within(self, index: Array, size: int) -> Any:
        if type(self).__call__ is not TileCoding.__call__:
            return super().within(index, size)
        # Every tile exists, but an unreadable observation has none.
        return OBSERVATIONS.holds or index[0] >= 0

    def _tiles(self, spec: Spec) -> list[int]:
        return per_dimension("TileCoding: tiles", self.tiles, self.dimensions(spec)).tolist()

    def _unused(self, dimensions: int) -> np.ndarray:
        named = [d for group in self.groups for d in group]
        if (highest := max((0, *named, *self.wrap))) >= dimensions:
            raise ValueError(
                f"TileCoding: there is no dimension {highest}; they are 0 to {dimensions - 1}"
            )
        return ~np.isin(np.arange(dimensions), named) & bool(named)

    def _extents(self, spec: Spec) -> list[dict[int, int]]:
        """Return, for each group, the tiles that a grid needs along each of its dimensions."""
        tiles = self._tiles(spec)
        return [
            {d: tiles[d] + (self.tilings > 1 and d not in self.wrap) for d in group}
            for group in self.groups or [range(len(tiles))]
        ]

    def size(self, spec: Spec) -> int:
        if self.hash_size is not None:
            return self.hash_size // self._grids * self._grids
        size = self.tilings * sum(math.prod(group.values()) for group in self._extents(spec))
        check_size("TileCoding without hash_size or groups", size)
        return size

    def __call__(self, obs: PyTree, spec: Spec) -> Active:
        (low, high), steps = self.bounds(spec), np.array(self._tiles(spec)) * self.tilings
        scales, wraps = np.float32(steps / (high - low)), np.isin(range(len(steps)), self.wrap)
        fine = stored_apart(_fine_step, as_vector(obs), np.float32(low), scales, steps, wraps)
        tiles, start = [], 0
        for group in self._extents(spec):
            tile, size = self._tiles_of(group, fine, spec)
            tiles.append(tile + start if start else tile)
            start += size
        return Active(stored(jnp.concatenate(tiles).astype(jnp.int32)))

    def _tiles_of(self, group: dict[int, int], fine: list[Array], spec: Spec) -> tuple[Array, int]:
        """Return the active tile in each of a group's grids, and its number of features."""
        tiling = np.arange(self.tilings, dtype=np.int32)
        hashed, tile = self.hash_size is not None, jnp.asarray(tiling, jnp.uint32)
        for place, (d, extent) in enumerate(group.items()):
            displaced = (fine[d] + tiling * (2 * place + 1) % self.tilings).astype(jnp.uint32)
            along = displaced // self.tilings
            along = along % extent if d in self.wrap else along
            tile = (scrambled(tile) if hashed else tile * extent) + along
        if not hashed:
            return tile, self.tilings * math.prod(group.values())
        # Each grid has its own range, so one observation never hits a weight twice.
        per_grid = self.size(spec) // self._grids
        return tiling.astype(np.uint32) * per_grid + scrambled(
            tile
        ) % per_grid, self.tilings * per_grid


def _fine_step(x: Array, low: Any, scale: Any, steps: Any, wraps: Any) -> Array:
    """Return in which of so many equal `steps` along its dimension each number lies."""
    scaled = (x - low) * scale
    if wraps.any():
        scaled = jnp.where(wraps, scaled % np.float32(steps), scaled)
    return rounded_down(scaled, steps - 1)
