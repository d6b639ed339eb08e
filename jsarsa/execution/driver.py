"""Carrying a job out in short rounds, between which Python can answer and save."""

import dataclasses
import signal
import time
import warnings
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from contextvars import ContextVar
from functools import lru_cache
from typing import Any

import jax
import numpy as np

from jsarsa.execution.budget import Plan
from jsarsa.execution.checkpoints import Checkpoint
from jsarsa.execution.cluster import highest
from jsarsa.execution.job import Job
from jsarsa.execution.layout import bytes_of
from jsarsa.execution.runner import Runner
from jsarsa.execution.signals import Interrupted, held_signals, interruptible
from jsarsa.execution.snapshot import Snapshot
from jsarsa.loops.faults import INFINITE

ROUND_SECONDS = 0.25

_meanwhile: ContextVar[Callable[[Job], None] | None] = ContextVar("meanwhile", default=None)


def meanwhile(work: Callable[[Job], None] | None) -> AbstractContextManager[Any]:
    """Return a context in which `execute` calls `work(job)` while it waits for the compiler."""
    return _meanwhile.set(work)


@dataclasses.dataclass(frozen=True)
class Hook:
    """Calls `action` after each `every` steps, and at the end. A true result stops the job.

    One that `records` a part of the results is called again where a resumed job had stopped.
    """

    every: int
    action: Callable[[Snapshot], Any]
    records: bool = False


def execute(
    job: Job,
    hooks: Sequence[Hook] = (),
    checkpoint: Checkpoint | None = None,
    show: Callable[[float], None] | None = None,
) -> Snapshot:
    """Make the runs of `job`, from its checkpoint if there is one."""
    if checkpoint is None:
        return _Driver(job, hooks, None, None).run(show)
    if (done := checkpoint.finished()) is not None:
        return done
    with checkpoint.resumed() as saved:
        if saved is not None and saved.finished:
            return saved
        driver = _Driver(job, hooks, checkpoint, saved)
        del saved  # The driver lets go of it once the runs are on their devices.
        return driver.run(show)


