"""Advancing many runs of a compiled environment."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import numpy as np

from jsarsa.core.module import PyTree
from jsarsa.training.archive import from_numpy, to_numpy
from jsarsa.training.budget import Plan
from jsarsa.training.layout import choose_layout
from jsarsa.training.programs import Run, Settings, advance_group, start_group, start_run
from jsarsa.training.recorders import Recorder


class Runner:
    """Holds the runs of a job between calls. Subclasses differ in where environments step."""

    def advance(self, plan: Plan) -> None:
        raise NotImplementedError

    def read(self, select: Callable[[Run], Any]) -> Any:
        """Return a NumPy copy of some part of every run, with a leading axis of runs."""
        raise NotImplementedError

    def close(self) -> None:
        raise NotImplementedError


def as_array(leaf: Any) -> np.ndarray:
    """Give a parameter one dtype however it was written, so that it shares one compile."""
    array = np.asarray(leaf)
    narrow = {"f": np.float32, "i": np.int32}.get(array.dtype.kind) if array.itemsize == 8 else None
    return array if narrow is None else array.astype(narrow)


def stack_settings(loops: Sequence[Any]) -> Settings:
    columns = zip(*(jax.tree.leaves(loop) for loop in loops), strict=True)
    leaves, varies = [], []
    for first, *rest in columns:
        differs = any(other is not first and not np.array_equal(first, other) for other in rest)
        leaves.append(as_array(np.stack([first, *rest]) if differs else first))
        varies.append(differs)
    return Settings(jax.tree.unflatten(jax.tree.structure(loops[0]), leaves), tuple(varies))


_start_one = jax.jit(start_run)


def run_shapes(settings: Settings, recorder: Recorder, key: jax.Array) -> Run:
    """Return the shapes of one run, without making it."""
    return _start_one.eval_shape(settings, recorder, key, np.int32(0), np.uint32(0), None)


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
        settings, self.size = stack_settings(loops), len(seed)
        shapes = run_shapes(settings, recorder, key)
        self.layout = choose_layout(self.size, shapes.loop, recorder.num_envs)
        self.shared = self._put((settings, recorder), jax.P())
        self.program: Any = None
        self.pool = ThreadPoolExecutor(self.layout.threads)
        self.setting = self._split(setting.astype(np.int32))
        if saved is not None:
            self.groups = self._split(from_numpy(saved, shapes))
            return
        inputs = zip(
            self.setting, self._split(seed.astype(np.uint32)), self._split(agents), strict=True
        )
        shared = (*self.shared, self._put(key, jax.P()))
        self.groups = [start_group(shared, runs, self.layout.mesh) for runs in inputs]

    def _put(self, tree: PyTree, partition: Any) -> PyTree:
        mesh = self.layout.mesh
        place = jax.local_devices()[0] if mesh is None else jax.NamedSharding(mesh, partition)
        return jax.device_put(tree, place)

    def _split(self, tree: PyTree) -> list[PyTree]:
        """Cut runs into groups, filling the last with copies of the last run."""
        order = np.minimum(np.arange(np.prod(self.layout[:3])), self.size - 1)
        return [
            self._put(jax.tree.map(lambda leaf, at=at: leaf[at], tree), jax.P("runs"))
            for at in order.reshape(self.layout[:3])
        ]

    def advance(self, plan: Plan) -> None:
        shared, layout = (*self.shared, self._put(plan, jax.P())), self.layout
        if self.program is None:
            # Traced here, where the caller's JAX contexts hold, and compiled on another thread,
            # so that this one still answers Ctrl-C.
            arguments = shared, self.setting[0], self.groups[0], layout.mesh, layout.lookahead
            self.program = self.pool.submit(advance_group.lower(*arguments).compile).result()

        def advance(setting: Any, runs: Run) -> Run:
            runs = self.program(shared, setting, runs)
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
