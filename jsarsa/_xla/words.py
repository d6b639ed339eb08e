"""A pytree of arrays as one row of int32, which a compiled loop reads in one operation."""

import math
from typing import Any

import jax
import numpy as np


def _words(column: Any) -> int:
    return math.ceil(column.size * column.dtype.itemsize / 4)


def length_of(like: Any) -> int:
    return sum(map(_words, jax.tree.leaves(like)))


def read_as[T](like: T, words: Any) -> T:
    """Cut the last axis into arrays. Those of a NumPy array are views that can be written to."""
    end = 0

    def cut(column: Any) -> Any:
        nonlocal end
        start, end = end, end + _words(column)
        own = words[..., start:end].view(column.dtype)[..., : column.size]
        return own.reshape(words.shape[:-1] + column.shape)

    return jax.tree.map(cut, like)


def aligned_zeros(shape: tuple[int, int]) -> np.ndarray:
    """Return words that start on a 64-byte boundary, which JAX's CPU uses without a copy."""
    spare = np.zeros(math.prod(shape) + 16, np.int32)
    return spare[-spare.ctypes.data % 64 // 4 :][: math.prod(shape)].reshape(shape)
