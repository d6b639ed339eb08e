"""How runs are laid out over lanes, threads and devices. No result depends on it."""

import os
from typing import Any, NamedTuple

import jax

from jsarsa.core.module import PyTree

GROUP_BYTES = 2**23
"""The state that one CPU call works through."""
KERNEL_BYTES = 2**18
"""From jax 0.12, a loop whose arrays are all smaller than this is compiled to one kernel."""
_ONE_KERNEL = jax.__version_info__ >= (0, 12)

COMPILER_OPTIONS: dict[str, Any] = {
    # The cores are already busy with other runs.
    "xla_disable_hlo_passes": "cpu-parallel-task-assigner",
    # Without it, jax 0.10 copies a table in each step to keep its reads apart from its write.
    "xla_cpu_copy_insertion_use_region_analysis": True,
    "xla_cpu_prefer_vector_width": 512,
    # Handing a step's tiny operations to other threads costs more than running them in turn.
    "xla_cpu_scheduler_type": "CPU_SCHEDULER_TYPE_MEMORY_OPTIMIZED",
}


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


def compiler_options(layout: Layout, state: PyTree, num_envs: int) -> dict[str, Any]:
    """Older compilers drop the barriers of `stored` too early, and then copy tables.

    Keeping the barriers rules out compiling small loops to one kernel. That is no loss for a wide
    block, nor for one environment with several flat tables, whose steps are not small enough.
    """
    large = [leaf for leaf in jax.tree.leaves(state) if bytes_of(leaf) > 1024]
    several_tables = len(large) > 1 and all(leaf.ndim == 1 for leaf in large)
    never_small = layout.lanes >= 8 or (num_envs == 1 and several_tables)
    if _ONE_KERNEL or not never_small or jax.default_backend() != "cpu":
        return COMPILER_OPTIONS
    passes = "cpu-parallel-task-assigner,cse_barrier_expander,small-while-loop-hoisting"
    return COMPILER_OPTIONS | {"xla_disable_hlo_passes": passes}


def _parts(whole: int, size: int) -> int:
    return -(-whole // size)


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def bytes_of(tree: PyTree) -> int:
    return sum(leaf.size * leaf.dtype.itemsize for leaf in jax.tree.leaves(tree))


def _cpu_lanes(runs: int, state: PyTree, num_envs: int) -> int:
    """Return how many runs to vectorize on one core, given the shapes of one run's state."""
    size, largest = bytes_of(state), max(map(bytes_of, jax.tree.leaves(state)))
    if _ONE_KERNEL and largest < KERNEL_BYTES:
        # In one kernel, narrow blocks cost nothing extra; whole vectors are much the fastest.
        useful = (n for n in (16, 8) if n * size < KERNEL_BYTES and 2 * runs > n)
        return next(useful, 1)
    # Each operation is then a call of its own, which wide blocks share.
    widest = min(256 // num_envs, 16 * GROUP_BYTES // size) if num_envs < 128 else 1
    return _parts(runs, _parts(runs, max(1, widest)))


def choose_layout(runs: int, state: PyTree, num_envs: int) -> Layout:
    """An accelerator gets one wide block. A CPU gets blocks that suit it, on every core."""
    devices = jax.local_devices()[:runs]
    on_cpu = devices[0].platform == "cpu"
    workers = min(runs, _cores()) if on_cpu and len(devices) == 1 else len(devices)
    share = _parts(runs, workers)
    lanes = _cpu_lanes(share, state, num_envs) if on_cpu else share
    blocks = _parts(share, lanes)
    if len(devices) > 1:
        return Layout(1, blocks * workers, lanes, 1, jax.sharding.Mesh(devices, ("runs",)))
    blocks = _parts(blocks, _parts(blocks, max(1, GROUP_BYTES // (lanes * bytes_of(state)))))
    return Layout(_parts(runs, blocks * lanes), blocks, lanes, workers, None)
