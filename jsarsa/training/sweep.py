"""Training many settings at once."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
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
from jsarsa.training.evaluation import evaluate
from jsarsa.training.job import MAX_RUNS, Job, Outcome, make_budget, make_loop, warn_of_failures
from jsarsa.training.layout import bytes_of
from jsarsa.training.points import at_point, label
from jsarsa.training.progress import progress_bar

if TYPE_CHECKING:
    import xarray

PART_BYTES = 2**29
"""The runs that are under way at one time hold no more than this."""
MAX_SETTINGS = 10**6

Settings = Mapping[str, Sequence[Any]] | Sequence[Mapping[str, Any]]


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
    points, axes, coordinates = _points(settings)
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
    return dataset(columns, axes | {"run": runs}, coordinates, budget)


def expand(settings: Settings) -> list[dict[str, Any]]:
    """Return every point, in the order of the dataset's axes."""
    if not isinstance(settings, Mapping):
        points = [dict(point) for point in settings]
        if not points or any(point.keys() != points[0].keys() for point in points):
            raise ValueError(
                "a list of points must not be empty, and each must name the same paths"
            )
        return points
    for name, values in settings.items():
        if isinstance(values, str) or not hasattr(values, "__len__") or not len(values):
            raise ValueError(f"{name} needs a list of values to try, got {values!r}")
    check_count("the grid's size", math.prod(map(len, settings.values())), high=MAX_SETTINGS)
    return [dict(zip(settings, row, strict=True)) for row in itertools.product(*settings.values())]


def _labels(values: Sequence[Any]) -> np.ndarray:
    labels = [label(value.item() if isinstance(value, jax.Array) else value) for value in values]
    return np.array(labels, str if any(isinstance(one, str | bool) for one in labels) else None)


def _points(settings: Settings) -> tuple[list[dict[str, Any]], dict[str, int], dict[str, Any]]:
    points = expand(settings)
    if not isinstance(settings, Mapping):
        columns = {
            name: ("point", _labels([point[name] for point in points])) for name in points[0]
        }
        return points, {"point": len(points)}, columns
    coordinates = {name: _labels(values) for name, values in settings.items()}
    for name, labels in coordinates.items():
        if len(set(labels.tolist())) < len(labels):
            raise ValueError(f"{name} lists a value twice: {labels.tolist()}")
    return points, {name: len(labels) for name, labels in coordinates.items()}, coordinates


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


def _columns(outcome: Outcome, evaluate_episodes: int | None) -> dict[str, np.ndarray]:
    columns = outcome.curves | {"diverged": outcome.diverged, "cut": outcome.cut}
    if evaluate_episodes is not None:
        columns["evaluation"] = evaluate(outcome, outcome.job.key, evaluate_episodes).mean(1)
    return columns
