"""Sine and cosine that a CPU can vectorize. XLA works its own out one number at a time."""

import math
from typing import Any

import jax.numpy as jnp
from jax import Array

from jsarsa._xla.hints import stored

_SHORT_PI = 3.140625
"""So few bits that its multiples are exact."""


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
