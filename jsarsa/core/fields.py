"""Fields that check their values at construction."""

import dataclasses
import math
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import MISSING
from typing import Any

import numpy as np
from jax.core import Tracer

from jsarsa.core.checks import check_count, check_number, check_type
from jsarsa.core.module import Module


class Varying(Module):
    """A number that changes in time, and whose extremes can be checked."""

    @abstractmethod
    def extremes(self) -> tuple[Any, ...]:
        """Return the values between which it stays."""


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
    several: bool = False,
    also: tuple[type, ...] = (),
) -> Any:
    """Declare a numeric leaf, which may be a schedule, a list, or one of the classes in `also`."""

    def check(label: str, value: Any) -> Any:
        if isinstance(value, also):
            return value
        if schedule and isinstance(value, Varying):
            for extreme in value.extremes():
                check_number(label, extreme, low, high, open=open)
            return value
        if several and not isinstance(value, Tracer) and np.ndim(value) == 1 and len(value):
            return np.array([check_number(label, x, low, high, open=open) for x in value], "f")
        return check_number(label, value, low, high, open=open)

    return checked(default, check, number=True)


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


def function(default: Any = MISSING, **traits: bool) -> Any:
    """Declare a static field that holds a user's function."""

    def check(label: str, value: Any) -> Any:
        if not callable(value):
            raise TypeError(f"{label} must be a function, got {value!r}")
        return value

    return checked(default, check, static=True, **traits)


def part(kind: type, default: Any = MISSING, **traits: bool) -> Any:
    """Declare a field that holds another configured object."""
    return checked(
        default, lambda label, value: check_type(label, value, kind), part=True, **traits
    )
