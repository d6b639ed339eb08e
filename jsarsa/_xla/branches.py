"""Branches that update their arrays in place, stay branches under `vmap`, and have derivatives.

On a CPU `cond` copies what it might change, so a branch is a loop that runs once or not at all.
Such a loop has no reverse mode and makes a GPU wait, so derivatives and accelerators take `cond`.
"""

from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.extend.core import ClosedJaxpr, jaxpr_as_fun

from jsarsa._xla.backend import by_platform, jit_is_off
from jsarsa._xla.hints import after, fence, with_derivative_of
from jsarsa._xla.looping import if_due, inner_scan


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


def repeat_if[T](
    condition: Array, indices: range, change: Callable[[Any, T], T], state: T, *, rewrites: bool
) -> T:
    """Apply `change(index, state)` for each index, if `condition` holds in any run.

    `rewrites` tells that it makes whole new arrays, and does not just write to parts of them.
    """
    due, start, stop = in_any_run(condition), jnp.int32(indices.start), jnp.int32(indices.stop)
    if jit_is_off():  # Users' code is then to see real numbers, so nothing is traced.
        return jax.lax.fori_loop(start, jnp.where(due, stop, start), change, state)
    # What `change` closes over becomes an argument, as a custom derivative needs.
    traced, structure = jax.make_jaxpr(change)(start, state), jax.tree.structure(state)

    def body(closure: list[Any]) -> Callable[[Any, list[Any]], list[Any]]:
        function = jaxpr_as_fun(ClosedJaxpr(traced.jaxpr, closure))
        return lambda index, leaves: list(function(index, *leaves))

    def as_loop(due: Array, closure: list[Any], leaves: list[Any]) -> list[Any]:
        if len(indices) != 1:
            last = jnp.where(due, jnp.int32(indices.stop), jnp.int32(indices.start))
            return jax.lax.fori_loop(jnp.int32(indices.start), last, body(closure), leaves)
        once = lambda carry: (jnp.bool(False), body(closure)(jnp.int32(indices.start), carry[1]))  # noqa: E731
        return jax.lax.while_loop(lambda carry: carry[0], once, (due, leaves))[1]

    def as_cond(due: Array, closure: list[Any], leaves: list[Any]) -> list[Any]:
        def every(leaves: list[Any]) -> list[Any]:
            if len(indices) == 1:
                return body(closure)(jnp.int32(indices.start), leaves)
            numbers = jnp.arange(indices.start, indices.stop, dtype=jnp.int32)
            return inner_scan(lambda x, index: (body(closure)(index, x), None), leaves, numbers)[0]

        return if_due(due, partial(_over_the_old, every) if rewrites else every, leaves)

    in_place = with_derivative_of(as_cond, partial(by_platform, as_loop, as_cond))
    return jax.tree.unflatten(structure, in_place(due, list(traced.consts), jax.tree.leaves(state)))


def _over_the_old(change: Callable[[list[Any]], list[Any]], old: list[Any]) -> list[Any]:
    """Write the results where the arguments were, or else a GPU's idle side would copy them."""
    new = fence(change(old))
    zero = reduce(lambda zero, leaf: after(leaf, zero), filter(_has_numbers, new), jnp.int32(0))
    done = fence(zero) == 0
    return [jnp.where(done, *pair) for pair in zip(new, old, strict=True)]


def _has_numbers(leaf: Any) -> bool:
    return leaf.size > 0 and not jax.dtypes.issubdtype(leaf.dtype, jax.dtypes.prng_key)


def skipped_unless[T](condition: Array, change: Callable[[T], T], state: T, *, cheap: bool) -> T:
    """Return `change(state)`, which must equal `state` unless `condition` holds somewhere.

    On an accelerator, a `cheap` change costs less than the branch around it.
    """

    def branch(state: T) -> T:
        return repeat_if(condition, range(1), lambda _, state: change(state), state, rewrites=True)

    return by_platform(branch, change, state) if cheap else branch(state)
