"""Gathering one setting's runs from several finished jobs."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np

from jsarsa.core.arrays import to_numpy
from jsarsa.execution.job import Job
from jsarsa.execution.snapshot import Evaluation, Snapshot
from jsarsa.values.linear_state import has_remainders

type Rows = tuple[Snapshot, np.ndarray]


def joined(parts: Sequence[Rows]) -> Snapshot:
    """Return these rows of each snapshot, as if one job had made them."""
    first, rows = parts[0]
    if len(parts) == 1 and len(first.job.loops) == 1 and len(rows) == len(first.job.seed):
        return first

    def gathered(read: Callable[[Snapshot], Any]) -> Any:
        trees = [jax.tree.map(lambda x, own=own: to_numpy(x)[own], read(one)) for one, own in parts]
        return jax.tree.map(lambda *leaves: np.concatenate(leaves), *trees)

    def evaluation(step: int) -> Evaluation:
        arrays = gathered(lambda one: [x and np.array(x) for x in one.evaluations[step]])
        return Evaluation(*jax.tree.map(np.ndarray.tolist, arrays))

    old, runs, seed = first.job, gathered(lambda one: one.runs), gathered(lambda one: one.job.seed)
    loops, setting = [old.loops[old.setting[rows[0]]]], np.zeros(len(seed), np.int32)
    remainders = has_remainders(runs.loop.agent)
    job = Job(loops, old.key, setting, seed, old.budget, remainders=remainders, device=old.device)
    position = max(one.position for one, _ in parts)
    evaluations = {step: evaluation(step) for step in first.evaluations}
    agents = gathered(lambda one: one.agents)
    return Snapshot(job, runs, position, evaluations, True, first.device, lambda: agents)
