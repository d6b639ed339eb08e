"""Sharing runs among the processes that `jax.distributed` has joined."""

import math
import os
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from jsarsa.core.arrays import is_key
from jsarsa.execution.budget import Plan
from jsarsa.execution.programs import Run
from jsarsa.execution.runner import Advance, CompiledRunner, Runner


def join_cluster() -> None:
    """Join the other hosts of a SLURM job or TPU pod. Call it before any other use of JAX.

    It is `jax.distributed.initialize()`, except that a host's only task uses all of its GPUs.
    """
    jax.distributed.initialize()
    tasks, hosts = map(os.environ.get, ("SLURM_NTASKS", "SLURM_STEP_NUM_NODES"))
    if tasks and tasks == hosts and "JAX_LOCAL_DEVICE_IDS" not in os.environ:
        # JAX takes each task to be meant for one GPU, and has hidden the others.
        for platform in ("cuda", "rocm"):
            jax.config.update(f"jax_{platform}_visible_devices", "all")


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


def _in_step(done: Advance) -> Advance:
    """All processes must stop at one position, so none can save what it has after an error."""
    if done.error is not None:
        raise done.error
    return done


class SpanningRunner(CompiledRunner):
    """Advances runs whose environments are shared out among the devices of all processes."""

    def put(self, tree: Any, shardings: Any) -> Any:
        def one(leaf: Any, sharding: Any) -> Any:
            if isinstance(leaf, jax.Array) and not leaf.is_fully_addressable:
                return jax.device_put(leaf, sharding)
            return jax.make_array_from_callback(leaf.shape, sharding, lambda at: leaf[at])

        return jax.tree.map(one, tree, jax.tree.broadcast(shardings, tree))

    def fetched(self, leaf: Any) -> np.ndarray:
        return _gather(jax.random.key_data(leaf) if is_key(leaf) else leaf)

    def advance(self, plan: Plan, deadline: float) -> Advance:
        return _in_step(super().advance(plan, deadline))


class ClusterRunner(Runner):
    """Advances this process's share of the runs, and reads everyone's."""

    def __init__(self, make: Callable[..., Runner], **per_run: Any) -> None:
        self.size = len(per_run["seed"])
        share = -(-self.size // jax.process_count())
        own = np.minimum(np.arange(share) + share * jax.process_index(), self.size - 1)
        self.local = make(**jax.tree.map(lambda leaf: leaf[own], per_run))

    def advance(self, plan: Plan, deadline: float) -> Advance:
        return _in_step(self.local.advance(plan, math.inf))

    def read(self, select: Callable[[Run], Any]) -> Any:
        return jax.tree.map(lambda leaf: leaf[: self.size], _gather(self.local.read(select)))

    def close(self) -> None:
        self.local.close()
