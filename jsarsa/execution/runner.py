"""Advancing many runs."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jsarsa._xla.backend import free_bytes
from jsarsa.core.arrays import to_numpy, with_keys
from jsarsa.core.module import PyTree
from jsarsa.execution.budget import Plan
from jsarsa.execution.compiling import Blueprint, Compiler, debugging
from jsarsa.execution.connection import Connection, seeds_from
from jsarsa.execution.layout import Layout, bytes_of, choose_layout, fitted
from jsarsa.execution.memory import check_fits
from jsarsa.execution.programs import Run
from jsarsa.execution.signals import Interrupted, interruptible


class Advance(NamedTuple):
    """The batches that a call took, and what stopped it early, if it left the runs sound."""

    batches: int
    error: BaseException | None = None


class Runner(ABC):
    """Holds the runs of a job between calls."""

    @abstractmethod
    def advance(self, plan: Plan, deadline: float) -> Advance:
        """Carry out `plan`, or stop at the monotonic time `deadline` if that is possible."""

    @abstractmethod
    def read(self, select: Callable[[Run], Any]) -> Any:
        """Return a NumPy copy of some part of every run, with a leading axis of runs."""

    @abstractmethod
    def close(self) -> None: ...


def layout_for(job: Blueprint, runs: int, agent: Any) -> Layout:
    """Lay out runs that start from states like `agent`, so that they fit their devices."""
    if job.on_host:  # All copies of its environment are stepped in one call.
        return Layout(1, 1, runs)
    layout = choose_layout(runs, job.loop, job.shapes, job.placement)
    if job.placement.platform == "cpu" or (free := _least_free(job)) is None:
        return layout

    def needed(layout: Layout) -> int:
        compiler = Compiler(job, layout)
        try:
            return max(compiler.start(agent)().size, compiler.step()().size)
        except jax.errors.JaxRuntimeError as error:  # A TPU refuses to compile what it cannot hold.
            if "RESOURCE_EXHAUSTED" not in str(error) or layout.lanes == 1:
                raise
            return free + 1

    return fitted(layout, bytes_of(job.shapes), free, needed)


def _least_free(job: Blueprint) -> int | None:
    own = [one for one in job.placement.devices if one.process_index == jax.process_index()]
    return min((size for size in map(free_bytes, own) if size is not None), default=None)


def compile_ahead(job: Blueprint, runs: int, agent: Any) -> None:
    """Have other threads compile the programs of runs that will start from states like `agent`."""
    alone = jax.process_count() == 1 and not (job.on_host or debugging())
    if not (alone and job.placement.platform == "cpu"):  # Elsewhere the layout is not yet known.
        return
    agent = jax.tree.map(lambda leaf: jax.ShapeDtypeStruct(leaf.shape, leaf.dtype), agent)
    compiler, pool = Compiler(job, layout_for(job, runs, agent)), ThreadPoolExecutor(2)
    pool.submit(compiler.step())
    pool.submit(compiler.start(agent))
    pool.shutdown(wait=False)


class CompiledRunner(Runner):
    """Run i follows the job's loop numbered `setting[i]`, on the stream `seed[i]`.

    It starts from `saved`, which is whole runs, or else from `agents`, or else from nothing.
    """

    def __init__(
        self,
        job: Blueprint,
        setting: np.ndarray,
        seed: np.ndarray,
        *,
        agents: Any = None,
        saved: Run | None = None,
    ) -> None:
        self.job, self.size, self.debugging = job, len(seed), debugging()
        with ExitStack() as opened:
            if saved is not None and job.on_host:
                self._start_episodes_of(saved, setting, opened)
            else:
                self._start(setting, seed, agents, saved, opened)
            self.opened = opened.pop_all()

    def _start(
        self, setting: np.ndarray, seed: np.ndarray, agents: Any, saved: Any, opened: ExitStack
    ) -> None:
        job = self.job
        agent = jax.tree.map(lambda leaf: jax.ShapeDtypeStruct(leaf.shape[1:], leaf.dtype), agents)
        self.layout = layout_for(job, self.size, agent)
        self.compiler = compiler = Compiler(job, self.layout)
        self.pool = ThreadPoolExecutor(max(2, self.layout.threads))
        opened.callback(self.pool.shutdown, wait=False, cancel_futures=True)
        self.host = Connection(job, self.size, self.pool, opened) if job.on_host else None
        loops = job.stacked if self.host is None else self.host.loops
        start = self.pool.submit(compiler.start(agent)) if saved is None else None
        self.program = self.pool.submit(self._checked, compiler.step())
        self.shared = self._handed((loops, job.recorder), compiler.everywhere)
        self.setting = self._handed(list(self._split(setting.astype(np.int32))), compiler.by_run)
        if start is None:
            groups = self._split(with_keys(saved, job.shapes))
        else:
            shared = (*self.shared, self._handed(job.key, compiler.everywhere))
            inputs = zip(self.setting, self._split((seed.astype(np.uint32), agents)), strict=True)
            begin = start.result().call
            begin = begin if self.host is None else partial(self.host.start, begin)
            groups = (
                begin(shared, (x, *self._handed(rest, compiler.by_run))) for x, rest in inputs
            )
        if not self.layout.resident:
            groups = map(jax.device_get, groups)
        elif start is None or compiler.how.shares is not None:
            groups = (self.put(runs, compiler.of_runs) for runs in groups)
        self.groups = list(groups)

    def _start_episodes_of(self, saved: Run, setting: np.ndarray, opened: ExitStack) -> None:
        """A host's state is not saved. Its new seeds come from where each run's stream stands."""
        stream, job = saved.loop.stream, self.job
        key, budget = jax.tree.map(jnp.zeros_like, (job.key, job.stacked.budget))
        self.job = job._replace(key=key, stacked=job.stacked.replace(budget=budget))
        seed = seeds_from(stream)
        self._start(setting, seed, with_keys(saved.loop.agent, job.shapes.loop.agent), None, opened)
        stream, log = self.put(next(self._split((stream, saved.log))), self.compiler.by_run)
        self.groups = [Run(self.groups[0].loop._replace(stream=stream), log)]

    def put(self, tree: PyTree, shardings: Any) -> PyTree:
        return jax.device_put(tree, shardings)

    def _handed(self, tree: PyTree, sharding: Any) -> PyTree:
        """As `put`, for what calls only read. On one CPU, they place small arrays sooner."""
        if self.layout.mesh is not None or self.compiler.platform != "cpu" or self.debugging:
            return self.put(tree, sharding)

        def handed(leaf: Any) -> Any:
            free = leaf.nbytes <= 2**15 and not getattr(leaf, "committed", False)
            return leaf if free else self.put(leaf, sharding)

        return jax.tree.map(handed, tree)

    def fetched(self, leaf: Any) -> np.ndarray:
        return to_numpy(leaf)

    def _checked(self, build: Callable[[], Any]) -> Any:
        program = build()
        if self.compiler.platform == "cpu":
            advice = "use fewer environments or a smaller model"
            check_fits("the steps of these runs", program.scratch * self.layout.threads, advice)
        return program.call

    def _split(self, tree: PyTree) -> Iterator[PyTree]:
        """Cut runs into groups, filling the last with copies of the last run."""
        order = np.minimum(np.arange(np.prod(self.layout[:3])), self.size - 1)
        for at in order.reshape(self.layout[:3]):
            yield jax.tree.map(lambda leaf, at=at: leaf[at], tree)

    def advance(self, plan: Plan, deadline: float) -> Advance:
        try:
            with interruptible():
                program, shared = self.program.result(), (*self.shared, plan)
        except Interrupted as signal:
            return Advance(0, signal)

        if self.debugging:  # The program may then run outside `jit`, and index the plan.
            shared = self.put(shared, self.compiler.everywhere)

        if self.host is not None:
            call = partial(program, shared, *self.setting, *self.groups)
            return self._advance_on_host(partial(self.host.advance, call, deadline), plan)

        def advance(setting: Any, runs: Run) -> Run:
            if not self.layout.resident:
                return jax.device_get(
                    program(shared, setting, self.put(runs, self.compiler.of_runs))
                )
            runs = program(shared, setting, runs)
            runs.log.diverged.block_until_ready()
            return runs

        # Calls that overlapped on an accelerator would each need their own scratch.
        each: Any = map if self.debugging or self.compiler.platform != "cpu" else self.pool.map
        self.groups = list(each(advance, self.setting, self.groups))
        return Advance(plan.length)

    def _advance_on_host(self, advance: Callable[[], tuple[Run, Any]], plan: Plan) -> Advance:
        try:
            self.groups[0], error = advance()
        except Interrupted as signal:  # It came before the call.
            return Advance(0, signal)
        progress = self.read(lambda run: run.loop.env)
        batches = int(progress.batches[0]) if progress.halted[0] else plan.length
        return Advance(batches, error)

    def read(self, select: Callable[[Run], Any]) -> Any:
        def join(*groups: Any) -> np.ndarray:
            joined = np.concatenate([self.fetched(group) for group in groups])
            return joined.reshape(len(joined) * self.layout.lanes, *joined.shape[2:])[: self.size]

        return jax.tree.map(join, *map(select, self.groups))

    def close(self) -> None:
        self.opened.close()
