"""Compiling a job's programs for a layout, from shapes alone."""

import threading
import weakref
from collections.abc import Callable
from functools import cached_property, lru_cache, partial
from typing import Any, NamedTuple

import jax
import numpy as np

from jsarsa._xla.backend import compiling_for, jit_is_off
from jsarsa._xla.lanes import steps_ahead
from jsarsa._xla.looping import BLOCK
from jsarsa._xla.options import compiled, start_options, step_options
from jsarsa.execution.budget import Plan, segment_length
from jsarsa.execution.layout import RUNS, Layout
from jsarsa.execution.placement import Placement
from jsarsa.execution.programs import (
    Run,
    Stepping,
    advance_group,
    partitions,
    start_group,
    start_run,
)
from jsarsa.execution.recorders import Recorder
from jsarsa.execution.shares import Shares
from jsarsa.execution.stacking import StackedLoops
from jsarsa.host.link import Link


class Outline(NamedTuple):
    """The `shapes` of one run, and the `trace` of its start.

    JAX gives the same trace again for the same code, structure and settings, so it names a job's
    programs without their being traced.
    """

    shapes: Run
    trace: Any

    @classmethod
    def of(cls, loops: StackedLoops, recorder: Recorder, key: jax.Array) -> Outline:
        with jax.disable_jit(False):
            traced = start_run.trace(loops, recorder, key, np.int32(0), np.uint32(0), None)
        return cls(traced.out_info, traced.jaxpr)


class Blueprint(NamedTuple):
    """What a job's runs have in common. Each follows one of `stacked`, which are like `loop`."""

    loop: Any
    stacked: StackedLoops
    recorder: Recorder
    key: jax.Array
    outline: Outline
    placement: Placement

    @property
    def shapes(self) -> Run:
        return self.outline.shapes

    @property
    def segment(self) -> int:
        return segment_length(self.loop.num_envs, self.placement.platform)

    @property
    def block(self) -> int:
        """Steps outside a whole block are other kernels, which may round in another way."""
        return 1 if self.placement.platform == "cpu" or self.on_host else BLOCK

    @property
    def on_host(self) -> bool:
        return isinstance(self.loop.env, Link)


class Program(NamedTuple):
    """Something to call, with the compiler's estimate of its bytes on each device."""

    call: Any
    scratch: int = 0
    size: int = 0


def debugging() -> bool:
    """JAX's debugging modes belong to this thread, and need its own `jit` to dispatch."""
    return jit_is_off() or jax.debug_nans.value


@lru_cache(maxsize=64)
def _kept(*program: Any) -> list[Callable[[], Program]]:
    """The only place that holds an executable.

    JAX would keep thousands. Each takes up to hundreds of memory maps, and a process that runs
    out of those crashes.
    """
    return []


def _forget_programs(trace: Any) -> None:
    """Follow `jax.clear_caches`, which drops the traces that name them."""
    _kept.cache_clear()


class Compiler:
    """`start` and `step` trace at once, where the caller's JAX contexts hold.

    They return a function that compiles, which any thread may call.
    """

    def __init__(self, job: Blueprint, layout: Layout) -> None:
        self.job, self.layout, self.platform = job, layout, job.placement.platform
        ahead = steps_ahead(layout.lanes, sparse=job.loop.agent.sparse and not job.on_host)
        self.how = Stepping(layout.mesh, job.segment, ahead, _shares(job))
        self.everywhere, self.by_run = self._sharding(jax.P()), self._sharding(jax.P(RUNS))

    @cached_property
    def of_runs(self) -> Run:
        """Where each leaf of a group of runs lies."""
        return jax.tree.map(self._sharding, partitions(self.job.shapes, self.how.shares))

    def start(self, agent: Any) -> Callable[[], Program]:
        """`agent` is like the state that each run starts from, or None."""

        def arguments() -> tuple[Any, ...]:
            runs = jax.tree.map(self._group, (np.int32(0), np.uint32(0), agent))
            return self._shared(self.job.key), runs

        leaves, structure = jax.tree.flatten(agent)
        options, statics = start_options(self.platform), {"mesh": self.layout.mesh}
        return self._traced(start_group, arguments, statics, options, (), structure, *leaves)

    def step(self) -> Callable[[], Program]:
        def arguments() -> tuple[Any, ...]:
            runs = jax.tree.map(self._group, job.shapes, self.of_runs)
            return self._shared(Plan.empty()), self._group(np.int32(0)), runs

        job = self.job
        options = step_options(self.platform, job.loop, job.shapes.loop.agent, self.layout.lanes)
        with compiling_for(self.platform):
            return self._traced(advance_group, arguments, {"how": self.how}, options, (2,))

    def _traced(
        self,
        function: Any,
        arguments: Callable[[], tuple[Any, ...]],
        statics: dict[str, Any],
        options: dict[str, Any],
        donated: tuple[int, ...],
        *kind: Any,
    ) -> Callable[[], Program]:
        place = self.job.placement, self.layout[1:3], frozenset(options.items()), debugging()
        name = weakref.ref(self.job.outline.trace, _forget_programs)
        if not (kept := _kept(function, name, *place, *statics.values(), *kind)):
            # A new function, so that JAX's own caches let go of the program when `_kept` does.
            jitted = jax.jit(partial(function, **statics), donate_argnums=donated)
            if debugging():
                kept.append(partial(Program, jitted))
            else:
                kept.append(_compiled_once(jitted.trace(*arguments()).lower(), options))
        return kept[0]

    def _sharding(self, partition: Any) -> Any:
        if self.layout.mesh is None:
            return jax.sharding.make_single_device_sharding(self.job.placement.devices[0])
        return jax.NamedSharding(self.layout.mesh, partition)

    def _shared(self, last: Any) -> Any:
        return jax.tree.map(
            lambda leaf: jax.ShapeDtypeStruct(leaf.shape, leaf.dtype, sharding=self.everywhere),
            (self.job.stacked, self.job.recorder, last),
        )

    def _group(self, leaf: Any, sharding: Any = None) -> Any:
        shape = (self.layout.blocks, self.layout.lanes, *leaf.shape)
        return jax.ShapeDtypeStruct(shape, leaf.dtype, sharding=sharding or self.by_run)


def _compiled_once(lowered: Any, options: dict[str, Any]) -> Callable[[], Program]:
    """Return a function that compiles, or waits for the thread that has begun to."""
    held, lock = [lowered], threading.Lock()

    def build() -> Program:
        with lock:
            if not isinstance(held[0], Program):
                held[0] = _measured(compiled(held[0], options))
            return held[0]

    return build


def _measured(executable: Any) -> Program:
    if (memory := executable.memory_analysis()) is None:
        return Program(executable)
    held = memory.argument_size_in_bytes + memory.output_size_in_bytes - memory.alias_size_in_bytes
    return Program(executable, memory.temp_size_in_bytes, held + memory.temp_size_in_bytes)


def _shares(job: Blueprint) -> Shares | None:
    if job.placement.shares == 1:
        return None
    own = job.loop.num_envs // job.placement.shares
    loop = job.stacked.stacked.replace(num_envs=own)
    share = Outline.of(job.stacked.replace(stacked=loop), job.recorder, job.key)
    return Shares.of(job.loop, job.shapes.loop, share.shapes.loop)