class _Driver:
    def __init__(
        self, job: Job, hooks: Sequence[Hook], checkpoint: Checkpoint | None, saved: Snapshot | None
    ) -> None:
        self.job, self.hooks, self.checkpoint = job, hooks, checkpoint
        self.position = 0 if saved is None else saved.position
        self.evaluations = {} if saved is None else saved.evaluations
        if job.on_host and (saved is not None or job.continued is not None):
            message = "a host environment's state cannot be saved, so its episodes restart here"
            warnings.warn(message, RuntimeWarning, 6)
        self.runner = job.open(None if saved is None else saved.runs)
        self.just_resumed = self.position > 0
        self.overhead: float | None = None

    def run(self, show: Callable[[float], None] | None) -> Snapshot:
        work, saves = _meanwhile.get(), self.checkpoint is not None
        with _closing(self.runner), meanwhile(None), held_signals(saves) as signals:
            if self.checkpoint is not None:
                self.checkpoint.prepare()
            if work is not None:
                with suppress(Interrupted), interruptible():
                    work(self.job)
            snapshot, error = self._rounds(signals, show)
            held = bool(signals)
            if error is not None and not held:
                raise error
        if held:  # Still here, so the caller's own handler let the signal pass.
            raise KeyboardInterrupt
        return snapshot

    def _rounds(self, signals: list[int], show: Any) -> tuple[Snapshot, BaseException | None]:
        job, checkpoint, pace = self.job, self.checkpoint, _first_pace(self.job)
        segment, block = job.blueprint.segment, job.blueprint.block
        while True:
            marks, began = self._marks(), time.monotonic()
            goal = job.budget.aligned(self.position, self.position + pace, segment, block)
            plan = job.budget.plan(self.position, min([goal, *marks]), segment)
            batches, error = self.runner.advance(plan, began + 2 * ROUND_SECONDS + 0.01)
            self.position += batches
            _raise_faults(job, self.runner)
            fraction = _fraction_done(job, self.runner, self.position)
            wanted = checkpoint is not None and checkpoint.due
            seconds, due, signalled = highest(time.monotonic() - began, wanted, len(signals))
            _last_speed(job)[:] = [batches / max(seconds, 1e-6)]
            if signalled and not signals:
                signals.append(signal.SIGINT)  # Another process was told to stop.
            if show is not None:
                show(fraction)
            finished, leaving = fraction >= 1, bool(signalled) or error is not None
            if not (finished or leaving):
                pace = self._next_pace(batches, seconds)
            called = self._due_hooks(marks, finished)
            if not (finished or due or called or leaving):
                continue
            runs = self.runner.read(lambda run: run)
            device = str(job.blueprint.placement)
            snapshot = Snapshot(job, runs, self.position, self.evaluations, finished, device)
            stop = finished
            if called and not leaving:
                stop, error = _call(called, snapshot, stop)
            if called and (leaving or error is not None):  # A resumed job makes up for them.
                snapshot = dataclasses.replace(snapshot, finished=False)
            stop = stop or leaving or error is not None
            if checkpoint is not None and (due or stop):
                checkpoint.save(snapshot)
            if stop:
                return snapshot, error
            del runs, snapshot

    def _next_pace(self, batches: int, seconds: float) -> int:
        """Aim at `ROUND_SECONDS` of work, beyond what even an empty round costs."""
        if self.overhead is None and seconds > ROUND_SECONDS > 0 and batches:
            began = time.monotonic()
            self.runner.advance(Plan.empty(), began)
            _fraction_done(self.job, self.runner, self.position)
            (self.overhead,) = highest(time.monotonic() - began)
        overhead = self.overhead or 0
        growth = max(ROUND_SECONDS, overhead) / max(seconds - overhead, 1e-6)
        return max(1, int(batches * min(32, growth)))

    def _marks(self) -> list[int]:
        """Return the next position at which each hook is due."""
        marks = []
        for hook in self.hooks:
            period = -(-hook.every // self.job.budget.num_envs)
            again = self.just_resumed and hook.records
            marks.append(((self.position - again) // period + 1) * period)
        self.just_resumed = False
        return marks

    def _due_hooks(self, marks: list[int], finished: bool) -> list[Hook]:
        pairs = list(zip(self.hooks, marks, strict=True))
        if finished:
            # Runs that count episodes stand still once done, wherever this round ended.
            recorded = [mark for hook, mark in pairs if hook.records]
            self.position = min(self.job.budget.batches, *recorded or [self.position])
        return [hook for hook, mark in pairs if finished or self.position >= mark]


def _call(hooks: list[Hook], snapshot: Snapshot, stop: bool) -> tuple[bool, BaseException | None]:
    """Return whether to stop, and any error that is to be raised once the runs are saved."""
    try:
        with interruptible():
            for hook in hooks:
                stop = bool(highest(bool(hook.action(snapshot)))[0]) or stop
    except BaseException as error:
        if jax.process_count() > 1:
            raise
        return True, error
    return stop, None


@contextmanager
def _closing(runner: Runner) -> Iterator[None]:
    try:
        yield
    except BaseException:
        # Ctrl-C also kills an environment's workers, and their failure to close is no news.
        with suppress(Exception), warnings.catch_warnings(action="ignore"):
            runner.close()
        raise
    runner.close()


def _first_pace(job: Job) -> int:
    """Guess the batches in a short round. Users' code may take any time, and so may episodes."""
    if job.on_host or job.stacked.code or job.metrics:
        return 1
    if job.budget.episodes is None and jax.process_count() == 1 and (known := _last_speed(job)):
        return max(1, int(ROUND_SECONDS * known[0]))
    work = len(job.seed) * job.budget.num_envs * (100 + bytes_of(job.shapes.loop))
    return max(1, 10**9 // work)


def _last_speed(job: Job) -> list[float]:
    """Return where to keep the batches a second of the latest round of any job like this one."""
    return _speeds(weakref.ref(job.outline.trace), len(job.seed), job.blueprint.placement)


@lru_cache(maxsize=64)
def _speeds(*job: Any) -> list[float]:
    return []


def _fraction_done(job: Job, runner: Runner, position: int) -> float:
    budget = job.budget
    if budget.episodes is None or position >= budget.batches:
        return 1.0 if position >= budget.batches else min(position / budget.batches, 0.999)
    finished, diverged = runner.read(lambda run: (run.log.finished, run.log.diverged))
    return float(np.where(diverged, budget.episodes, finished.sum(1)).mean() / budget.episodes)


def _raise_faults(job: Job, runner: Runner) -> None:
    if job.shapes.loop.episode.fault is None:
        return
    faults = runner.read(lambda run: run.loop.episode.fault)
    diverged: Any = False
    if (faults.kind == INFINITE).any():
        diverged = job.recorder.diverged(runner.read(lambda run: run.log))[:, None]
    if found := faults.first_harmful(diverged):
        (run, _), fault = found
        problem = fault.describe(job.loops[0].env.spec)
        name = f" {job.env.name}" if job.on_host else ""
        raise ValueError(f"in run {job.seed[run]}, the environment{name} showed {problem}")
