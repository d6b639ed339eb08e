"""A kind of key whose first scalar draw is simply its first word.

Every other use of it runs Threefry again, so it is a sound key for any code.
"""

import math
from typing import Any

import jax
import jax.extend.random
import jax.numpy as jnp
import numpy as np
from jax import Array

_ROTATIONS = ((13, 15, 26, 6), (17, 29, 16, 24))
_PARITY = np.uint32(0x1BD11BDA)
_SPLIT, _BITS, _FOLD = np.arange(3, dtype=np.uint32)


@jax.jit
def threefry(key: tuple[Array, Array], counter: tuple[Array, Array]) -> tuple[Array, Array]:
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


def _expand(data: Array, purpose: Any, shape: tuple[int, ...]) -> tuple[Array, Array]:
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


DRAWN: Any = jax.extend.random.define_prng_impl(
    key_shape=(2,),
    seed=lambda seed: _fold_in(jnp.zeros(2, jnp.uint32), seed),
    split=lambda data, shape: jnp.stack(_expand(data, _SPLIT, shape), axis=-1),
    random_bits=_random_bits,
    fold_in=_fold_in,
    name="jsarsa_drawn",
    tag="drawn",
)
