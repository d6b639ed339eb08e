"""Measuring agents without changing them."""

import warnings
from contextlib import AbstractContextManager
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array

from jsarsa.agents.frozen import Frozen
from jsarsa.core.checks import check_count
from jsarsa.execution.budget import Budget
from jsarsa.execution.driver import Hook, execute, meanwhile
from jsarsa.execution.job import Job
from jsarsa.execution.placement import outside_any_mesh, own_key
from jsarsa.execution.runner import compile_ahead
from jsarsa.execution.snapshot import Evaluation, Snapshot
from jsarsa.loops.evaluate import EVALUATION_STREAM, episode_allowance
from jsarsa.loops.loop import LimitedLoop
from jsarsa.values.linear_state import has_remainders

WIDTH = 10
"""The episodes of one agent that are played side by side."""


class Played(NamedTuple):
    """`[runs, episodes]` returns, and the step at which each episode was cut, or 0."""

    returns: np.ndarray
    cut: np.ndarray


def warn_of_cuts(cut: np.ndarray, stacklevel: int = 5) -> None:
    if cut.any():
        warnings.warn(
            f"{np.count_nonzero(cut)} of {cut.size} evaluation episodes did not end within "
            f"{cut.max():,} steps and were cut; their returns count only the steps taken",
            RuntimeWarning,
            stacklevel,
        )


@outside_any_mesh()
def evaluate_runs(
    job: Job,
    agents: Any,
    key: Array,
    episodes: int,
    *,
    greedy: bool = True,
    max_steps: int | None = None,
) -> Played:
    """Play `episodes` with the `agents` of each of a job's runs, each cut after `max_steps`."""
    playing = _playing(job, agents, key, episodes, greedy, max_steps)
    curves = execute(playing).curves
    return Played(curves["returns"], np.where(curves["lengths"] < 0, playing.loops[0].limit, 0))


def evaluation_ahead(episodes: int | None) -> AbstractContextManager[Any]:
    """Return a context in which a job compiles its evaluation beside its own programs."""

    def prepare(job: Job) -> None:
        if episodes is not None:
            agent = job.shapes.loop.agent
            playing = _playing(job, agent, job.key, episodes, True, None)
            compile_ahead(playing.blueprint, len(job.seed), agent)

    return meanwhile(prepare)


def _playing(
    job: Job, agents: Any, key: Array, episodes: int, greedy: bool, max_steps: int | None
) -> Job:
    episodes, env = check_count("episodes", episodes), job.env
    allowed = max(episode_allowance(loop.env) for loop in job.loops)
    limit = check_count("max_steps", allowed if max_steps is None else max_steps, high=2**31 - 1)
    num_envs = env.width if job.on_host else min(episodes, WIDTH)

    def playing(loop: Any) -> Any:
        frozen = Frozen(loop.agent, greedy, loop.env.spec, job.budget.num_envs)
        return LimitedLoop(frozen, loop.env, num_envs, limit)

    # A copy of a vector environment can wait for the others as long as it plays.
    budget = Budget.of_episodes(episodes, num_envs, (episodes + num_envs) * 2 * (limit + 1))
    key = jax.random.fold_in(own_key(key), EVALUATION_STREAM)
    loops, remainders = list(map(playing, job.loops)), has_remainders(agents)
    return Job(
        loops, key, job.setting, job.seed, budget, agents, None, remainders, device=job.device
    )


def evaluation_hook(every: int, episodes: int, cuts: list[np.ndarray]) -> Hook:
    """Record each run's mean greedy return, on streams that training never uses.

    `cuts` collects the episodes that were cut, for one warning at the end.
    """
    check_count("evaluate_episodes", episodes)

    def record(snapshot: Snapshot) -> None:
        job = snapshot.job
        key = jax.random.fold_in(job.key, len(snapshot.evaluations))
        if (steps := snapshot.position * job.budget.num_envs) not in snapshot.evaluations:
            agents = snapshot.agents if snapshot.finished else snapshot.agents_under_way
            returns, cut = evaluate_runs(job, agents, key, episodes)
            found = Evaluation(returns.mean(1).tolist(), np.count_nonzero(cut, 1).tolist())
            snapshot.evaluations[steps] = found
            cuts.append(cut)

    return Hook(check_count("evaluate_every", every), record, records=True)


def evaluation_columns(
    job: Job, agents: Any, episodes: int, cuts: list[np.ndarray]
) -> dict[str, np.ndarray]:
    """Return a dataset's columns for the final evaluation, and add its cut episodes to `cuts`."""
    returns, cut = evaluate_runs(job, agents, job.key, episodes)
    cuts.append(cut)
    return {"evaluation": returns.mean(1), "evaluation_cut": np.count_nonzero(cut, 1)}
