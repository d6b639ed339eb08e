"""Running sums that stay right in 32-bit arithmetic."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike


class Sum(NamedTuple):
    """A Kahan sum. Plain float32 stops counting at 2²⁴; this counts exactly to 2⁴⁸."""

    total: Array
    excess: Array

    @classmethod
    def zeros(cls, shape: tuple[int, ...] = ()) -> "Sum":
        return cls(jnp.zeros(shape, jnp.float32), jnp.zeros(shape, jnp.float32))

    def add(self, amount: ArrayLike) -> "Sum":
        corrected = jnp.asarray(amount, jnp.float32) - self.excess
        total = self.total + corrected
        return Sum(total, (total - self.total) - corrected)

    def cleared(self, where: Array) -> "Sum":
        return Sum(jnp.where(where, 0, self.total), jnp.where(where, 0, self.excess))
