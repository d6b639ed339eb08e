"""How runs are laid out over lanes, threads and devices."""

import os
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np

from jsarsa._xla.backend import jit_is_off
from jsarsa._xla.lanes import GROUP_BYTES, cpu_lanes
from jsarsa.core.module import PyTree
from jsarsa.values.linear_state import linear_parts

RUNS, ENVS = "runs", "envs"
"""The axes of a mesh: one for runs, and one for the shares of a run's environments."""


class Layout(NamedTuple):
    """One call advances a group of `[blocks, lanes]` runs; `threads` calls run at once.

    Groups that are not `resident` wait in the host's memory for their turn on the device.
    """

    groups: int
    blocks: int
    lanes: int
    threads: int = 1
    mesh: Any = None
    resident: bool = True


def _parts(whole: int, size: int) -> int:
    return -(-whole // size)


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def bytes_of(tree: PyTree) -> int:
    return sum(leaf.size * leaf.dtype.itemsize for leaf in jax.tree.leaves(tree))


def choose_layout(runs: int, loop: Any, run: Any, placement: Any) -> Layout:
    """An accelerator gets one wide block. A CPU gets blocks that suit it, on every core."""
    if jit_is_off():  # One run at a time, so that users' code sees real numbers.
        return Layout(runs, 1, 1)
    devices, on_cpu = (
        np.reshape(placement.devices, (-1, placement.shares)),
        placement.platform == "cpu",
    )
    mesh = jax.sharding.Mesh(devices, (RUNS, ENVS)) if devices.size > 1 else None
    workers = min(runs, cores()) if on_cpu and mesh is None else len(devices)
    share = _parts(runs, workers)
    sizes = list(map(bytes_of, jax.tree.leaves(run.loop)))
    kind = {"sparse": loop.agent.sparse, "linear": bool(linear_parts(run.loop.agent))}
    kind["even"] = not hasattr(run.log, "finished")
    lanes = cpu_lanes(share, sizes, loop.num_envs, **kind) if on_cpu else share
    blocks = _parts(share, lanes)
    if mesh is not None:
        return Layout(1, blocks * workers, lanes, mesh=mesh)
    # Logs count too: a call copies all that its blocks hold, unless there is just one.
    blocks = _parts(blocks, _parts(blocks, max(1, GROUP_BYTES // (lanes * bytes_of(run)))))
    return Layout(_parts(runs, blocks * lanes), blocks, lanes, workers)


def fitted(whole: Layout, run_bytes: int, free: int, needed: Callable[[Layout], int]) -> Layout:
    """Halve an accelerator's one wide block until a call fits in its `free` bytes.

    `needed(layout)` gives the bytes of one call, its own runs included.
    """
    layout = whole._replace(resident=2 * whole.lanes * run_bytes <= free)
    while True:
        held = layout.lanes * run_bytes
        size = held if held > free else needed(layout)
        waiting = (layout.groups - 1) * held if layout.resident else 0
        if size + waiting <= free:
            return layout._replace(resident=layout.resident or layout.groups == 1)
        if layout.lanes == 1 and not waiting:
            raise ValueError(
                f"one run needs {size / 2**30:,.2f} GiB of the device's memory, and "
                f"{free / 2**30:,.2f} GiB is free; use fewer environments or a smaller model, "
                'or give device="cpu"'
            )
        # Each look costs a compile, so go at once as far as a call's size says.
        halvings = max(1, (size // free).bit_length())
        lanes = _parts(layout.lanes, 2**halvings)
        resident = layout.resident and layout.lanes > 1
        layout = layout._replace(groups=_parts(whole.lanes, lanes), lanes=lanes, resident=resident)
