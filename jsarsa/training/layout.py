"""How runs are laid out over lanes, threads and devices. No result depends on it."""

import os
from typing import Any, NamedTuple

import jax

CPU_LANES = int(os.environ.get("LANES", 32))
CPU_BLOCK_BYTES = 2**19
CPU_GROUP_BYTES = 2**22


class Layout(NamedTuple):
    """One call advances a group of `[blocks, lanes]` runs; `threads` calls run at once."""

    groups: int
    blocks: int
    lanes: int
    threads: int
    mesh: Any

    @property
    def lookahead(self) -> int:
        return 256 if self.lanes == 1 else 64


def _parts(whole: int, size: int) -> int:
    return -(-whole // size)


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def choose_layout(runs: int, run_bytes: int) -> Layout:
    """An accelerator gets one wide block. A CPU gets blocks that fit its cache, on every core."""
    devices = jax.local_devices()[:runs]
    on_cpu = devices[0].platform == "cpu"
    workers = min(runs, _cores()) if on_cpu and len(devices) == 1 else len(devices)
    share = _parts(runs, workers)
    widest = max(1, min(CPU_LANES, CPU_BLOCK_BYTES // run_bytes)) if on_cpu else share
    blocks = _parts(share, widest)
    lanes = _parts(share, blocks)
    if len(devices) > 1:
        return Layout(1, blocks * workers, lanes, 1, jax.sharding.Mesh(devices, ("runs",)))
    turns = _parts(blocks, max(1, CPU_GROUP_BYTES // (lanes * run_bytes)))
    blocks = _parts(blocks, turns)
    return Layout(_parts(runs, blocks * lanes), blocks, lanes, workers, None)
