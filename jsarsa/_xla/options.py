"""The options with which `train` compiles its programs."""

from functools import cache
from typing import Any

import jax

from jsarsa._xla.backend import KERNEL_BYTES, WHOLE_LOOPS
from jsarsa._xla.lanes import LIGHT_LANES
from jsarsa._xla.one_kernel import ON_REQUEST

REPEATABLE = {"xla_gpu_deterministic_ops": True}
"""A GPU then adds colliding changes in a fixed order, and picks no kernel by timing it."""
ONLY_PRODUCTS = {"xla_cpu_experimental_ynn_fusion_type": "LIBRARY_FUSION_TYPE_INDIVIDUAL_DOT"}


def start_options(platform: str) -> dict[str, Any]:
    """For a program that runs once: compiling it well would cost a CPU more than it saves."""
    return {"xla_backend_optimization_level": 1} if platform == "cpu" else _accelerator(platform)


def _accelerator(platform: str) -> dict[str, Any]:
    # A branch that is too small for a graph of its own would be decided by the host.
    return REPEATABLE | {"xla_gpu_graph_min_graph_size": 1} if platform == "gpu" else {}


def step_options(platform: str, loop: Any, agent_state: Any, lanes: int) -> dict[str, Any]:
    """Return the options for a program that steps `lanes` runs of `loop` side by side."""
    if platform != "cpu":
        return _accelerator(platform)
    skipped = [
        "cpu-parallel-task-assigner",  # The cores are already busy with other runs.
        "tree_reduction_rewriter",  # It cuts even a sum of 64 numbers into slow windows.
    ]
    # Older compilers drop the barriers of `stored` too early, and then copy tables. Keeping them
    # rules out one kernel for a tiny loop, but only a lone table and its key make one so tiny.
    arrays = jax.tree.leaves(agent_state)
    if not WHOLE_LOOPS and (lanes >= 8 or (loop.agent.sparse and len(arrays) > 2)):
        skipped += ["cse_barrier_expander", "small-while-loop-hoisting"]
    # XLA's library takes 20 ns for each short row that it sums, as an environment's distances are.
    # Only a large network gains more than that from it.
    small = loop.agent.sparse or all(x.size * x.dtype.itemsize < KERNEL_BYTES for x in arrays)
    # Handing a step's tiny operations to other threads costs more than running them in turn. One
    # kernel hands none on, and a light step gains from starting all its reads first.
    light = ON_REQUEST and loop.agent.sparse and lanes == LIGHT_LANES
    order = "CONCURRENCY" if light else "MEMORY"
    return (ONLY_PRODUCTS if small else {}) | {
        "xla_disable_hlo_passes": ",".join(skipped),
        # Without it, XLA can copy a table in each step to keep its reads apart from its write.
        "xla_cpu_copy_insertion_use_region_analysis": True,
        "xla_cpu_prefer_vector_width": 512,
        "xla_cpu_scheduler_type": f"CPU_SCHEDULER_TYPE_{order}_OPTIMIZED",
    }


def compiled(lowered: Any, options: dict[str, Any]) -> Any:
    """Compile with those of `options` that this jax knows: a lost one costs speed only."""
    try:
        return lowered.compile(options)
    except jax.errors.JaxRuntimeError:
        return lowered.compile(known(options))


def known(options: dict[str, Any]) -> dict[str, Any]:
    return dict(_known(tuple(options.items())))


@cache
def _known(options: tuple[tuple[str, Any], ...]) -> tuple[tuple[str, Any], ...]:
    try:
        with jax.disable_jit(False):
            jax.jit(lambda: 0).lower().compile(dict(options))
    except jax.errors.JaxRuntimeError:
        return sum((_known((one,)) for one in options), ()) if len(options) > 1 else ()
    return options
