"""Hints to XLA. They change how fast a program runs, and never what it computes.

A CPU's compiler copies a table unless it sees that all reads come before the write. jax 0.12.0 and
0.12.1 also make no `one_kernel` of a loop in which two independent operations each see 256 KiB.
`alone` and `in_turn` avoid both. On a GPU each kernel is a launch, so it gets as few barriers as
keep its tables in place.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jsarsa._xla.backend import KERNEL_BYTES, WHOLE_LOOPS, by_platform

try:
    from jax.experimental.xla_metadata import set_xla_metadata
except ImportError:  # It is experimental, and losing it costs speed only.
    set_xla_metadata = None  # type: ignore[assignment, misc, unused-ignore]


def fence[T](tree: T) -> T:
    """Make XLA compute `tree` once, and not again inside each kernel that uses it."""
    return jax.lax.optimization_barrier(tree)


def stored[T](tree: T) -> T:
    """A `fence` on a CPU. On an accelerator, one more kernel costs more than work done twice."""
    return by_platform(fence, _same, tree)


@jax.custom_jvp
def with_stored_derivative(array: Array) -> Array:
    """Return `array`. Only what flows back through it is `stored`."""
    return array


with_stored_derivative.defjvp(lambda primals, tangents: (primals[0], stored(tangents[0])))


def _same(tree: Any) -> Any:
    return tree


def alone(function: Callable[..., Array], *arrays: Array) -> Array:
    """Return `function(*arrays)`, as a call of its own if one of them is large.

    Older compilers then read a table just once, where a second, later read would make them copy it.
    Not for writes to a table that the step also reads: XLA would copy it.
    """
    large = max(array.nbytes for array in arrays) >= KERNEL_BYTES / 4  # Several can meet.
    if not large or set_xla_metadata is None:
        return function(*arrays)

    def apart(*arrays: Array) -> Array:
        with set_xla_metadata(inlineable="false"):
            return jax.jit(function)(*arrays)

    return by_platform(apart, function, *arrays)


def after(earlier: Array, value: Array) -> Array:
    """Return `value`, such that whatever uses it waits until `earlier` has been computed."""
    bits = jax.lax.bitcast_convert_type(stored(earlier).ravel()[0].astype(jnp.float32), jnp.uint32)
    return value + (bits >> 16 >> 16).astype(value.dtype)  # Always zero, which XLA does not see.


def zeros_for(index: Array, size: int) -> Array:
    """Return float32 zeros to scatter into. A CPU would write constant ones one at a time."""

    def unforeseen(index: Array) -> Array:
        return jax.lax.bitcast_convert_type(after(index, jnp.zeros(size, jnp.int32)), jnp.float32)

    return by_platform(unforeseen, lambda _: jnp.zeros(size, jnp.float32), index)


def in_turn(table: Array | None, value: Array) -> Array:
    """Return `value`, such that a write that uses it follows the write that made `table`."""
    return after(table, value) if WHOLE_LOOPS and table is not None else value


def unless_batched(single: Callable[..., Array], plain: Callable[..., Array]) -> Any:
    """Return `single`, for which `plain` stands in under `vmap` and in derivatives."""
    either: Any = jax.custom_batching.custom_vmap(single)

    @either.def_vmap
    def batched(size: int, is_batched: list[bool], *arguments: Array) -> tuple[Array, bool]:
        return jax.vmap(plain, [0 if one else None for one in is_batched])(*arguments), True

    return with_derivative_of(plain, either)


def with_derivative_of(plain: Callable[..., Any], fast: Callable[..., Any]) -> Any:
    """Return `fast`, which may lack a reverse mode, as `custom_vmap` and `while_loop` do."""
    function: Any = jax.custom_jvp(lambda *arguments: fast(*arguments))
    function.defjvp(lambda primals, tangents: jax.jvp(plain, primals, tangents))
    return function
