"""Float32 arithmetic that gives the same bits in every layout, and sums that never stall."""

from functools import partial, reduce
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jsarsa._xla.backend import by_platform
from jsarsa._xla.hints import stored
from jsarsa._xla.series import clipped, exp

_ADDED_AT_ONCE = 8
_SMALLEST = 2.0**-126


def times(a: Any, b: Any) -> Array:
    """Return `a * b`, rounded before anything is added to it.

    The compiler fuses a product into a following sum in some layouts of runs and not in others,
    and the two round differently. The comparison, which it cannot drop, keeps them apart. It
    is not with zero, where the product would lose its derivative.
    """
    product = jnp.multiply(a, b)
    return jnp.where(product != _SMALLEST, product, 0)


def grown(value: Array, growth: Array, low: Any, high: Any) -> Array:
    """Return `value` with `growth` added to its logarithm, kept between `low` and `high`."""
    return clipped(exp(growth, value), low, high)


def in_full_precision() -> Any:
    """Return a context for float32 matrix products. A GPU's keep 11 bits by default, a TPU's 8."""
    return jax.default_matmul_precision("highest")


def dot(a: Array, b: Array) -> Array:
    """Return `a @ b` in float32. A CPU's is that anyway, and is slower if asked."""
    return by_platform(jnp.matmul, partial(jnp.matmul, precision="highest"), a, b)


def or_nan(sound: Any, value: Array) -> Array:
    """Return `value`, or NaN where it is not `sound`."""
    if sound is True:
        return value
    if jax.debug_nans.value:
        return jnp.where(sound, value, 0 / jnp.asarray(sound, jnp.float32))  # No NaN while sound.
    return jnp.where(sound, value, jnp.nan)


def summed(array: Array, axis: int = 0) -> Array:
    """Add along `axis` in a fixed order. The order of XLA's own sum depends on the layout."""
    rows = jnp.moveaxis(array, axis, 0)
    while len(rows) > _ADDED_AT_ONCE:
        padding = [(0, -len(rows) % _ADDED_AT_ONCE)] + [(0, 0)] * (rows.ndim - 1)
        rows = stored(reduce(jnp.add, jnp.split(jnp.pad(rows, padding), _ADDED_AT_ONCE)))
    return reduce(jnp.add, rows)


def squared_norm(tree: Any) -> Array:
    """Add up the squares in all of a pytree, in whole vectors as far as possible."""

    def folded(leaf: Array) -> Array:
        flat = leaf.astype(jnp.float32).ravel()
        rows = jnp.pad(flat, (0, -flat.size % 64)).reshape(-1, 64)
        return summed(rows * rows)

    return stored(reduce(jnp.add, map(folded, jax.tree.leaves(tree)))).sum()


class Sum(NamedTuple):
    """A Kahan sum. Plain float32 stops counting at 2²⁴; this counts exactly to 2⁴⁸."""

    total: Array
    excess: Array

    @classmethod
    def zeros(cls, shape: tuple[int, ...] = ()) -> Sum:
        return cls(jnp.zeros(shape, jnp.float32), jnp.zeros(shape, jnp.float32))

    def add(self, amount: ArrayLike) -> Sum:
        corrected = jnp.asarray(amount, jnp.float32) - self.excess
        total = self.total + corrected
        return Sum(total, (total - self.total) - corrected)

    def cleared(self, where: Array) -> Sum:
        return Sum(jnp.where(where, 0, self.total), jnp.where(where, 0, self.excess))
