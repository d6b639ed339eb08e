"""What has become of a unit of trace that was set at any step of a page of the ledger.

A step scales every such unit alike. Doing that to each would cost the page's length, so steps
are grouped in blocks: a step's unit is followed to the end of its block, and from there on one
unit stands for the whole block.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jsarsa._xla.hints import stored
from jsarsa._xla.indexing import put, take
from jsarsa.core.arithmetic import times
from jsarsa.core.batching import select

BLOCK_BITS = 4
BLOCK = 2**BLOCK_BITS


class Units(NamedTuple):
    """`[units, num_envs]`: what each unit has added to its weight, and how much of it is left."""

    paid: Array
    left: Array

    @classmethod
    def new(cls, count: int, num_envs: int) -> Units:
        shape = (count, num_envs)
        return cls(jnp.zeros(shape, jnp.float32), jnp.ones(shape, jnp.float32))

    def then(self, later: Units) -> Units:
        """Return the effect of one stretch of steps followed by another."""
        return Units(self.paid + times(self.left, later.paid), self.left * later.left)

    def at(self, index: Array) -> Units:
        return Units(*(take(part.ravel(), index, part.shape[1]) for part in self))

    def renewed(self, index: Array) -> Units:
        new = (jnp.arange(len(self.left), dtype=jnp.int32) == index)[:, None]
        return Units(jnp.where(new, 0, self.paid), jnp.where(new, 1, self.left))


class Page(NamedTuple):
    """The units of a page of steps.

    Attributes:
        steps: Each step's unit, up to the end of its block.
        latest: The current block's part of `steps`.
        blocks: Each block's unit, since its end.
        now: The latest step.
    """

    steps: Units
    latest: Units
    blocks: Units
    now: Array

    @classmethod
    def start(cls, blocks: int, num_envs: int) -> Page:
        steps, latest = Units.new(blocks * BLOCK, num_envs), Units.new(BLOCK, num_envs)
        return cls(steps, latest, Units.new(blocks, num_envs), jnp.int32(0))

    @property
    def is_full(self) -> Array:
        return self.now == len(self.steps.left) - 1

    def since(self, steps: Array) -> Units:
        return jax.tree.map(stored, self.steps.at(steps).then(self.blocks.at(steps >> BLOCK_BITS)))

    def since_each(self) -> Units:
        return self.steps.then(Units(*(jnp.repeat(part, BLOCK, axis=0) for part in self.blocks)))

    def advance(self, change: Units, valid: Array | None) -> Page:
        """Take a step whose effect on one unit is `change`."""
        now = self.now + 1
        latest = self.latest.then(change).renewed(now & (BLOCK - 1))
        moved = latest, self.blocks.then(change).renewed(now >> BLOCK_BITS), now
        latest, blocks, now = select(valid, moved, self[1:])
        latest = stored(latest)

        def write(steps: Array, latest: Array) -> Array:
            return put("set", steps.ravel(), now >> BLOCK_BITS, latest.ravel()).reshape(steps.shape)

        return Page(jax.tree.map(write, self.steps, latest), latest, blocks, now)
