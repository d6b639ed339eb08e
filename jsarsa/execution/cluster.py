"""Sharing runs among the processes that `jax.distributed` has joined."""

import math
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from jsarsa.execution.budget import Plan
from jsarsa.execution.programs import Run
from jsarsa.execution.runner import Advance, Runner


def _gather(tree: Any) -> Any:
    from jax.experimental.multihost_utils import process_allgather

    return process_allgather(tree, tiled=True)


def highest(*numbers: float) -> list[float]:
    """Return each number's largest value over all processes, so that they decide alike."""
    if jax.process_count() == 1:
        return list(numbers)
    return _gather(np.array([numbers], np.float32)).max(0).tolist()


def wait_for_all() -> None:
    highest(0)


class ClusterRunner(Runner):
    """Advances this process's share of the runs, and reads everyone's."""

    def __init__(self, make: Callable[..., Runner], **per_run: Any) -> None:
        self.size = len(per_run["seed"])
        share = -(-self.size // jax.process_count())
        own = np.minimum(np.arange(share) + share * jax.process_index(), self.size - 1)
        self.local = make(**jax.tree.map(lambda leaf: leaf[own], per_run))

    def advance(self, plan: Plan, deadline: float) -> Advance:
        done = self.local.advance(plan, math.inf)  # All must stop at one position.
        if done.error is not None:
            raise done.error
        return done

    def read(self, select: Callable[[Run], Any]) -> Any:
        return jax.tree.map(lambda leaf: leaf[: self.size], _gather(self.local.read(select)))

    def close(self) -> None:
        self.local.close()
