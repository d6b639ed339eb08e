"""Measuring agents without changing them."""

import warnings
from typing import NamedTuple

import jax
import numpy as np
from jax import Array

from jsarsa.agents.frozen import Frozen
from jsarsa.core.checks import check_count, check_key
from jsarsa.envs.limited import Limited
from jsarsa.training.budget import Budget
from jsarsa.training.driver import Hook, execute
from jsarsa.training.job import Job, episode_allowance, make_loop
from jsarsa.training.snapshot import Snapshot

WIDTH = 10
"""The episodes of one agent that are played side by side."""
_EVALUATION_STREAM = 0xE7A1


class Played(NamedTuple):
    """`[runs, episodes]` returns, and the step at which each episode was cut, or 0."""

    returns: np.ndarray
    cut: np.ndarray


def warn_of_cuts(cut: np.ndarray) -> None:
    if cut.any():
        warnings.warn(
            f"{np.count_nonzero(cut)} of {cut.size} evaluation episodes did not end within "
            f"{cut.max():,} steps and were cut; their returns count only the steps taken",
            RuntimeWarning,
            3,
        )


def evaluate(
    snapshot: Snapshot,
    key: Array,
    episodes: int,
    *,
    greedy: bool = True,
    max_steps: int | None = None,
) -> Played:
    """Play `episodes` for each run, each cut after `max_steps`."""
    job, episodes = snapshot.job, check_count("episodes", episodes)
    env, trained_envs = job.loops[0].env, job.budget.num_envs
    allowed = episode_allowance(env) if max_steps is None else max_steps
    limit = check_count("max_steps", allowed, high=2**31 - 2) + 1
    num_envs = env.width if job.on_host else min(episodes, WIDTH)
    loops = [
        make_loop(
            Frozen(loop.agent, greedy, trained_envs, num_envs),
            loop.env.limited(limit) if job.on_host else Limited(loop.env, limit),
            num_envs,
        )
        for loop in job.loops
    ]
    budget = Budget.of_episodes(episodes, num_envs, (episodes + num_envs) * (limit + 1))
    # Folded, so that the key that was trained with does not replay the training's episodes.
    key = jax.random.fold_in(check_key(key), _EVALUATION_STREAM)
    curves = execute(
        Job(loops, key, job.setting, job.seed, budget, snapshot.runs.loop.agent)
    ).curves
    return Played(curves["returns"], np.where(curves["lengths"] < limit, 0, limit - 1))


def evaluation_hook(every: int, episodes: int, cuts: list[np.ndarray]) -> Hook:
    """Record each run's mean greedy return, on streams that training never uses.

    `cuts` collects the episodes that were cut, for one warning at the end.
    """
    check_count("evaluate_episodes", episodes)

    def record(snapshot: Snapshot) -> None:
        key = jax.random.fold_in(snapshot.job.key, len(snapshot.evaluations))
        steps = snapshot.position * snapshot.job.budget.num_envs
        if steps not in snapshot.evaluations:
            returns, cut = evaluate(snapshot, key, episodes)
            snapshot.evaluations[steps] = returns.mean(1).tolist()
            cuts.append(cut)

    return Hook(check_count("evaluate_every", every), record)
