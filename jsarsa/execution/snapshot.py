"""What has come of a job's runs so far."""

import dataclasses
import warnings
from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jsarsa._xla.lanes import GROUP_BYTES
from jsarsa.agents.shortcuts import holds_back
from jsarsa.core.arrays import to_numpy, with_keys
from jsarsa.execution.job import Job
from jsarsa.execution.layout import bytes_of
from jsarsa.execution.programs import Run, restarting
from jsarsa.storage.layout import LEARNED, parts_of


class Evaluation(NamedTuple):
    """Each run's mean return, and its number of cut episodes, or None where that was not kept."""

    returns: list[float]
    cut: list[int] | None


@dataclasses.dataclass(frozen=True)
class Snapshot:
    """A job's runs after `position` batches, as NumPy arrays with a leading axis of runs.

    `device` names where they last ran. `stored_agents` gives the agents that a finished job's
    checkpoint holds.
    """

    job: Job
    runs: Run
    position: int
    evaluations: dict[int, Evaluation]
    finished: bool
    device: str
    stored_agents: Callable[[], Any] | None = None

    @cached_property
    def curves(self) -> dict[str, np.ndarray]:
        """What has happened: the windows that have begun, or the episodes of the furthest run."""
        budget = self.job.budget
        points = budget.points
        if budget.episodes is None:
            points = len(budget.window_ends(self.position))
        curves = self.job.recorder.curves(self.runs.log, points)
        if budget.episodes is None or self.finished:
            return curves
        played = np.flatnonzero(~np.isnan(curves["lengths"]).all(0))
        return {name: curve[:, : played.max(initial=-1) + 1] for name, curve in curves.items()}

    @property
    def agents_under_way(self) -> Any:
        """The agents' states as they are, with steps that still wait to be learned from."""
        return with_keys(self.runs.loop.agent, self.job.shapes.loop.agent)

    @cached_property
    def agents(self) -> Any:
        """The agents' states as if training ended here: nothing waits, and no weight lags."""
        states, like = self.runs.loop.agent, self.job.shapes.loop.agent
        if not holds_back(self.job.loops[0].agent, states):
            return with_keys(states, like)
        states = with_keys(self.stored_agents() if self.stored_agents else states, like)
        runs, setting = len(self.job.seed), self.job.setting.astype(np.int32)
        width = min(runs, max(1, GROUP_BYTES // bytes_of(like)))
        finished = jax.tree.map(lambda leaf: np.empty_like(to_numpy(leaf)), states)
        placement = self.job.blueprint.placement
        for first in range(0, runs, width):
            rows = np.minimum(np.arange(first, first + width), runs - 1)
            part = jax.tree.map(lambda leaf, rows=rows: leaf[rows], states)
            with jax.default_device(placement.own_device):
                part = restarting(placement.platform)(self.job.stacked, setting[rows], part)
            for whole, leaf in zip(*map(jax.tree.leaves, (finished, part)), strict=True):
                whole[rows] = to_numpy(leaf)
        return with_keys(finished, like)

    @cached_property
    def diverged(self) -> np.ndarray:
        # The last update can spoil a weight that no error has been read from yet.
        diverged = self.job.recorder.diverged(self.runs.log)
        learned = [part.value for part in parts_of(self.runs.loop.agent) if part.role == LEARNED]
        for leaf in jax.tree.leaves(learned):
            if jnp.issubdtype(leaf.dtype, jnp.floating) and not np.isfinite(leaf).all():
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
            warnings.warn(f"{failed.sum()} of {failed.size} runs {problem}", RuntimeWarning, 5)
