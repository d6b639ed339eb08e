"""Advancing many runs of a compiled environment."""

from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import lru_cache
from typing import Any

import jax
import numpy as np

from jsarsa.core.module import PyTree
from jsarsa.training.archive import from_numpy, to_numpy
from jsarsa.training.budget import Plan
from jsarsa.training.layout import choose_layout
from jsarsa.training.options import START, step_options
from jsarsa.training.programs import Run, advance_group, start_group, start_run
from jsarsa.training.recorders import Recorder
from jsarsa.training.stacking import StackedLoops, stack_loops


class Runner:
    """Holds the runs of a job between calls. Subclasses differ in where environments step."""

    def advance(self, plan: Plan) -> None:
        raise NotImplementedError

    def read(self, select: Callable[[Run], Any]) -> Any:
        """Return a NumPy copy of some part of every run, with a leading axis of runs."""
        raise NotImplementedError

    def close(self) -> None:
        raise NotImplementedError


def run_shapes(loops: StackedLoops, recorder: Recorder, key: jax.Array) -> Run:
    """Return the shapes of one run, without making it."""
    return start_run.eval_shape(loops, recorder, key, np.int32(0), np.uint32(0), None)


@lru_cache(maxsize=64)
def _executables(*program: Any) -> list[Any]:
    """A place for a program's executable. JAX caches it too, but takes milliseconds to find it."""
    return []


class CompiledRunner(Runner):
    """Run i follows `loops[setting[i]]`, on the random stream numbered `seed[i]`.

    It starts from `saved`, which is whole runs, or else from `agents`, or else from nothing.
    """

    def __init__(
        self,
        loops: Sequence[Any],
        recorder: Recorder,
        key: jax.Array,
        setting: np.ndarray,
        seed: np.ndarray,
        *,
        agents: Any = None,
        saved: Run | None = None,
    ) -> None:
        stacked, self.size = stack_loops(loops), len(seed)
        shapes = run_shapes(stacked, recorder, key)
        self.layout = choose_layout(self.size, loops[0], shapes.loop)
        self.shared = jax.device_put((stacked, recorder), self._place(jax.P()))
        self.pool = ThreadPoolExecutor(max(2, self.layout.threads))
        self.setting, mesh = self._split(setting.astype(np.int32)), self.layout.mesh
        if saved is None:
            seeds, learned = self._split(seed.astype(np.uint32)), self._split(agents)
            inputs = list(zip(self.setting, seeds, learned, strict=True))
            shared = (*self.shared, jax.device_put(key, self._place(jax.P())))
            start = self._compiling(start_group, START, shared, inputs[0], mesh)
        blank = jax.tree.map(self._group_shape, shapes)
        self.program = self._compiling(
            advance_group,
            step_options(loops[0], shapes.loop.agent, self.layout.lanes),
            (*self.shared, Plan.empty()),
            self.setting[0],
            blank,
            mesh,
            self.layout.lookahead,
        )
        if saved is None:
            self.groups = [start.result()(shared, runs) for runs in inputs]
        else:
            self.groups = self._split(from_numpy(saved, shapes))

    def _compiling(self, program: Any, options: dict[str, Any], *arguments: Any) -> Future[Any]:
        """Trace here, where the caller's JAX contexts hold, but compile on another thread."""
        traced = program.trace(*arguments)
        kept = _executables(traced.jaxpr, frozenset(options.items()))
        lowered = None if kept else traced.lower()

        def executable() -> Any:
            if lowered is not None:
                kept.append(lowered.compile(options))
            return kept[0]

        return self.pool.submit(executable)

    def _place(self, partition: Any) -> Any:
        return None if self.layout.mesh is None else jax.NamedSharding(self.layout.mesh, partition)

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

    def advance(self, plan: Plan) -> None:
        program, shared = self.program.result(), (*self.shared, plan)

        def advance(setting: Any, runs: Run) -> Run:
            runs = program(shared, setting, runs)
            runs.log.diverged.block_until_ready()
            return runs

        self.groups = list(self.pool.map(advance, self.setting, self.groups))

    def read(self, select: Callable[[Run], Any]) -> Any:
        def join(*groups: Any) -> np.ndarray:
            joined = np.concatenate([to_numpy(group) for group in groups])
            return joined.reshape(len(joined) * self.layout.lanes, *joined.shape[2:])[: self.size]

        return jax.tree.map(join, *map(select, self.groups))

    def close(self) -> None:
        self.pool.shutdown(wait=False, cancel_futures=True)
