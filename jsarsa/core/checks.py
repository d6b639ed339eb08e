"""Argument checks, and the fields that apply them at construction."""

import dataclasses
import difflib
import math
import numbers
from collections.abc import Callable, Iterable
from dataclasses import MISSING
from typing import Any

import jax
import numpy as np

from jsarsa.core.module import Module


class Varying(Module):
    """A number that changes in time, and whose extremes can be checked."""

    def extremes(self) -> tuple[Any, ...]:
        raise NotImplementedError


def check_number(
    label: str, value: Any, low: float = -math.inf, high: float = math.inf, *, open: bool = False
) -> Any:
    """Return `value` as a Python float, so that `1`, `1.0` and `float32(1)` share a compile."""
    if isinstance(value, jax.core.Tracer):
        return value
    scalar = _python_scalar(value)
    real = isinstance(scalar, numbers.Real) and not isinstance(scalar, bool)
    if real and math.isfinite(scalar) and low <= scalar <= high and not (open and scalar == low):
        return float(scalar)
    if high < math.inf:
        allowed = f"a number in {'(' if open else '['}{low:g}, {high:g}]"
    elif low > -math.inf:
        allowed = f"a number {'above' if open else 'of at least'} {low:g}"
    else:
        allowed = "a finite number"
    raise ValueError(f"{label} must be {allowed}, got {value!r}")


def check_count(label: str, value: Any, low: int = 1, high: float = math.inf) -> int:
    """Return `value` as an int. A whole float such as 1e6 is accepted."""
    scalar = _python_scalar(value)
    whole = type(scalar) is int or (type(scalar) is float and scalar.is_integer())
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


def check_type(label: str, value: Any, kind: Any) -> Any:
    if isinstance(value, kind):
        return value
    if isinstance(value, type) and issubclass(value, kind):
        raise TypeError(f"{label} must be an instance: write {value.__name__}()")
    raise TypeError(f"{label} must be a jsarsa {kind.__name__}, got {value!r}")


def check_key(key: Any) -> jax.Array:
    typed = isinstance(key, jax.Array) and jax.dtypes.issubdtype(key.dtype, jax.dtypes.prng_key)
    if getattr(key, "shape", None) != (() if typed else (2,)):
        raise TypeError(f"key must be one JAX key, such as jax.random.key(0), got {key!r}")
    return key


def suggestion(name: str, known: Iterable[str]) -> str:
    """Return the end of a message about an unknown name."""
    by_lower_case = {option.lower(): option for option in known}
    if nearest := difflib.get_close_matches(name.lower(), by_lower_case, n=1):
        return f"did you mean {by_lower_case[nearest[0]]!r}?"
    return f"choose from {', '.join(by_lower_case.values()) or 'nothing'}"


def _python_scalar(value: Any) -> Any:
    is_array = isinstance(value, np.generic | np.ndarray | jax.Array)
    return value.item() if is_array and value.ndim == 0 else value


def checked(default: Any, check: Callable[[str, Any], Any], **traits: bool) -> Any:
    """Declare a field that passes through `check(label, value)`; a default of None is allowed."""

    def optional(label: str, value: Any) -> Any:
        return None if value is None else check(label, value)

    metadata = {"check": optional if default is None else check, **traits}
    return dataclasses.field(default=default, metadata=metadata)


def number(
    default: Any = MISSING,
    low: float = -math.inf,
    high: float = math.inf,
    *,
    open: bool = False,
    schedule: bool = False,
    also: tuple[type, ...] = (),
) -> Any:
    """Declare a numeric leaf, which may be a schedule or one of the classes in `also`."""

    def check(label: str, value: Any) -> Any:
        if isinstance(value, also):
            return value
        if schedule and isinstance(value, Varying):
            for extreme in value.extremes():
                check_number(label, extreme, low, high, open=open)
            return value
        return check_number(label, value, low, high, open=open)

    return checked(default, check)


def count(default: Any = MISSING, low: int = 1, high: float = math.inf) -> Any:
    """Declare a static size."""
    return checked(default, lambda label, value: check_count(label, value, low, high), static=True)


def counts(default: Any = MISSING) -> Any:
    """Declare a static tuple of sizes."""

    def check(label: str, value: Any) -> tuple[int, ...]:
        return tuple(check_count(label, size) for size in np.atleast_1d(value).tolist())

    return checked(default, check, static=True)


def choice(default: Any, *others: Any) -> Any:
    """Declare a static field that takes one of a few values; names match in any letter case."""

    def check(label: str, value: Any) -> Any:
        wanted = value.lower() if isinstance(value, str) else value
        for option in (default, *others):
            if option == wanted:
                return option
        raise ValueError(f"{label} must be one of {(default, *others)}, got {value!r}")

    return checked(default, check, static=True)


def flag(default: bool) -> Any:
    return choice(default, not default)


def part(kind: type, default: Any = MISSING) -> Any:
    """Declare a field that holds another configured object."""
    return checked(default, lambda label, value: check_type(label, value, kind), part=True)
