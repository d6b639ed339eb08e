"""Advancing many runs of a compiled environment."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import lru_cache, partial
from typing import Any, NamedTuple

import jax
import numpy as np

from jsarsa._xla.backend import jit_is_off, on_cpu
from jsarsa._xla.options import START, compiled, step_options
from jsarsa.core.arrays import to_numpy, with_keys
from jsarsa.core.module import PyTree
from jsarsa.execution.budget import Plan
from jsarsa.execution.layout import choose_layout
from jsarsa.execution.memory import check_fits
from jsarsa.execution.placement import named_devices
from jsarsa.execution.programs import Run, advance_group, start_group, start_run
from jsarsa.execution.recorders import Recorder
from jsarsa.execution.signals import Interrupted, interruptible
from jsarsa.execution.stacking import StackedLoops


class Advance(NamedTuple):
    """The batches that a call took, and what stopped it early, if it left the runs sound."""

    batches: int
    error: BaseException | None = None


class Runner(ABC):
    """Holds the runs of a job between calls. Subclasses differ in where environments step."""

    @abstractmethod
    def advance(self, plan: Plan, deadline: float) -> Advance:
        """Carry out `plan`, or stop at the monotonic time `deadline` if that is possible."""

    @abstractmethod
    def read(self, select: Callable[[Run], Any]) -> Any:
        """Return a NumPy copy of some part of every run, with a leading axis of runs."""

    @abstractmethod
    def close(self) -> None: ...


def run_shapes(loops: StackedLoops, recorder: Recorder, key: jax.Array) -> Run:
    """Return the shapes of one run, without making it."""
    with jax.disable_jit(False):
        return start_run.eval_shape(loops, recorder, key, np.int32(0), np.uint32(0), None)


@lru_cache(maxsize=64)
def _executables(*program: Any) -> list[Any]:
    """A place for a program's executable. JAX caches it too, but takes milliseconds to find it."""
    return []


class CompiledRunner(Runner):
    """Run i follows `stacked.at(setting[i])`, which is like `loop`, on the stream `seed[i]`.

    It starts from `saved`, which is whole runs, or else from `agents`, or else from nothing.
    """

    def __init__(
        self,
        loop: Any,
        stacked: StackedLoops,
        recorder: Recorder,
        key: jax.Array,
        shapes: Run,
        setting: np.ndarray,
        seed: np.ndarray,
        *,
        agents: Any = None,
        saved: Run | None = None,
    ) -> None:
        self.size, self.devices = len(seed), named_devices()
        # JAX's debugging modes belong to this thread, and need its own `jit` to dispatch.
        self.debugging = jit_is_off() or jax.debug_nans.value
        self.layout = choose_layout(self.size, loop, shapes)
        self.shared = jax.device_put((stacked, recorder), self._place(jax.P()))
        self.pool = ThreadPoolExecutor(max(2, self.layout.threads))
        self.setting, mesh = self._split(setting.astype(np.int32)), self.layout.mesh
        if saved is None:
            seeds, learned = self._split(seed.astype(np.uint32)), self._split(agents)
            inputs = list(zip(self.setting, seeds, learned, strict=True))
            shared = (*self.shared, jax.device_put(key, self._place(jax.P())))
            start = self._compiling(start_group, START, shared, inputs[0], mesh=mesh)
        blank = jax.tree.map(self._group_shape, shapes)
        self.program = self._compiling(
            advance_group,
            step_options(loop, shapes.loop.agent, self.layout.lanes),
            (*self.shared, Plan.empty()),
            self.setting[0],
            blank,
            mesh=mesh,
            lookahead=self.layout.lookahead,
        )
        if saved is None:
            self.groups = [start.result()(shared, runs) for runs in inputs]
        else:
            self.groups = self._split(with_keys(saved, shapes))

    def _compiling(
        self, program: Any, options: dict[str, Any], *arguments: Any, **statics: Any
    ) -> Future[Any]:
        """Trace here, where the caller's JAX contexts hold, but compile on another thread."""
        if self.debugging:
            return self.pool.submit(partial, program, **statics)
        traced = program.trace(*arguments, **statics)
        kept = _executables(traced.jaxpr, frozenset(options.items()), *self.devices)
        lowered = None if kept else traced.lower()

        on_host = on_cpu()

        def build() -> Any:
            if lowered is not None:
                made = compiled(lowered, options)
                kept.append((made, getattr(made.memory_analysis(), "temp_size_in_bytes", 0)))
            executable, scratch = kept[0]
            advice = "use fewer environments or a smaller model"
            check_fits("the steps of these runs", scratch * self.layout.threads * on_host, advice)
            return executable

        return self.pool.submit(build)

    def _place(self, partition: Any) -> Any:
        if self.layout.mesh is not None:
            return jax.NamedSharding(self.layout.mesh, partition)
        return jax.sharding.SingleDeviceSharding(self.devices[0]) if self.devices else None

    def _group_shape(self, leaf: Any) -> Any:
        shape = (self.layout.blocks, self.layout.lanes, *leaf.shape)
        return jax.ShapeDtypeStruct(shape, leaf.dtype, sharding=self._place(jax.P("runs")))

    def _split(self, tree: PyTree) -> list[PyTree]:
        """Cut runs into groups, filling the last with copies of the last run."""
        order = np.minimum(np.arange(np.prod(self.layout[:3])), self.size - 1)
        place = self._place(jax.P("runs"))
        return [
            jax.device_put(jax.tree.map(lambda leaf, at=at: leaf[at], tree), place)
            for at in order.reshape(self.layout[:3])
        ]

    def advance(self, plan: Plan, deadline: float) -> Advance:
        try:
            with interruptible():
                program, shared = self.program.result(), (*self.shared, plan)
        except Interrupted as signal:
            return Advance(0, signal)

        if self.debugging:  # The program may then run outside `jit`, and index the plan.
            shared = jax.device_put(shared)

        def advance(setting: Any, runs: Run) -> Run:
            runs = program(shared, setting, runs)
            runs.log.diverged.block_until_ready()
            return runs

        each: Any = map if self.debugging else self.pool.map
        self.groups = list(each(advance, self.setting, self.groups))
        return Advance(plan.length)

    def read(self, select: Callable[[Run], Any]) -> Any:
        def join(*groups: Any) -> np.ndarray:
            joined = np.concatenate([to_numpy(group) for group in groups])
            return joined.reshape(len(joined) * self.layout.lanes, *joined.shape[2:])[: self.size]

        return jax.tree.map(join, *map(select, self.groups))

    def close(self) -> None:
        self.pool.shutdown(wait=False, cancel_futures=True)
