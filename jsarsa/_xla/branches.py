"""Branches that update their arrays in place, stay branches under `vmap`, and have derivatives.

`cond` copies what it might change, so a branch is a loop that runs once or not at all. Such a
loop has no reverse mode, so derivatives take `cond` after all.
"""

from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jax import Array
from jax.extend.core import ClosedJaxpr, jaxpr_as_fun

from jsarsa._xla.backend import jit_is_off, on_cpu

T = TypeVar("T")


@jax.custom_batching.custom_vmap
def in_any_run(condition: Array) -> Array:
    """Return whether `condition` holds anywhere, across enclosing `vmap`s too.

    A loop on this predicate stays a loop on one scalar under `vmap`, where an ordinary one
    would select over its whole state. Its body must leave the other runs as they are.
    """
    return condition.any()


@in_any_run.def_vmap
def _in_any_run_batched(size: int, batched: list[bool], condition: Array) -> tuple[Array, bool]:
    return in_any_run(condition), False


def repeat_if(condition: Array, indices: range, change: Callable[[Any, T], T], state: T) -> T:
    """Apply `change(index, state)` for each index, if `condition` holds in any run."""
    due, start, stop = in_any_run(condition), jnp.int32(indices.start), jnp.int32(indices.stop)
    if jit_is_off():  # Users' code is then to see real numbers, so nothing is traced.
        return jax.lax.fori_loop(start, jnp.where(due, stop, start), change, state)
    # What `change` closes over becomes an argument, as a custom derivative needs.
    traced, structure = jax.make_jaxpr(change)(start, state), jax.tree.structure(state)

    def body(closure: list[Any]) -> Callable[[Any, list[Any]], list[Any]]:
        function = jaxpr_as_fun(ClosedJaxpr(traced.jaxpr, closure))
        return lambda index, leaves: list(function(index, *leaves))

    @jax.custom_jvp
    def in_place(due: Array, closure: list[Any], leaves: list[Any]) -> list[Any]:
        if len(indices) != 1:
            last = jnp.where(due, jnp.int32(indices.stop), jnp.int32(indices.start))
            return jax.lax.fori_loop(jnp.int32(indices.start), last, body(closure), leaves)
        once = lambda carry: (jnp.bool(False), body(closure)(jnp.int32(indices.start), carry[1]))  # noqa: E731
        return jax.lax.while_loop(lambda carry: carry[0], once, (due, leaves))[1]

    def plainly(due: Array, closure: list[Any], leaves: list[Any]) -> list[Any]:
        def every(leaves: list[Any]) -> list[Any]:
            numbers = jnp.arange(indices.start, indices.stop, dtype=jnp.int32)
            return jax.lax.scan(lambda x, index: (body(closure)(index, x), None), leaves, numbers)[
                0
            ]

        return jax.lax.cond(due, every, list, leaves)

    in_place.defjvp(lambda primals, tangents: jax.jvp(plainly, primals, tangents))
    return jax.tree.unflatten(structure, in_place(due, list(traced.consts), jax.tree.leaves(state)))


def skipped_unless(condition: Array, change: Callable[[T], T], state: T) -> T:
    """Return `change(state)`, which must equal `state` unless `condition` holds somewhere."""
    if not on_cpu():  # An accelerator would have to report back to decide on a branch.
        return change(state)
    return repeat_if(condition, range(1), lambda _, state: change(state), state)
