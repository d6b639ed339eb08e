"""Loops in the shape that suits each platform.

A GPU runs a step's kernels as one graph, branches included. It waits for the host in each pass
of a loop whose length is traced, and at each branch that holds a loop.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jsarsa._xla.backend import by_platform, compiling_for
from jsarsa._xla.hints import fence

BLOCK = 32
"""The steps that an accelerator takes between two looks at their number."""
WRITTEN_OUT = 16
"""The most heavy passes of a loop inside a step that an accelerator gets as straight code.

Each adds about a second of compiling, and a longer fit dwarfs the wait that it causes.
"""
_TAIL = 8


def steps_at_once(sparse: bool) -> int:
    """A sparse step is so few kernels that a loop's own counting would show beside them."""
    return 4 if sparse else 1


def if_due[T](due: Array, change: Callable[[T], T], state: T) -> T:
    """A `cond` that a GPU takes in place: the idle side comes first, and both get one shape."""
    return jax.lax.cond(~due, lambda same: same, lambda state: change(fence(state)), state)


def scan(
    body: Callable[..., Any],
    state: Any,
    rows: Any,
    *,
    unroll: int,
    apart: bool = True,
    reverse: bool = False,
) -> Any:
    """`jax.lax.scan`, of which an accelerator gets `unroll` passes at a time.

    Passes that write to a table must be kept `apart`, or its reads would move past the write.
    """
    if compiling_for.value is None:
        body = jax.jit(body, inline=True)  # Both branches then share one trace.

    def fenced(state: Any, row: Any) -> Any:
        return fence(body(state, row))

    rolled: Any = partial(jax.lax.scan, body, reverse=reverse)
    unrolled: Any = partial(jax.lax.scan, fenced if apart else body, reverse=reverse, unroll=unroll)
    return rolled(state, rows) if unroll == 1 else by_platform(rolled, unrolled, state, rows)


def inner_scan(
    body: Callable[..., Any], state: Any, rows: Any, *, heavy: bool = True, reverse: bool = False
) -> Any:
    """`scan`, for use inside a step. Passes that are not `heavy` can share one kernel."""
    length = len(jax.tree.leaves(rows)[0])
    short = 0 < length <= (WRITTEN_OUT if heavy else 16 * WRITTEN_OUT)
    return scan(body, state, rows, unroll=length if short else 1, apart=heavy, reverse=reverse)


def in_stretches[T](
    count: Array,
    begin: Callable[[T, int], tuple[Any, Any]],
    step: Callable[[Any, Array, Any], Any],
    end: Callable[[Any, Array], T],
    state: T,
    *,
    longest: int,
    unroll: int,
    waits: bool,
) -> T:
    """Take a traced number of steps, in stretches whose lengths depend on the platform.

    `begin(state, most)` returns what a stretch shares and what it carries. `step(shared, index,
    carried)` moves the latter on, and `end(carried, steps)` makes a state of it again. A step
    that `waits` for the host anyway gains nothing from an accelerator's blocks.
    """

    def stretches(most: int, least: int, loop: Any, carry: tuple[T, Array]) -> tuple[T, Array]:
        def stretch(carry: tuple[T, Array]) -> tuple[T, Array]:
            shared, carried = begin(carry[0], most)
            size = jnp.minimum(carry[1], most) if least < most else jnp.int32(most)
            return end(loop(size, partial(step, shared), carried), size), carry[1] - size

        return jax.lax.while_loop(lambda carry: carry[1] >= least, stretch, carry)

    def traced(size: Array, step: Any, carried: Any) -> Any:
        if longest == 1:
            return step(jnp.int32(0), carried)
        return jax.lax.fori_loop(jnp.int32(0), size, step, carried)

    def whole(size: Array, step: Any, carried: Any) -> Any:
        def one(index: Array, carried: Any) -> Any:
            return fence(step(index, carried))

        return jax.lax.fori_loop(np.int32(0), np.int32(BLOCK), one, carried, unroll=unroll)

    def guarded(size: Array, step: Any, carried: Any) -> Any:
        def one(index: Array, carried: Any) -> Any:
            with jax.named_scope("guard"):
                return if_due(index < size, partial(step, index), carried)

        return jax.lax.fori_loop(np.int32(0), np.int32(_TAIL), one, carried)

    def blocks_and_tail(carry: tuple[T, Array]) -> tuple[T, Array]:
        with jax.named_scope("blocks"):
            carry = stretches(BLOCK, BLOCK, whole, carry)
        with jax.named_scope("tail"):
            return stretches(_TAIL, 1, guarded, carry)

    plain, carry = partial(stretches, longest, 1, traced), (state, count)
    return (plain(carry) if waits else by_platform(plain, blocks_and_tail, carry))[0]
