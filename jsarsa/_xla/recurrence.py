"""A recurrent layer's scan, with one matrix product for the gradient of its weights.

Left to itself, JAX adds an outer product to that gradient in every step, and so reads and writes
the whole matrix each time.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array


def scan_with_products(
    enter: Callable[[Any, Any], Any],
    matrix: Array | None,
    step: Callable[[Any, Any, Any], tuple[Any, Any]],
    first: Any,
    rows: Any,
) -> tuple[Any, Any]:
    """Scan `h = enter(h, row)`, then `h, y = step(h, h @ matrix, row)`.

    Returns each y, and each h as it entered. With a `matrix`, neither function may close over
    anything that is differentiated.
    """

    def scanned(matrix: Any, first: Any, rows: Any, nudges: Any) -> tuple[Any, Any]:
        def body(hidden: Any, given: Any) -> tuple[Any, Any]:
            hidden = enter(hidden, given[0])
            product = None if matrix is None else hidden @ matrix
            later, y = step(hidden, product if nudges is None else product + given[1], given[0])
            return later, (y, hidden)

        return jax.lax.scan(body, first, (rows, nudges))[1]

    def forward(matrix: Array, first: Array, rows: Any) -> tuple[Any, Any]:
        nudges = jnp.zeros(
            (len(jax.tree.leaves(rows)[0]), len(first), matrix.shape[1]), first.dtype
        )
        found, pull_back = jax.vjp(lambda *given: scanned(matrix, *given), first, rows, nudges)
        return found, (pull_back, found[1])

    def backward(kept: Any, cotangents: Any) -> tuple[Any, ...]:
        *others, of_products = kept[0](cotangents)
        return jnp.einsum("tbi,tbo->io", kept[1], of_products), *others

    if matrix is None:
        return scanned(None, first, rows, None)
    whole: Any = jax.custom_vjp(lambda matrix, first, rows: scanned(matrix, first, rows, None))
    whole.defvjp(forward, backward)
    return whole(matrix, first, rows)
