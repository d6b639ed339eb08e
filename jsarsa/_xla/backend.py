"""Which compiler and device a program is being made for."""

from collections.abc import Callable
from typing import Any

import jax

WHOLE_LOOPS = jax.__version_info__ >= (0, 12)
"""Whether the CPU compiler can turn a whole loop into one kernel."""
KERNEL_BYTES = 2**18
"""Arrays of this size can keep it from doing so; see `hints`."""

compiling_for: Any = jax.make_user_context(None)
"""Inside `with compiling_for(platform)`, only that platform's branches are traced."""


def chosen_device() -> Any:
    """Return the device of an enclosing `jax.default_device`, or None."""
    chosen = jax.default_device.value
    return jax.local_devices(backend=chosen)[0] if isinstance(chosen, str) else chosen


def jit_is_off() -> bool:
    return jax.config.jax_disable_jit  # type: ignore[attr-defined]


def platform_of(device: Any) -> str:
    """Return whose branches `device` is to run: its own, unless `compiling_for` says otherwise."""
    return compiling_for.value or device.platform


def by_platform[T](cpu: Callable[..., T], accelerator: Callable[..., T], *arguments: Any) -> T:
    """Call the version for the platform that the program is compiled for. Both must agree.

    Outside `compiling_for` that is not known yet, so both are traced and lowering keeps one.
    """
    if (platform := compiling_for.value) is None:
        if isinstance(jax.lax.iota("int32", 1), jax.core.Tracer) and not jit_is_off():
            return jax.lax.platform_dependent(*arguments, cpu=cpu, default=accelerator)
        platform = (chosen_device() or jax.local_devices()[0]).platform  # It runs at once.
    return (cpu if platform == "cpu" else accelerator)(*arguments)


def free_bytes(device: Any) -> int | None:
    """Return the room on an accelerator, less a tenth for fragments; None if it does not tell."""
    stats = device.memory_stats() or {}
    if "bytes_limit" not in stats:
        return None
    return 9 * (stats["bytes_limit"] - stats["bytes_in_use"]) // 10


def local_cpu() -> Any:
    """Return the host's own device, or None if `JAX_PLATFORMS` leaves it out."""
    try:
        return jax.local_devices(backend="cpu")[0]
    except RuntimeError:
        return None


def varies_by_type(array: jax.Array) -> bool:
    """Return whether an enclosing `shard_map` tracks the axes along which `array` varies."""
    return bool(jax.typeof(array).manual_axis_type.varying)
