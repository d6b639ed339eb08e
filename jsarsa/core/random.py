"""Random numbers that are drawn ahead of a loop.

Splitting an ordinary key costs more than a whole tabular step. Here the key for step t is
Threefry(stream, t), computed for many steps at once, and its first scalar draw is free.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jsarsa._xla.hints import stored
from jsarsa._xla.keys import DRAWN, threefry

Words = tuple[Array, Array]


def as_key(data: Array, *, drawn: bool = True) -> Array:
    """Wrap two random words as a key; an ordinary one unless `drawn`."""
    return jax.random.wrap_key_data(data, impl=DRAWN if drawn else "threefry2x32")


def key_words(key: Array) -> Array:
    """Draw two words from any key. States hold these, so that they are plain arrays."""
    return jax.random.bits(key, (2,), jnp.uint32)


def word(key: Array) -> Array:
    return jax.random.bits(key, (), jnp.uint32)


def words(key: Array, number: int) -> Array:
    return word(key)[None] if number == 1 else stored(jax.random.bits(key, (number,), jnp.uint32))


def split(key: Array, number: int) -> Array:
    """Like `jax.random.split`, which a CPU does not vectorize. A lone key stands for itself."""
    return key[None] if number == 1 else as_key(words(key, 2 * number).reshape(number, 2))


def moved_on(data: Array, number: int) -> tuple[Array, Array]:
    """From a key's two words, return the next key's, and `[2, number]` more words."""
    drawn = jax.random.bits(as_key(data), (2, number + 1), jnp.uint32)
    # Each on its own, so that a CPU vectorizes them over the runs.
    return jnp.stack(list(map(stored, drawn[:, 0]))), drawn[:, 1:]


def scrambled(bits: Any) -> Any:
    """Hash a word, one to one, by rounds of multiplying and folding its high bits down."""
    for factor, shift in ((0x9E3779B1, 15), (0x85EBCA6B, 13), (0xC2B2AE35, 16)):
        bits = (bits + 1) * np.uint32(factor)
        bits = bits ^ (bits >> shift)
    return bits


def shuffled(key: Array, rows: int, columns: int) -> Array:
    """Return the numbers below `rows * columns` in a random order, with no sort.

    A Feistel network: each round shifts every row or every column by its own random amount.
    """
    row, column = jnp.indices((rows, columns), jnp.uint32)
    for down, across in jax.random.bits(key, (4, 2), jnp.uint32):
        row = (row + (scrambled(column ^ down) >> 1)) % rows
        column = (column + (scrambled(row ^ across) >> 1)) % columns
    return (row * columns + column).astype(jnp.int32)


def unit_interval(bits: Array) -> Array:
    """Turn a word's top 24 bits into a float32 in [0, 1)."""
    return (bits >> 8).astype(jnp.int32).astype(jnp.float32) * 2.0**-24


def number_and_word(key: Array) -> tuple[Array, Array]:
    """Return a number in [0, 1) and a random word, for the price of one draw.

    Multiples of the golden ratio are evenly spread over any range of words.
    """
    bits = word(key)
    return unit_interval(bits), bits * np.uint32(0x9E3779B9)


class Stream(NamedTuple):
    """A random stream for each environment, and its 64-bit position in two words."""

    key: Words
    low: Array
    high: Array

    @classmethod
    def start(cls, key: Words) -> Stream:
        return cls(key, jnp.zeros_like(key[0]), jnp.zeros_like(key[0]))

    def advance(self, steps: Any) -> Stream:
        low = self.low + jnp.asarray(steps).astype(jnp.uint32)
        return Stream(self.key, low, self.high + (low < self.low).astype(jnp.uint32))

    def ahead(self, role: int, steps: int) -> Words:
        """Return `[steps, num_envs]` pairs of words. Roles, up to 256, are independent."""
        rows = jax.tree.map(lambda leaf: leaf[None], self)
        later = rows.advance(jnp.arange(steps, dtype=jnp.uint32)[:, None])
        left, right = threefry(rows.key, (later.low, later.high ^ np.uint32(role << 24)))
        # No loop keeps a lone step's words from being drawn again by each kernel that uses them.
        return (left, right) if steps > 1 else (stored(left), stored(right))
