"""A set of runs to be made."""

import dataclasses
from collections.abc import Sequence
from functools import cached_property, partial
from typing import Any

import jax
import numpy as np

from jsarsa.agents.base import Agent
from jsarsa.agents.frozen import Frozen
from jsarsa.core.checks import check_count, check_type
from jsarsa.core.environment import require_compiled
from jsarsa.core.schedules import follows_budget
from jsarsa.execution.budget import Budget
from jsarsa.execution.cluster import ClusterRunner, SpanningRunner
from jsarsa.execution.compiling import Blueprint, Outline
from jsarsa.execution.layout import bytes_of
from jsarsa.execution.measuring import Measuring
from jsarsa.execution.memory import COPIES, check_fits
from jsarsa.execution.metrics import Metrics, check_names, logged_numbers, traced_metrics
from jsarsa.execution.placement import Device, place
from jsarsa.execution.programs import Run, start_loop
from jsarsa.execution.recorders import Recorder
from jsarsa.execution.runner import CompiledRunner, Runner
from jsarsa.execution.stacking import StackedLoops, stack_loops
from jsarsa.host.environment import HostEnvironment, link_to
from jsarsa.host.link import Link
from jsarsa.loops.evaluate import episode_allowance
from jsarsa.loops.loop import Loop
from jsarsa.storage.trials import Trial, trials
from jsarsa.values.linear import needs_remainders

MAX_RUNS = 10**8


def run_numbers(runs: int | range) -> range:
    if not isinstance(runs, range):
        return range(check_count("runs", runs, high=MAX_RUNS))
    if runs.step != 1 or not 0 <= runs.start < runs.stop <= MAX_RUNS:
        raise ValueError(f"runs must count up by 1, between 0 and {MAX_RUNS:,}; got {runs}")
    return runs


def make_loop(agent: Agent[Any], env: Any, num_envs: int | None) -> Any:
    check_type("train(agent, env, key): agent", agent, Agent)
    if isinstance(env, HostEnvironment):
        return Loop(agent, link_to(env), env.width if num_envs is None else num_envs)
    require_compiled(env, "train")
    return Loop(agent, env, 1 if num_envs is None else num_envs)


def make_budget(loop: Any, steps: Any, episodes: Any, window: Any, max_steps: Any) -> Budget:
    if (steps is None) == (episodes is None):
        raise ValueError("give either steps= or episodes=")
    if steps is not None:
        if max_steps is not None:
            raise ValueError("max_steps caps a run of episodes=; with steps= it has no meaning")
        return Budget.of_steps(steps, loop.num_envs, window)
    if window is not None:
        raise ValueError("window divides a run of steps=; with episodes= every episode is kept")
    if max_steps is None:
        # The first episodes of each environment are random walks, and far longer than the rest.
        spare = 1000 * loop.num_envs
        max_steps = (check_count("episodes", episodes) + spare) * episode_allowance(loop.env)
    return Budget.of_episodes(episodes, loop.num_envs, max_steps)


