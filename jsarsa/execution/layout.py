"""How runs are laid out over lanes, threads and devices. No result depends on it."""

import os
from typing import Any, NamedTuple

import jax

from jsarsa._xla.backend import jit_is_off
from jsarsa._xla.lanes import GROUP_BYTES, cpu_lanes
from jsarsa.core.module import PyTree
from jsarsa.execution.placement import named_devices


class Layout(NamedTuple):
    """One call advances a group of `[blocks, lanes]` runs; `threads` calls run at once."""

    groups: int
    blocks: int
    lanes: int
    threads: int
    mesh: Any

    @property
    def lookahead(self) -> int:
        return 256 if self.lanes == 1 else 32


def _parts(whole: int, size: int) -> int:
    return -(-whole // size)


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def bytes_of(tree: PyTree) -> int:
    return sum(leaf.size * leaf.dtype.itemsize for leaf in jax.tree.leaves(tree))


def choose_layout(runs: int, loop: Any, run: Any) -> Layout:
    """An accelerator gets one wide block. A CPU gets blocks that suit it, on every core."""
    if jit_is_off():  # One run at a time, so that users' code sees real numbers.
        return Layout(runs, 1, 1, 1, None)
    devices = (named_devices() or jax.local_devices())[:runs]
    on_cpu = devices[0].platform == "cpu"
    workers = min(runs, cores()) if on_cpu and len(devices) == 1 else len(devices)
    share = _parts(runs, workers)
    sizes = list(map(bytes_of, jax.tree.leaves(run.loop)))
    lanes = cpu_lanes(share, sizes, loop.num_envs, sparse=loop.agent.sparse) if on_cpu else share
    blocks = _parts(share, lanes)
    if len(devices) > 1:
        return Layout(1, blocks * workers, lanes, 1, jax.sharding.Mesh(devices, ("runs",)))
    # Logs count too: a call copies all that its blocks hold, unless there is just one.
    blocks = _parts(blocks, _parts(blocks, max(1, GROUP_BYTES // (lanes * bytes_of(run)))))
    return Layout(_parts(runs, blocks * lanes), blocks, lanes, workers, None)
