"""Which compiler and device a program is being made for."""

from typing import Any

import jax

WHOLE_LOOPS = jax.__version_info__ >= (0, 12)
"""Whether the CPU compiler can turn a whole loop into one kernel."""
KERNEL_BYTES = 2**18
"""It declines where two independent operations each see so many bytes."""


def chosen_device() -> Any:
    """Return the device of an enclosing `jax.default_device`, or None."""
    chosen = jax.default_device.value
    return jax.local_devices(backend=chosen)[0] if isinstance(chosen, str) else chosen


def jit_is_off() -> bool:
    return jax.config.jax_disable_jit  # type: ignore[attr-defined]


def on_cpu() -> bool:
    return (chosen_device() or jax.local_devices()[0]).platform == "cpu"


def varies_by_type(array: jax.Array) -> bool:
    """Return whether an enclosing `shard_map` tracks the axes along which `array` varies."""
    return bool(jax.typeof(array).manual_axis_type.varying)
