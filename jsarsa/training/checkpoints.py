"""The checkpoints from which a job resumes."""

import time
import warnings
from os import PathLike
from pathlib import Path
from typing import Any

import jax

from jsarsa.core.module import PyTree
from jsarsa.training import archive
from jsarsa.training.cluster import wait_for_all
from jsarsa.training.description import check_matches


class Checkpoint:
    """A job's file, and the one before it, which has `.previous` added to its name."""

    def __init__(self, path: str | PathLike[str], job: dict[str, str], seconds: float) -> None:
        self.path, self.previous = Path(path), Path(f"{path}.previous")
        self.job, self.seconds = job, seconds
        self.next_time = time.monotonic() + seconds
        self.damaged = False

    def load(self, like: PyTree, runs: int) -> tuple[dict[str, Any], PyTree] | None:
        """Return the progress and runs of the newest good file, or None if there is no file."""
        candidates = [path for path in (self.path, self.previous) if path.exists()]
        for path in candidates:
            try:
                manifest, arrays = archive.read(path, "checkpoint")
            except archive.DamagedFile as error:
                if path == candidates[-1]:
                    raise
                self.damaged = True
                warnings.warn(f"{error}; resuming from {self.previous}", RuntimeWarning, 2)
                continue
            check_matches(path, manifest["job"], self.job)
            return manifest["progress"], archive.fill(path, arrays, like, (runs,))
        return None

    @property
    def due(self) -> bool:
        return time.monotonic() >= self.next_time

    def save(self, progress: dict[str, Any], runs: PyTree) -> None:
        if jax.process_index() == 0:
            manifest = {"kind": "checkpoint", "job": self.job, "progress": progress}
            archive.write(self.path, manifest, runs, None if self.damaged else self.previous)
        wait_for_all()
        self.damaged, self.next_time = False, time.monotonic() + self.seconds
