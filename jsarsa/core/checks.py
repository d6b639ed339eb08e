"""Argument checks. An error names the argument, its value and what is allowed."""

import math
import numbers
from collections.abc import Mapping
from typing import Any

import chex
import jax
import jax.numpy as jnp
import numpy as np

from jsarsa.core.arrays import is_key, named

LARGEST_FLOAT = float(np.finfo(np.float32).max)
_SCHEDULE_ADVICE = (
    "; where it may vary, use jsarsa.LinearSchedule or ExponentialSchedule. An Optax schedule "
    "counts an optimizer's updates, so only a Network's step size can follow one"
)


def check_number(
    label: str, value: Any, low: float = -math.inf, high: float = math.inf, *, open: bool = False
) -> Any:
    """Return `value` as a Python float, so that `1`, `1.0` and `float32(1)` share a compile."""
    if isinstance(value, jax.core.Tracer):
        return value
    scalar = _python_scalar(value)
    real = isinstance(scalar, numbers.Real) and not isinstance(scalar, bool)
    finite = real and abs(scalar) <= LARGEST_FLOAT
    if finite and low <= scalar <= high and not (open and scalar == low):
        return float(scalar)
    if real and not finite and high == math.inf:
        allowed = "a finite number that float32 can hold"
    elif high < math.inf:
        allowed = f"a number in {'(' if open else '['}{low:g}, {high:g}]"
    elif low > -math.inf:
        allowed = f"a number {'above' if open else 'of at least'} {low:g}"
    else:
        allowed = "a finite number"
    advice = _SCHEDULE_ADVICE if callable(value) and not isinstance(value, type) else ""
    raise ValueError(f"{label} must be {allowed}, got {value!r}{advice}")


def check_count(label: str, value: Any, low: int = 1, high: float = math.inf) -> int:
    """Return `value` as an int. A whole float such as 1e6 is accepted."""
    scalar = _python_scalar(value)
    whole = isinstance(scalar, int | float) and not isinstance(scalar, bool) and scalar % 1 == 0
    if whole and low <= scalar <= high:
        return int(scalar)
    allowed = f"of at least {low}" if high == math.inf else f"from {low} to {high:,}"
    raise ValueError(f"{label} must be a whole number {allowed}, got {value!r}")


def check_probabilities(label: str, value: Any) -> Any:
    if isinstance(value, jax.core.Tracer):
        return value
    table = np.asarray(value, float)
    if table.ndim not in (1, 2):
        raise ValueError(f"{label} must be [actions] or [states, actions], got {table.shape}")
    rows = np.atleast_2d(table)
    if (bad := np.flatnonzero(~(rows.min(1) >= 0) | ~np.isclose(rows.sum(1), 1))).size:
        raise ValueError(f"{label} must be ≥ 0 and sum to 1; row {bad[0]} is {rows[bad[0]]}")
    return table.astype(np.float32)


def narrowed(label: str, value: Any) -> Any:
    """Return numbers in at most 32 bits, as programs hold them, unless that would change them."""
    if is_key(value):
        return value
    array = np.asarray(value)
    if array.dtype.kind in "OSU" and type(value) is not int:
        raise TypeError(
            f"{label} is {value!r}, which is not a number or an array; declare the field with "
            "jsarsa.static()"
        )
    if array.itemsize < 8 or array.dtype.kind not in "fiuO":
        return array
    if array.dtype.kind == "f":
        dtype: Any = np.float32
        lost = np.isfinite(array) & (abs(array) > LARGEST_FLOAT)
    else:
        dtype = np.uint32 if array.dtype.kind == "u" and type(value) is not int else np.int32
        lost = (array < np.iinfo(dtype).min) | (array > np.iinfo(dtype).max)
    if np.any(lost):
        advice = "" if dtype is np.float32 else "; write it as a float"
        raise ValueError(
            f"{label} holds {array[lost].flat[0]}, which {dtype.__name__} cannot{advice}"
        )
    return array.astype(dtype)


def check_shape(label: str, array: Any, shape: tuple[Any, ...], advice: str = "") -> Any:
    try:
        chex.assert_shape(array, shape)
    except AssertionError:
        raise ValueError(f"{label} has shape {array.shape}, not {shape}{advice}") from None
    return array


def named_numbers(label: str, numbers: Any) -> dict[str, jax.Array]:
    """Return a dict of arrays, with those of nested dicts under dotted names."""
    if not isinstance(numbers, Mapping):
        raise TypeError(f"{label} must be a dict of numbers by name, got {numbers!r}")
    found = named(dict(numbers))
    for name, value in found.items():
        if not isinstance(value, jax.Array) and np.asarray(value).dtype.kind not in "biuf":
            raise TypeError(f"{label}[{name!r}] must be a number or an array, got {value!r}")
    return {name: jnp.asarray(value) for name, value in found.items()}


def check_type(label: str, value: Any, kind: Any) -> Any:
    if isinstance(value, kind):
        return value
    if isinstance(value, type) and issubclass(value, kind):
        raise TypeError(f"{label} must be an instance: write {value.__name__}()")
    raise TypeError(f"{label} must be a jsarsa {kind.__name__}, got {value!r}")


def check_key(key: Any) -> jax.Array:
    if getattr(key, "shape", None) != (() if is_key(key) else (2,)):
        raise TypeError(f"key must be one JAX key, such as jax.random.key(0), got {key!r}")
    return key


def _python_scalar(value: Any) -> Any:
    is_array = isinstance(value, np.generic | np.ndarray | jax.Array)
    return value.item() if is_array and value.ndim == 0 else value
