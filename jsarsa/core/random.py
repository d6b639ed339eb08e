"""Random numbers that are drawn ahead of a loop.

Splitting an ordinary key costs more than a whole tabular step. Here the key for step t is
Threefry(stream, t), computed for many steps at once, and a key's first scalar draw is simply
its first word. Every other use of it runs Threefry again, so it is a sound key for any code.
"""

import math
from typing import Any, NamedTuple

import jax
import jax.extend.random
import jax.numpy as jnp
import numpy as np
from jax import Array

Words = tuple[Array, Array]

_ROTATIONS = ((13, 15, 26, 6), (17, 29, 16, 24))
_PARITY = np.uint32(0x1BD11BDA)
_SPLIT, _BITS, _FOLD = np.arange(3, dtype=np.uint32)


@jax.jit
def threefry(key: Words, counter: Words) -> Words:
    """Threefry-2x32 with 20 rounds (Salmon et al. 2011), which is also JAX's generator.

    JAX compiles its own as a loop on the CPU; unrolled, it is one vectorized kernel.
    """
    schedule = (*key, key[0] ^ key[1] ^ _PARITY)
    left, right = jnp.broadcast_arrays(counter[0] + key[0], counter[1] + key[1])
    for group in range(1, 6):
        for bits in _ROTATIONS[(group - 1) % 2]:
            left = left + right
            right = left ^ ((right << bits) | (right >> (32 - bits)))
        left = left + schedule[group % 3]
        right = right + (schedule[(group + 1) % 3] + group)
    return left, right


def _expand(data: Array, purpose: Any, shape: tuple[int, ...]) -> Words:
    counter = jnp.arange(math.prod(shape), dtype=jnp.uint32).reshape(shape)
    return threefry((data[0], data[1]), (counter, purpose))


def _random_bits(data: Array, width: int, shape: tuple[int, ...]) -> Array:
    if width == 32 and not shape:
        return data[0]
    left, right = _expand(data, _BITS, shape)
    if width == 64:
        return (left.astype(jnp.uint64) << 32) | right.astype(jnp.uint64)
    return left.astype(f"uint{width}")


def _fold_in(data: Array, number: Any) -> Array:
    return jnp.stack(threefry((data[0], data[1]), (jnp.asarray(number, jnp.uint32), _FOLD)))


_DRAWN: Any = jax.extend.random.define_prng_impl(
    key_shape=(2,),
    seed=lambda seed: _fold_in(jnp.zeros(2, jnp.uint32), seed),
    split=lambda data, shape: jnp.stack(_expand(data, _SPLIT, shape), axis=-1),
    random_bits=_random_bits,
    fold_in=_fold_in,
    name="jsarsa_drawn",
    tag="drawn",
)


def as_key(data: Array, *, drawn: bool = True) -> Array:
    """Wrap two random words as a key; an ordinary one unless `drawn`."""
    return jax.random.wrap_key_data(data, impl=_DRAWN if drawn else "threefry2x32")


def key_words(key: Array) -> Array:
    """Draw two words from any key. States hold these, so that they are plain arrays."""
    return jax.random.bits(key, (2,), jnp.uint32)


def word(key: Array) -> Array:
    return jax.random.bits(key, (), jnp.uint32)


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


class Stream(NamedTuple):
    """A random stream for each environment, and its 64-bit position in two words."""

    key: Words
    low: Array
    high: Array

    @classmethod
    def start(cls, key: Words) -> "Stream":
        return cls(key, jnp.zeros_like(key[0]), jnp.zeros_like(key[0]))

    def advance(self, steps: Any) -> "Stream":
        low = self.low + jnp.asarray(steps).astype(jnp.uint32)
        return Stream(self.key, low, self.high + (low < self.low).astype(jnp.uint32))

    def ahead(self, role: int, steps: int) -> Words:
        """Return `[steps, num_envs]` pairs of words. Roles, up to 256, are independent."""
        rows = jax.tree.map(lambda leaf: leaf[None], self)
        later = rows.advance(jnp.arange(steps, dtype=jnp.uint32)[:, None])
        return threefry(rows.key, (later.low, later.high ^ np.uint32(role << 24)))
