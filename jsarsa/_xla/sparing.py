"""Working out a costly function for just those rows of a batch that need it."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.extend.core import jaxprs_in_params

from jsarsa._xla.backend import by_platform, jit_is_off, varies_by_type
from jsarsa._xla.branches import in_any_run
from jsarsa._xla.hints import with_derivative_of

COSTLY = 2000
"""The numbers that a function must work out, for a branch around it to pay on a CPU."""
WORTH_A_WAIT = 10**8
"""The same for a whole batch on an accelerator, which waits for the host at the branch."""
SHARE = 16
"""One pass takes this fraction of the rows."""
_PASSES_OF_A_LOOP = 10


def _work(program: Any) -> int:
    total = 0
    for equation in program.eqns:
        inner = sum(map(_work, jaxprs_in_params(equation.params)))
        usual = _PASSES_OF_A_LOOP if equation.primitive.name == "while" else 1
        passes = equation.params.get("length", usual)
        total += inner * passes or sum(getattr(out.aval, "size", 0) for out in equation.outvars)
    return total


def _traced(function: Callable[..., Any], shared: Any, rows: Any) -> tuple[int, Any]:
    """Return the work for one row, and the shapes of its result."""
    row = jax.tree.map(lambda leaf: jax.ShapeDtypeStruct(leaf.shape[1:], leaf.dtype), rows)
    program, shapes = jax.make_jaxpr(function, return_shape=True)(shared, row)
    return _work(program.jaxpr), shapes


def _able_to_hold(old: Array, new: Any) -> Array:
    return old if old.dtype == new.dtype else old.astype(jnp.result_type(old, new))


def is_costly(function: Callable[..., Any], shared: Any, rows: Any) -> bool:
    """Return whether `function(shared, row)` is one for `only_where`."""
    if jit_is_off() or varies_by_type(jax.tree.leaves(rows)[0]):
        return False
    return _traced(function, shared, rows)[0] >= COSTLY


def only_where(
    needed: Array, function: Callable[..., Any], shared: Any, rows: Any, kept: Any
) -> Any:
    """Return `kept`, with `function(shared, row)` in place of each row that is `needed`."""
    size, (work, shapes) = len(needed), _traced(function, shared, rows)
    width, kept = -(-size // SHARE), jax.tree.map(_able_to_hold, kept, shapes)

    def everywhere(needed: Array, shared: Any, rows: Any, kept: Any) -> Any:
        def chosen(new: Array, old: Array) -> Array:
            return jax.vmap(jnp.where)(needed, new, old)

        return jax.tree.map(chosen, jax.vmap(partial(function, shared))(rows), kept)

    def in_passes(needed: Array, shared: Any, rows: Any, kept: Any) -> Any:
        def one_pass(carry: tuple[Array, Any]) -> tuple[Array, Any]:
            left, kept = carry
            (at,) = jnp.nonzero(left, size=width, fill_value=size)
            taken = jax.tree.map(lambda leaf: leaf.at[at].get(mode="clip"), rows)
            new = jax.vmap(partial(function, shared))(taken)
            written = jax.tree.map(lambda old, x: old.at[at].set(x, mode="drop"), kept, new)
            return left.at[at].set(False, mode="drop"), written

        return jax.lax.while_loop(lambda carry: in_any_run(carry[0]), one_pass, (needed, kept))[1]

    on_accelerator = in_passes if work * size >= WORTH_A_WAIT else everywhere
    sparing = with_derivative_of(everywhere, partial(by_platform, in_passes, on_accelerator))
    return sparing(needed, shared, rows, kept)
