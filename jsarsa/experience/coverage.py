"""Following a policy through a log's own counts, to see where it leaves what the log shows."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from jsarsa.experience.log import Experience, cells_of

MOST_STEPS = 100_000


class Coverage(NamedTuple):
    """`unseen` is the discounted chance of coming to a pair that is not in the log.

    `earned` is the discounted reward until then.
    """

    unseen: float
    earned: float


def coverage(log: Experience, policy: np.ndarray, discount: float) -> Coverage:
    """`policy` holds `[cells, actions]` probabilities."""
    steps, cells = log.transitions, cells_of(log)
    size = len(cells.counts)
    weight = (policy / np.maximum(cells.counts, 1))[cells.here, steps.action]
    flow = discount * np.where(steps.terminated, 0, weight), (cells.there, cells.here)
    moves = sparse.csr_array(flow, shape=(size, size))
    now = np.bincount(cells.here[log.starts], minlength=size) / len(log.starts)
    visits = np.zeros(size)
    for _ in range(MOST_STEPS):
        visits, now = visits + now, moves @ now
        if not now.sum() > 1e-9:
            break
    unseen = visits @ np.where(cells.counts, 0, policy).sum(1)
    return Coverage(float(unseen), float(visits[cells.here] @ (weight * steps.reward)))
