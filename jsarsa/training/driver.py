"""Carrying a job out in short rounds, between which Python can answer and save."""

import dataclasses
import signal
import time
import warnings
from collections.abc import Callable, Sequence
from contextlib import closing
from typing import Any

import jax
import numpy as np

from jsarsa.training.checkpoints import Checkpoint
from jsarsa.training.cluster import highest
from jsarsa.training.job import Job
from jsarsa.training.layout import bytes_of
from jsarsa.training.runner import Runner
from jsarsa.training.signals import held_signals
from jsarsa.training.snapshot import Snapshot

ROUND_SECONDS = 0.25


@dataclasses.dataclass(frozen=True)
class Hook:
    """Calls `action` after each `every` steps, and at the end. A true result stops the job."""

    every: int
    action: Callable[[Snapshot], Any]


def execute(
    job: Job,
    hooks: Sequence[Hook] = (),
    checkpoint: Checkpoint | None = None,
    show: Callable[[float], None] | None = None,
) -> Snapshot:
    """Make the runs of `job`, from its checkpoint if there is one."""
    budget, position, saved = job.budget, 0, None
    evaluations: dict[int, list[float]] = {}
    if checkpoint is not None and (found := checkpoint.load(job.shapes, len(job.seed))):
        progress, saved = found
        position, evaluations = progress["position"], dict(progress["evaluations"])
        if progress["finished"]:
            return Snapshot(job, saved, position, evaluations)
    if job.on_host and (saved is not None or job.continued is not None):
        message = "a host environment's state cannot be saved, so its episodes restart here"
        warnings.warn(message, RuntimeWarning, 3)

    periods = [-(-hook.every // budget.num_envs) for hook in hooks]
    # Guessed from the state's size, so that even the first round is short.
    pace = max(1, 10**9 // (len(job.seed) * budget.num_envs * (100 + bytes_of(job.shapes.loop))))
    with closing(job.open(saved)) as runner, held_signals(checkpoint is not None) as signals:
        while True:
            marks = [(position // period + 1) * period for period in periods]
            began, start = time.monotonic(), position
            plan, position = budget.plan(position, min([position + pace, *marks]))
            runner.advance(plan)
            _raise_faults(job, runner)
            fraction = _fraction_done(job, runner, position)
            wanted = checkpoint is not None and (checkpoint.due or bool(signals))
            seconds, due, signalled = highest(time.monotonic() - began, wanted, len(signals))
            pace = max(1, int((position - start) * min(32, ROUND_SECONDS / max(seconds, 1e-6))))
            finished = stop = fraction >= 1
            if finished and marks:
                # Runs that count episodes stand still once done, wherever this round ended.
                position = budget.plan(position, min(marks))[1]
            if show is not None:
                show(fraction)
            called = [
                hook
                for hook, mark in zip(hooks, marks, strict=True)
                if finished or position >= mark
            ]
            if not (finished or due or called):
                continue
            snapshot = Snapshot(job, runner.read(lambda run: run), position, evaluations)
            for hook in called:
                stop = bool(highest(bool(hook.action(snapshot)))[0]) or stop
            if checkpoint is not None and (due or stop):
                progress = {"position": position, "finished": finished}
                checkpoint.save(
                    progress | {"evaluations": list(evaluations.items())}, snapshot.runs
                )
            if signalled and not signals:
                signals.append(signal.SIGINT)  # Another process was told to stop.
            if stop or signalled:
                break
    if signalled:  # Still here, so the caller's own handler let the signal pass.
        raise KeyboardInterrupt
    return snapshot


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
    if faults.kind.any():
        run, env = np.argwhere(faults.kind)[0]
        fault = jax.tree.map(lambda column: column[run, env], faults)
        problem = fault.describe(job.loops[0].env.spec)
        raise ValueError(f"in run {job.seed[run]}, the environment showed {problem}")
