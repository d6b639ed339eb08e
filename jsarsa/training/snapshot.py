"""What has come of a job's runs so far."""

import dataclasses
import warnings
from functools import cached_property

import jax
import numpy as np

from jsarsa.training.job import Job
from jsarsa.training.programs import Run


@dataclasses.dataclass(frozen=True)
class Snapshot:
    """A job's runs after `position` batches, as NumPy arrays with a leading axis of runs."""

    job: Job
    runs: Run
    position: int
    evaluations: dict[int, list[float]]

    @cached_property
    def curves(self) -> dict[str, np.ndarray]:
        return self.job.budget.recorder().curves(self.runs.log, self.job.budget.points)

    @cached_property
    def diverged(self) -> np.ndarray:
        # The last update can spoil a weight that no error has been read from yet.
        diverged = self.runs.log.diverged.copy()
        for leaf in jax.tree.leaves(self.runs.loop.agent):
            if leaf.dtype.kind == "f" and not np.isfinite(leaf).all():
                diverged |= ~np.isfinite(leaf).reshape(len(leaf), -1).all(1)
        return diverged

    @cached_property
    def cut(self) -> np.ndarray:
        budget = self.job.budget
        if budget.episodes is None or self.position < budget.batches:
            return np.zeros_like(self.diverged)
        return (self.runs.log.finished.sum(1) < budget.episodes) & ~self.diverged


def warn_of_failures(diverged: np.ndarray, cut: np.ndarray) -> None:
    for failed, problem in (
        (diverged, "diverged, and are marked in `diverged`; try a smaller step size"),
        (cut, "reached max_steps before finishing their episodes, and are marked in `cut`"),
    ):
        if failed.any():
            warnings.warn(f"{failed.sum()} of {failed.size} runs {problem}", RuntimeWarning, 3)