@dataclasses.dataclass(frozen=True)
class Job:
    """Run i follows `loops[setting[i]]` on the stream numbered `seed[i]`, from `key`.

    Runs start from the loop states in `continued`, or else the agents' states in `agents`.
    `remainders` is true where those keep remainders, whatever the step sizes are now.
    """

    loops: Sequence[Any]
    key: jax.Array
    setting: np.ndarray
    seed: np.ndarray
    budget: Budget
    agents: Any = None
    continued: Any = None
    remainders: bool = False
    metrics: Metrics | None = None
    device: Device = None
    stacked: StackedLoops = None  # type: ignore[assignment]
    recorder: Recorder = None  # type: ignore[assignment]
    outline: Outline = None  # type: ignore[assignment]

    def __post_init__(self) -> None:
        if self.stacked is None:  # Else all three are handed on by `dataclasses.replace`.
            remainders = self.remainders or any(needs_remainders(x.agent) for x in self.loops)
            # First, so that numbers that programs cannot hold are refused before any tracing.
            stacked = stack_loops(self.loops, (), remainders=remainders)
            code = tuple(trial.digest() for trial in self.trials)
            agent = self.loops[0].agent
            spans = follows_budget(agent) and not isinstance(agent, Frozen)
            budget = self.budget.counts if spans else None
            vars(self)["stacked"] = stacked.replace(code=code, budget=budget)
            vars(self)["recorder"] = recorder = self._recorder()
            vars(self)["outline"] = Outline.of(self.stacked, recorder, self.key)

    def _recorder(self) -> Recorder:
        base = self.budget.recorder()
        # Only users' code logs anything unasked, and finding out takes a trace.
        if isinstance(self.loops[0].agent, Frozen) or (
            self.metrics is None and not self.stacked.code
        ):
            return base
        like = Outline.of(self.stacked, base, self.key).shapes.loop
        numbers = logged_numbers(self.loops[0], self.stacked, like, asked=self.metrics is not None)
        check_names(self.metrics or {}, numbers)
        metrics = traced_metrics(self.metrics or {}, self.stacked, like)
        return Measuring(base, metrics, numbers) if metrics or numbers else base

    @property
    def shapes(self) -> Run:
        return self.outline.shapes

    @property
    def on_host(self) -> bool:
        return isinstance(self.loops[0].env, Link)

    @property
    def env(self) -> Any:
        """The first setting's environment, as it was given."""
        return self.loops[0].env.host if self.on_host else self.loops[0].env

    @property
    def trials(self) -> list[Trial]:
        loop = self.loops[0]
        agent = loop.agent.agent if isinstance(loop.agent, Frozen) else loop.agent
        num_envs = getattr(loop.agent, "trained_envs", loop.num_envs)
        return list(trials(agent, loop.env, num_envs))

    @cached_property
    def blueprint(self) -> Blueprint:
        placement = place(self.loops[0], self.shapes.loop, len(self.seed), self.device)
        return Blueprint(
            self.loops[0], self.stacked, self.recorder, self.key, self.outline, placement
        )

    def with_runs(self, runs: int, first: int = 0) -> Job:
        """Return the job with so many runs of its first setting, if they fit in memory."""
        check_runs_fit(runs, self.shapes)
        setting, seed = np.zeros(runs, np.int32), np.arange(first, first + runs, dtype=np.int64)
        return dataclasses.replace(self, setting=setting, seed=seed)

    def new_runs(self) -> tuple[Any, ...]:
        """Return a function that gives the loop states of new runs, and then its arguments."""

        def start(shared: Any, *runs: Any) -> Any:
            return jax.vmap(lambda *one: start_loop(*shared, *one, None))(*runs)

        shared = self.stacked, self.key
        return start, shared, self.setting.astype(np.int32), self.seed.astype(np.uint32)

    def open(self, saved: Run | None = None) -> Runner:
        recorder = self.recorder
        if saved is None:
            check_runs_fit(len(self.seed), self.shapes)
        if saved is None and self.continued is not None:
            saved = Run(self.continued, recorder.empty(len(self.seed)))
        make = partial(CompiledRunner, self.blueprint)
        per_run: dict[str, Any] = {
            "setting": self.setting,
            "seed": self.seed,
            "agents": self.agents,
            "saved": saved,
        }
        if self.blueprint.placement.spans_processes:
            return SpanningRunner(self.blueprint, **per_run)
        return make(**per_run) if jax.process_count() == 1 else ClusterRunner(make, **per_run)


def check_runs_fit(runs: int, shapes: Run, copies: int = COPIES) -> None:
    advice = "train fewer at a time, as `sweep` does, or keep fewer points of their curves"
    check_fits(f"{runs:,} runs and their curves", copies * runs * bytes_of(shapes), advice)
