"""Having a CPU run a whole loop as one kernel, which makes a tabular step 30 times as fast.

XLA does so by itself from jax 0.12, but 0.12.2 stops at 64 operations on more than 16 numbers
each. Tiles with traces need about that many.
"""

from collections.abc import Callable
from typing import Any

import jax
from jax.extend.core import jaxprs_in_params

from jsarsa._xla.backend import compiling_for, jit_is_off

try:
    from jax.experimental.xla_metadata import xla_metadata_call
except ImportError:  # It is experimental, and losing it costs speed only.
    xla_metadata_call = None  # type: ignore[assignment, misc, unused-ignore]

ON_REQUEST = xla_metadata_call is not None and jax.__version_info__ >= (0, 12, 2)
"""An older compiler can fail on a loop that it cannot take, where this one ignores the request."""
MOST_OPERATIONS = 6000
"""A kernel's time to compile grows faster than its length."""


def in_one_kernel[T](wanted: bool, loop: Callable[..., T], *arguments: Any) -> T:
    """Return `loop(*arguments)`. One that calls a library or the host stays as it is."""
    if not (wanted and ON_REQUEST) or jit_is_off() or compiling_for.value != "cpu":
        return loop(*arguments)
    loop = jax.jit(loop, inline=True)  # It is then traced just once.
    program = loop.trace(*arguments).jaxpr.jaxpr
    # JAX cannot lower the call around a mutable array, which shows as an effect.
    if program.effects or _operations(program) > MOST_OPERATIONS:
        return loop(*arguments)
    return xla_metadata_call(loop, inlineable="false", xla_cpu_small_call="true")(*arguments)


def _operations(program: Any) -> int:
    return sum(1 + sum(map(_operations, jaxprs_in_params(one.params))) for one in program.eqns)
