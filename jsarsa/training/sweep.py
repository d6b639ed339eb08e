"""Training many settings at once."""

from collections.abc import Iterator
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import jax
import numpy as np

from jsarsa.agents.base import Agent
from jsarsa.core.checks import check_count, check_key, check_number
from jsarsa.training.budget import Budget
from jsarsa.training.checkpoints import Checkpoint
from jsarsa.training.datasets import dataset
from jsarsa.training.driver import execute
from jsarsa.training.evaluation import evaluate, warn_of_cuts
from jsarsa.training.job import MAX_RUNS, Job, make_budget, make_loop
from jsarsa.training.layout import bytes_of
from jsarsa.training.paths import at_point
from jsarsa.training.points import Settings, labelled_points
from jsarsa.training.progress import progress_bar
from jsarsa.training.snapshot import Snapshot, warn_of_failures

if TYPE_CHECKING:
    import xarray

PART_BYTES = 2**29
"""The runs that are under way at one time hold no more than this."""


def sweep(
    agent: Agent,
    env: Any,
    key: jax.Array,
    settings: Settings,
    *,
    episodes: int | None = None,
    steps: int | None = None,
    runs: int = 1,
    num_envs: int | None = None,
    window: int | None = None,
    max_steps: int | None = None,
    evaluate_episodes: int | None = None,
    checkpoint: str | PathLike[str] | None = None,
    checkpoint_seconds: float = 60.0,
    progress: bool = True,
) -> "xarray.Dataset":
    """Train `runs` agents at each setting. Run i has the same random stream in all of them.

    Settings that differ only in numbers share one compile. The other arguments are `train`'s.

    Args:
        settings: A grid, `{"q.step_size": [0.1, 0.5], "target": [Sampled(), Expected()]}`, or a
            list of points, `[{"q.step_size": 0.1}, ...]`. Paths into `env` start with `env.`.
        evaluate_episodes: Add `evaluation`, each run's mean greedy return after training.
        checkpoint: A folder for checkpoints, from which the same call resumes.

    Returns:
        The curves of `Result`, and `diverged` and `cut`. The axes are those of the grid, or
        `point`; then `run`; then `episode` or `step`.
    """
    runs = check_count("runs", runs)
    points, axes, coordinates = labelled_points(settings)
    total = check_count("settings × runs", len(points) * runs, high=MAX_RUNS)
    loops = [make_loop(*at_point(agent, env, point), num_envs) for point in points]
    budget = make_budget(loops[0], steps, episodes, window, max_steps)
    seconds = check_number("checkpoint_seconds", checkpoint_seconds, 0)
    if evaluate_episodes is not None:
        check_count("evaluate_episodes", evaluate_episodes)
    parts = list(_parts(loops, check_key(key), runs, budget))
    columns: dict[str, np.ndarray] = {}
    with progress_bar(progress) as show:
        for index, (job, rows) in enumerate(parts):
            file = None
            if checkpoint is not None:
                file = Checkpoint(Path(checkpoint, f"part-{index}.npz"), job.describe(), seconds)
            report = None if show is None else lambda done, i=index: show((i + done) / len(parts))
            for name, values in _columns(execute(job, (), file, report), evaluate_episodes).items():
                if name not in columns:
                    columns[name] = np.empty((total, *values.shape[1:]), values.dtype)
                columns[name][rows] = values
    warn_of_failures(columns["diverged"], columns["cut"])
    warn_of_cuts(columns.pop("cut episodes", np.zeros(0)))
    return dataset(columns, axes | {"run": runs}, coordinates, budget)


def _parts(
    loops: list[Any], key: jax.Array, runs: int, budget: Budget
) -> Iterator[tuple[Job, Any]]:
    """Give jobs that fit in memory, each with the rows of the results that it fills."""
    alike: dict[Any, list[int]] = {}
    for index, loop in enumerate(loops):
        leaves, structure = jax.tree.flatten(loop)
        alike.setdefault((structure, *map(np.shape, leaves)), []).append(index)
    for indices in alike.values():
        group, size = [loops[index] for index in indices], len(indices) * runs
        shapes = Job(group, key, np.zeros(1), np.zeros(1), budget).shapes
        own = [
            x
            for x, y in zip(*map(jax.tree.leaves, (group[0], group[-1])), strict=True)
            if x is not y
        ]
        run_bytes = bytes_of(shapes) + bytes_of([np.asarray(leaf) for leaf in own])
        parts = -(-size // max(1, PART_BYTES // run_bytes))
        width = -(-size // parts)
        for first in range(0, size, width):
            # The last part repeats a run, so that all parts have one size and one compile.
            setting, seed = np.divmod(np.minimum(np.arange(first, first + width), size - 1), runs)
            yield Job(group, key, setting, seed, budget), np.array(indices)[setting] * runs + seed


def _columns(snapshot: Snapshot, evaluate_episodes: int | None) -> dict[str, np.ndarray]:
    columns = snapshot.curves | {"diverged": snapshot.diverged, "cut": snapshot.cut}
    if evaluate_episodes is not None:
        returns, cut = evaluate(snapshot, snapshot.job.key, evaluate_episodes)
        columns |= {"evaluation": returns.mean(1), "cut episodes": cut}
    return columns
