"""The checkpoints from which a job resumes."""

import time
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property, partial
from os import PathLike
from pathlib import Path
from typing import Any

import jax

from jsarsa.execution.cluster import highest, wait_for_all
from jsarsa.execution.identities import described_loops, identity_of
from jsarsa.execution.job import Job, check_runs_fit
from jsarsa.execution.memory import COPIES_TO_SAVE
from jsarsa.execution.programs import Run
from jsarsa.execution.snapshot import Evaluation, Snapshot
from jsarsa.execution.starts import loop_parts
from jsarsa.storage import archive
from jsarsa.storage.archive import Contents
from jsarsa.storage.files import locked, remove_drafts
from jsarsa.storage.identity import Identity
from jsarsa.storage.packing import packed, unpacked
from jsarsa.values.linear_state import with_ledgers_settled


def is_finished(path: Path) -> bool:
    try:
        return archive.read(path, "checkpoint", manifest_only=True).manifest["progress"]["finished"]
    except FileNotFoundError, archive.DamagedFile:
        return False


class Checkpoint:
    """A job's file. Beside it are the one before it, `.previous`, and a `.lock`.

    A new file is whole as `.next` before either of the others moves.
    """

    def __init__(
        self,
        path: str | PathLike[str],
        job: Job,
        seconds: float,
        evaluations: dict[str, int] | None = None,
    ) -> None:
        self.path, self.job, self.seconds = Path(path), job, seconds
        self.previous, self.next = Path(f"{path}.previous"), Path(f"{path}.next")
        self.evaluations = evaluations or {}
        self.next_time = time.monotonic() + seconds
        self.damaged = False

    @cached_property
    def identity(self) -> Identity:
        return identity_of(self.job, self.evaluations)

    def prepare(self) -> Identity:
        """Work the identity out now, and not when a signal is waiting for the file."""
        return self.identity

    def finished(self) -> Snapshot | None:
        """Return the job's results if it is done. That needs no lock, and no right to write."""
        try:
            return self.read() if is_finished(self.path) else None
        except archive.DamagedFile:
            return None

    def read(self) -> Snapshot:
        return self._read(self.path)

    @contextmanager
    def resumed(self) -> Iterator[Snapshot | None]:
        """Keep other jobs out, and give the newest good file's runs, or None if there is none."""
        check_runs_fit(len(self.job.seed), self.job.shapes, COPIES_TO_SAVE)
        with ExitStack() as stack:
            try:
                if jax.process_index() == 0:
                    stack.enter_context(locked(Path(f"{self.path}.lock"), self.path))
                    remove_drafts(self.path.parent, self.next.name)
                    if self.next.exists():
                        self._promote()
            except BaseException:
                highest(True)
                raise
            if highest(False)[0]:
                raise ValueError(f"the first process cannot write to {self.path}")
            if self.job.on_host:  # It makes copies of the environment, so before the job's own.
                self.prepare()
            yield self._newest()

    def _newest(self) -> Snapshot | None:
        if not self.path.exists():  # Whoever deleted it meant to start again.
            return None
        try:
            return self._read(self.path)
        except archive.DamagedFile as error:
            if not self.previous.exists():
                raise
            self.damaged = True
            warnings.warn(f"{error}; resuming from {self.previous}", RuntimeWarning, 2)
        return self._read(self.previous)

    def _read(self, path: Path) -> Snapshot:
        job, about = self.job, archive.read(path, "checkpoint", manifest_only=True).manifest
        self.identity.check(path, about["job"], described_loops(job))
        stored = archive.read(path, "checkpoint")
        progress, like = stored.manifest["progress"], job.shapes.loop
        found = partial(unpacked, path, stored, loop_parts(like), job.seed.shape)
        state, finished = found(), progress["finished"]
        if not finished and not (state.exact or job.on_host):
            message = f"{path} was written by another release; its episodes under way restart"
            warnings.warn(message, RuntimeWarning, 2)
        for name in state.dropped:
            warnings.warn(
                f"the {name} in {path} has another layout, and restarts", RuntimeWarning, 2
            )
        curves = {k.removeprefix("curves."): x for k, x in stored.arrays.items()}
        runs = Run(state.completed(like, *job.new_runs()), job.recorder.restored(curves))
        evaluations = {step: Evaluation(*rest) for step, *rest in progress["evaluations"]}

        def agents() -> Any:
            return found(resume=False).completed(like, *job.new_runs()).agent

        stored_agents = agents if finished else None
        position, device = progress["position"], progress.get("device", "an unrecorded device")
        return Snapshot(job, runs, position, evaluations, finished, device, stored_agents)

    @property
    def due(self) -> bool:
        return time.monotonic() >= self.next_time

    def save(self, snapshot: Snapshot) -> None:
        if jax.process_index() == 0:
            archive.write(self.next, *self._contents(snapshot))
            self._promote()
        wait_for_all()
        self.damaged, self.next_time = False, time.monotonic() + self.seconds

    def _promote(self) -> None:
        if self.path.exists() and not self.damaged:
            self.path.replace(self.previous)
        self.next.replace(self.path)

    def _contents(self, snapshot: Snapshot) -> Contents:
        state, budget = snapshot.runs.loop, self.job.budget
        agents = snapshot.agents if snapshot.finished else with_ledgers_settled(state.agent)
        manifest, arrays = packed(loop_parts(state), loop_parts(state._replace(agent=agents)))
        curves = self.job.recorder.stored(snapshot.runs.log, budget.points)
        evaluations = [(step, *found) for step, found in snapshot.evaluations.items()]
        progress = {"position": snapshot.position, "finished": snapshot.finished}
        manifest |= {
            "kind": "checkpoint",
            "runs": len(self.job.seed),
            "settings": len(self.job.loops),
        }
        manifest |= {
            "job": self.identity._asdict(),
            "progress": progress | {"evaluations": evaluations, "device": snapshot.device},
        }
        return Contents(manifest, arrays | {f"curves.{name}": x for name, x in curves.items()})
