"""Measuring agents without changing them."""

import warnings
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jsarsa.agents.base import Agent, Size, as_mask
from jsarsa.core.checks import check_count, check_key
from jsarsa.core.environment import Environment
from jsarsa.core.module import PyTree, static
from jsarsa.core.spec import Spec
from jsarsa.core.types import TimeStep, Transition, UpdateInfo
from jsarsa.policies import EpsilonGreedy
from jsarsa.training.budget import Budget
from jsarsa.training.driver import Hook, execute
from jsarsa.training.job import Job, Outcome, episode_allowance, make_loop

WIDTH = 10
"""The episodes of one agent that are played side by side."""
_EVALUATION_STREAM = 0xE7A1


class FrozenState(NamedTuple):
    agent: Any
    spec: Spec
    num_envs: int


class Frozen(Agent):
    """An agent that no longer learns. It is started from a state of `agent`, by `restart`."""

    agent: Agent
    greedy: bool = static()
    trained_envs: int = static()
    num_envs: int = static()

    @property
    def uses_next_action(self) -> bool:
        return False

    @property
    def sparse(self) -> bool:
        return self.agent.sparse

    def init(self, key: Array, spec: Spec, num_envs: int = 1) -> FrozenState:
        return self.restart(self.agent.init(key, spec, self.trained_envs))

    def restart(self, state: Any) -> FrozenState:
        if isinstance(state, FrozenState):
            return state
        return FrozenState(state, state.spec, Size(self.num_envs))

    def act(self, key: Array, state: FrozenState, obs: PyTree, mask: Any = None) -> Array:
        if not self.greedy:
            return self.agent.act(key, state.agent, obs, mask)
        preferences = self.agent.preferences(state.agent, obs)
        return EpsilonGreedy(0).sample(key, preferences, as_mask(mask, state.spec), obs, state.spec)

    def _update(self, state: FrozenState, batch: Transition) -> tuple[FrozenState, UpdateInfo]:
        return state, UpdateInfo(*[jnp.zeros_like(batch.reward)] * 3, None)  # type: ignore[call-arg]


class Limited(Environment):
    """An environment whose episodes are also truncated after `steps`."""

    env: Environment
    steps: Any

    @property
    def drawn_keys(self) -> bool:  # type: ignore[override]
        return self.env.drawn_keys

    @property
    def verified(self) -> bool:  # type: ignore[override]
        return self.env.verified

    @property
    def spec(self) -> Spec:
        return self.env.spec

    def reset(self, key: Array) -> tuple[PyTree, TimeStep]:
        state, timestep = self.env.reset(key)
        return (state, jnp.int32(0)), timestep

    def step(self, key: Array, state: Any, action: Array) -> tuple[PyTree, TimeStep]:
        (inner, timestep), time = self.env.step(key, state[0], action), state[1] + 1
        truncated = jnp.asarray(timestep.truncated, bool) | (time >= self.steps)
        return (inner, time), timestep._replace(truncated=truncated)


def evaluate(
    outcome: Outcome,
    key: Array,
    episodes: int,
    *,
    greedy: bool = True,
    max_steps: int | None = None,
) -> np.ndarray:
    """Return `[runs, episodes]` returns, and warn of episodes cut after `max_steps`."""
    job, episodes = outcome.job, check_count("episodes", episodes)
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
    curves = execute(Job(loops, key, job.setting, job.seed, budget, outcome.runs.loop.agent)).curves
    if cut := int((~(curves["lengths"] < limit)).sum()):
        warnings.warn(
            f"{cut} of {curves['lengths'].size} evaluation episodes did not end within "
            f"{allowed:,} steps and were cut; their returns count only the steps taken",
            RuntimeWarning,
            3,
        )
    return curves["returns"]


def evaluation_hook(every: int, episodes: int) -> Hook:
    """Record each run's mean greedy return, on streams that training never uses."""
    check_count("evaluate_episodes", episodes)

    def record(outcome: Outcome) -> None:
        key = jax.random.fold_in(outcome.job.key, len(outcome.evaluations))
        steps = outcome.position * outcome.job.budget.num_envs
        if steps not in outcome.evaluations:
            outcome.evaluations[steps] = evaluate(outcome, key, episodes).mean(1).tolist()

    return Hook(check_count("evaluate_every", every), record)
