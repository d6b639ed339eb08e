"""Cutting a sweep into jobs that fit in memory, and joining what they give."""

import dataclasses
import math
from collections.abc import Callable, Iterable, Iterator
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import jax
import numpy as np

from jsarsa.agents.base import Agent
from jsarsa.core.checks import check_count
from jsarsa.execution.job import MAX_RUNS, Job, make_budget, make_loop, run_numbers
from jsarsa.execution.layout import bytes_of
from jsarsa.execution.measuring import Measuring
from jsarsa.execution.memory import check_fits
from jsarsa.execution.metrics import Metrics, check_metrics, check_names
from jsarsa.execution.placement import Device, own_key
from jsarsa.execution.recorders import WINDOW_CURVES
from jsarsa.host.link import Link
from jsarsa.storage import archive
from jsarsa.studies.paths import at_point
from jsarsa.studies.points import Settings, labelled_points
from jsarsa.training.datasets import dataset
from jsarsa.values.linear import needs_remainders

if TYPE_CHECKING:
    import xarray

PART_BYTES = 2**29
"""The runs that are under way at one time hold no more than this."""
Folder = str | PathLike[str]


def part_file(folder: Folder, index: int) -> Path:
    return Path(folder, f"part-{index}.npz")


@dataclasses.dataclass(frozen=True)
class SweepPlan:
    """`parts` holds jobs, each with the rows of the results that it fills."""

    parts: list[tuple[Job, np.ndarray]]
    axes: dict[str, int]
    coordinates: dict[str, Any]

    @classmethod
    def of(
        cls,
        agent: Agent[Any],
        env: Any,
        key: jax.Array,
        settings: Settings,
        runs: int | range,
        num_envs: int | None,
        lengths: tuple[Any, ...],
        folder: Folder | None,
        metrics: Metrics | None = None,
        device: Device = None,
    ) -> SweepPlan:
        """`lengths` is `steps`, `episodes`, `window` and `max_steps`."""
        numbers = run_numbers(runs)
        runs = len(numbers)
        points, axes, coordinates = labelled_points(settings)
        total = check_count("settings × runs", len(points) * runs, high=MAX_RUNS)
        loops = [make_loop(*at_point(agent, env, point), num_envs) for point in points]
        if len(widths := {loop.num_envs for loop in loops}) > 1:
            raise ValueError(f"the environments come {sorted(widths)} at a time; give num_envs")
        budget = make_budget(loops[0], *lengths)
        size = 4 * total * budget.points

        def check_curves_fit(numbers: int) -> None:
            usual = 2 if budget.episodes else len(WINDOW_CURVES)
            advice = "keep fewer points, or sweep in parts"
            check_fits("the curves of this sweep", size * (usual + numbers), advice)

        check_curves_fit(0)
        key, metrics = own_key(key), check_metrics(metrics)
        parts: list[tuple[Job, np.ndarray]] = []
        # A stored sweep keeps its parts, although releases differ in how they would cut it.
        for alike in _grouped(range(len(loops)), lambda index: _structure(loops[index])):
            whole = _manifest(folder, len(parts)).get("settings") == len(alike)
            small = _grouped(alike, lambda index: needs_remainders(loops[index].agent))
            for indices in [alike] if whole else small:
                width = _manifest(folder, len(parts)).get("runs")
                chosen, first = [loops[index] for index in indices], np.zeros(1)
                every = Job(chosen, key, first, first, budget, metrics=metrics, device=device)
                if isinstance(every.recorder, Measuring):
                    check_names(metrics or {}, every.recorder.numbers, tuple(coordinates))
                    check_curves_fit(sum(map(math.prod, every.recorder.shapes.values())))
                for job in _jobs(every, numbers, width):
                    first_rows = np.array(indices)[job.setting] * runs
                    parts.append((job, first_rows + job.seed - numbers.start))
        return cls(parts, axes | {"run": runs}, coordinates | {"run": np.array(numbers)})

    def gathered(self, work: Callable[[int, Job], dict[str, np.ndarray]]) -> xarray.Dataset:
        """Join the columns that `work(index, job)` gives for each part."""
        columns, total = {}, int(np.prod(list(self.axes.values())))
        for index, (job, rows) in enumerate(self.parts):
            for name, values in work(index, job).items():
                if name not in columns:
                    blank = np.nan if values.dtype.kind == "f" else 0  # Not all may have a curve.
                    columns[name] = np.full((total, *values.shape[1:]), blank, values.dtype)
                columns[name][rows] = values
        budget = self.parts[0][0].budget
        steps = None if budget.episodes else budget.window_ends(budget.batches)
        return dataset(columns, self.axes, self.coordinates, budget, steps)


def _manifest(folder: Folder | None, index: int) -> dict[str, Any]:
    for suffix in ("", ".previous") if folder is not None else ():
        file = Path(f"{part_file(folder, index)}{suffix}")  # type: ignore[arg-type]
        try:
            return archive.read(file, "checkpoint", manifest_only=True).manifest
        except FileNotFoundError:
            break
        except archive.DamagedFile:
            continue
    return {}


def _structure(loop: Any) -> Any:
    """Return what loops must have in common to share a job."""
    leaves, structure = jax.tree.flatten(loop)
    return structure, isinstance(loop.env, Link) and loop.env.host, *map(np.shape, leaves)


def _grouped(indices: Iterable[int], trait: Callable[[int], Any]) -> list[list[int]]:
    groups: dict[Any, list[int]] = {}
    for index in indices:
        groups.setdefault(trait(index), []).append(index)
    return list(groups.values())


def _jobs(whole: Job, numbers: range, width: int | None) -> Iterator[Job]:
    loops, runs = whole.loops, len(numbers)
    size = len(loops) * runs
    if width is None:
        ends = map(jax.tree.leaves, (loops[0], loops[-1]))
        own = [np.asarray(x) for x, y in zip(*ends, strict=True) if x is not y]
        parts = -(-size // max(1, PART_BYTES // (bytes_of(whole.shapes) + bytes_of(own))))
        width = -(-size // parts)
    for first in range(0, size, width):
        # The last part repeats a run, so that all parts have one size and one compile.
        setting, seed = np.divmod(np.minimum(np.arange(first, first + width), size - 1), runs)
        yield dataclasses.replace(whole, setting=setting, seed=seed + numbers.start)
