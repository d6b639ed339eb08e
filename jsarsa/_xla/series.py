"""Functions as short series, which a CPU vectorizes.

XLA works its own sine and cosine out one number at a time, and its exponential is longer.
"""

import math
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jsarsa._xla.hints import stored

_SHORT_PI = 3.140625
"""So few bits that its multiples are exact."""
_POWER_OF_TWO = 0.693147, 0.24022242, 0.055507336, 0.009671512, 0.0013264726
"""The coefficients of x to x⁵ that come closest to 2ˣ − 1 from −½ to ½."""


def sin(angle: Any) -> Array:
    """Within 3e-7 of the true value, for float32 angles of up to a thousand radians."""
    return _wave(angle, 0.0)


def cos(angle: Any) -> Array:
    """As accurate as `sin`."""
    return _wave(angle, 0.5)


def _wave(angle: Array, phase: float) -> Array:
    """Return sin(angle + π phase), by Taylor's series about the nearest zero."""
    turns = jnp.floor(angle / math.pi + (phase + 0.5))
    offset = angle - (turns - phase) * _SHORT_PI - (turns - phase) * (math.pi - _SHORT_PI)
    series: Any = 0.0
    for power in range(13, 1, -2):
        series = (series + (-1) ** (power // 2) / math.factorial(power)) * offset**2
    value, odd = offset + offset * series, turns != 2 * jnp.floor(turns / 2)
    return stored(jnp.where(odd, -value, value))


def exp(power: Array, factor: Any = 1.0) -> Array:
    """Return `factor` e ** `power`, within 3e-7 (1 + |power|) of it for powers up to ±87."""
    # A CPU overlaps the passes of two short loops better than those of a long one.
    bits = stored(clipped(power * math.log2(math.e), -126, 126))
    whole = jax.lax.round(bits, jax.lax.RoundingMethod.TO_NEAREST_EVEN)
    series: Any = 0.0
    for coefficient in reversed(_POWER_OF_TWO):
        series = (series + coefficient) * (bits - whole)
    # From 2²³ on, the low bits of a float32 count whole numbers.
    exponent = jax.lax.bitcast_convert_type(whole + (2**23 + 127), jnp.int32) << 23
    return (1 + series) * (factor * jax.lax.bitcast_convert_type(exponent, jnp.float32))


def clipped(value: Array, low: Any, high: Any) -> Array:
    """`jnp.clip`, in two instructions where that takes six."""
    value = jnp.where(value > high, high, value)
    return jnp.where(value < low, low, value)
