"""Work along an axis that is too short to fill a CPU's vectors.

XLA vectorizes only a kernel's innermost loop, and unrolls none in a step that scatters. Taken
apart, a short axis leaves that loop to the next one out, such as that of the runs.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jsarsa._xla.backend import by_platform
from jsarsa._xla.hints import fence, stored

VECTOR = 8
_MOST_FLAT = 2**16
"""A flat gradient holds a constant of its own size, which slows the compiler."""
_WHOLE = 2**23
"""From here on float32 holds whole numbers only, and its low bits count them."""


def stored_apart(function: Callable[..., Array], vector: Array, *constants: Any) -> list[Array]:
    """Like `stored`, but a CPU applies `function` to each number of a short vector on its own."""

    def together(vector: Array) -> list[Array]:
        return list(stored(function(vector, *constants)))

    def apart(vector: Array) -> list[Array]:
        return [fence(function(*one)) for one in zip(vector, *constants, strict=True)]

    return by_platform(apart, together, vector) if len(vector) < VECTOR else together(vector)


def stored_flat[T](tree: T) -> T:
    """Like `stored`, with one loop over each array's numbers, however short its rows are."""
    return jax.tree.map(lambda array: stored(array.ravel()).reshape(array.shape), tree)


def along_rows(factors: Array, width: int) -> Array:
    """Repeat each of `factors` along a new last axis, for use under `stored_flat`."""

    def plain(factors: Array) -> Array:
        return jnp.broadcast_to(factors[..., None], (*factors.shape, width))

    def selected(factors: Array) -> Array:
        """A few selections cost less than finding each place's row by a division."""
        place = jnp.arange(factors.size * width, dtype=jnp.int32)
        repeated, *others = factors.ravel()
        for row, factor in enumerate(others, 1):
            repeated = jnp.where(place >= row * width, factor, repeated)
        return repeated.reshape(*factors.shape, width)

    few = 1 < factors.size <= 2 * VECTOR
    return by_platform(selected, plain, factors) if few else plain(factors)


def rounded_down(numbers: Array, highest: Any) -> Array:
    """Return int32 from 0 to `highest`, and 0 for NaN. XLA does not vectorize a plain cast."""
    numbers = jnp.where(numbers > 0, jnp.minimum(numbers, np.float32(highest)), 0)
    if np.max(highest) >= _WHOLE:
        return numbers.astype(jnp.int32)
    return jax.lax.bitcast_convert_type(jnp.floor(numbers) + _WHOLE, jnp.int32) & (_WHOLE - 1)


def untiled(array: Array) -> Array:
    """Return float32 `array`, such that the kernel that uses it is vectorized over all its axes.

    XLA cuts the simplest kernels into tiles, of single numbers where the last axis has one. It
    does not if they hold a shift, which LLVM then drops.
    """

    def shifted(array: Array) -> Array:
        bits = jax.lax.bitcast_convert_type(array, jnp.uint32)
        return jax.lax.bitcast_convert_type(bits | bits >> 16 >> 16, jnp.float32)

    return by_platform(shifted, jnp.asarray, array)


def with_flat_gradient(product: Callable[[Array, Array], Array]) -> Callable[..., Array]:
    """Return `product(vector, matrix)`, whose gradient a CPU forms in one loop over the matrix."""

    def flat(vector: Array, matrix: Array) -> Array:
        width = matrix.shape[1]
        terms = (
            fence(fence(jnp.broadcast_to(vector[:, None], matrix.shape)).ravel()) * matrix.ravel()
        )
        column = jnp.asarray(np.arange(matrix.size, dtype=np.int32) % width)
        return jnp.stack([jnp.where(column == one, terms, 0).sum() for one in range(width)])

    def derivative(given: Any, changes: Any) -> tuple[Array, Array]:
        narrow = given[1].shape[1] < VECTOR and given[1].size <= _MOST_FLAT
        form = partial(by_platform, flat, product) if narrow else product
        return product(*given), jax.jvp(form, given, changes)[1]

    function: Any = jax.custom_jvp(product)
    function.defjvp(derivative)
    return function
