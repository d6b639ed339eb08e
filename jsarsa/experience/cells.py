"""Sorting a log's observations into cells, in which actions can be counted.

Each finite state is a cell. Other observations are halved again and again, each time along the
number that best tells the logged actions apart, as that is where some are likeliest to be missing.
"""

from typing import NamedTuple

import jax
import numpy as np

from jsarsa.core.module import PyTree
from jsarsa.core.spec import Discrete, Spec
from jsarsa.core.types import Transition

ROWS_PER_ACTION = 100
"""Enough for a pooled cell to show an action that the logging policy takes only now and then."""
MOST_POOLED, MOST_NUMBERS, SAMPLE = 1024, 64, 2000


class Cells(NamedTuple):
    """The cell of each row's s and s', and the `[cells, actions]` rows of each pair.

    `states` gives each cell's number in a finite spec, and is None where cells are pooled.
    """

    here: np.ndarray
    there: np.ndarray
    counts: np.ndarray
    states: np.ndarray | None

    @classmethod
    def of(cls, spec: Spec, steps: Transition) -> Cells:
        later = jax.tree.map(np.copy, steps.next_obs) if steps.terminated.any() else steps.next_obs
        for ours, own in zip(*map(jax.tree.leaves, (later, steps.obs)), strict=True):
            ours[steps.terminated] = own[steps.terminated]  # A terminal one may be anything.
        states = None
        if spec.num_states is None:
            here, there = _pooled(spec, steps, later)
        else:
            here, there = (state_indices(spec, obs) for obs in (steps.obs, later))
            states = np.arange(min(spec.num_states, len(here) + 1))
            if spec.num_states > len(states):
                states, both = np.unique(np.append(here, there), return_inverse=True)
                here, there = np.split(both, 2)
        shape = 1 + max(here.max(), there.max()), spec.num_actions
        pairs = here.astype(np.intp) * shape[1] + steps.action
        counts = np.bincount(pairs, minlength=shape[0] * shape[1]).reshape(shape)
        return cls(here, there, counts, None if states is None else states[: shape[0]])

    @property
    def frequencies(self) -> np.ndarray:
        """How often each action was taken in each cell; where none was, in the whole log."""
        counts = np.where(self.counts.any(1, keepdims=True), self.counts, self.counts.sum(0))
        return counts / counts.sum(1, keepdims=True)


def state_indices(spec: Spec, obs: PyTree) -> np.ndarray:
    if isinstance(spec.obs, Discrete) and not spec.obs.shape:
        return obs
    return np.asarray(jax.jit(jax.vmap(spec.state_index))(obs))


def _numbers(obs: PyTree) -> list[np.ndarray]:
    columns = [x for leaf in jax.tree.leaves(obs) for x in leaf.reshape(len(leaf), -1).T]
    return columns[:: -(-len(columns) // MOST_NUMBERS)]


def _pooled(spec: Spec, steps: Transition, later: PyTree) -> tuple[np.ndarray, np.ndarray]:
    size, sides = len(steps.action), (_numbers(steps.obs), _numbers(later))
    least = max(ROWS_PER_ACTION * spec.num_actions, size // MOST_POOLED)
    cells, waiting, count = np.zeros((2, size), np.int32), [(np.arange(size),) * 2], 0
    while waiting:
        rows = waiting.pop()
        sample = rows[0][:: -(-len(rows[0]) // SAMPLE)]
        numbers = [column[sample] for column in sides[0]]
        if (cut := _best_cut(numbers, steps.action[sample], least / len(rows[0]))) is None:
            cells[0, rows[0]], cells[1, rows[1]], count = count, count, count + 1
            continue
        low = [side[cut[0]][own] <= cut[1] for side, own in zip(sides, rows, strict=True)]
        waiting += [(rows[0][low[0]], rows[1][low[1]]), (rows[0][~low[0]], rows[1][~low[1]])]
    return cells[0], cells[1]


def _best_cut(
    numbers: list[np.ndarray], action: np.ndarray, least: float
) -> tuple[int, float] | None:
    """Return a number and its threshold, which leaves a share of `least` on both sides."""
    best, found = 0.0, None
    for index, values in enumerate(numbers):
        for threshold in np.unique(np.quantile(values.astype(float), [0.25, 0.5, 0.75])):
            low = values <= threshold
            if least <= low.mean() <= 1 - least:
                counts = [np.bincount(action[side]) for side in (low, ~low)]
                purity = sum((side**2).sum() / side.sum() for side in counts)
                best, found = max((best, found), (purity, (index, threshold)), key=lambda x: x[0])
    return found
