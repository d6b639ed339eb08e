"""Compiling users' code, whose globals can change between calls."""

from collections.abc import Callable
from typing import Any

import jax

from jsarsa._xla.digests import trace_digest
from jsarsa.core.settings import has_foreign_code


def jit_as_it_is_now(function: Callable[..., Any]) -> Callable[..., Any]:
    """Like `jax.jit`, but notice a change to what users' code in the first argument computes."""
    keyed = jax.jit(lambda code, *arguments: function(*arguments), static_argnums=0)

    def call(*arguments: Any) -> Any:
        code = trace_digest(function, *arguments) if has_foreign_code(arguments[0]) else ""
        return keyed(code, *arguments)

    return call
