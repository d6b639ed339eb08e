"""A set of runs to be made."""

import dataclasses
from collections.abc import Sequence
from functools import cached_property, partial
from typing import Any

import jax
import numpy as np

from jsarsa.agents.base import Agent
from jsarsa.core.checks import check_count
from jsarsa.core.environment import require_compiled
from jsarsa.core.host_environment import HostEnvironment
from jsarsa.training.budget import Budget
from jsarsa.training.cluster import ClusterRunner
from jsarsa.training.description import describe
from jsarsa.training.host import HostLoop, HostRunner
from jsarsa.training.layout import bytes_of
from jsarsa.training.loop import Loop
from jsarsa.training.programs import Run
from jsarsa.training.runner import CompiledRunner, Runner, run_shapes
from jsarsa.training.stacking import stack_loops

MAX_RUNS = 10**8
MAX_BYTES = 2**38


def make_loop(agent: Agent, env: Any, num_envs: int | None) -> Any:
    if isinstance(env, HostEnvironment):
        return HostLoop(agent, env, env.width if num_envs is None else num_envs)
    require_compiled(env, "train")
    return Loop(agent, env, 1 if num_envs is None else num_envs)


def episode_allowance(env: Any) -> int:
    """Return more steps than an episode of a policy that gets anywhere should need."""
    return max(10_000, min(env.spec.num_states or 0, 10**7), getattr(env, "time_limit", 0) or 0)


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
    """

    loops: Sequence[Any]
    key: jax.Array
    setting: np.ndarray
    seed: np.ndarray
    budget: Budget
    agents: Any = None
    continued: Any = None

    @property
    def on_host(self) -> bool:
        return isinstance(self.loops[0], HostLoop)

    @cached_property
    def shapes(self) -> Run:
        return run_shapes(stack_loops(self.loops[:1]), self.budget.recorder(), self.key)

    def open(self, saved: Run | None = None) -> Runner:
        if (size := len(self.seed) * bytes_of(self.shapes)) > MAX_BYTES:
            raise ValueError(
                f"{len(self.seed):,} runs and their curves would need {size / 2**30:,.0f} GiB; "
                f"the limit is {MAX_BYTES // 2**30} GiB"
            )
        recorder = self.budget.recorder()
        if saved is None and self.continued is not None:
            shape = self.seed.shape
            logs = jax.tree.map(lambda x: np.broadcast_to(x, shape + x.shape), recorder.init(np))
            saved = Run(self.continued, logs)
        make = partial(
            HostRunner if self.on_host else CompiledRunner, self.loops, recorder, self.key
        )
        per_run = {
            "setting": self.setting,
            "seed": self.seed,
            "agents": self.agents,
            "saved": saved,
        }
        return make(**per_run) if jax.process_count() == 1 else ClusterRunner(make, **per_run)

    def describe(self) -> dict[str, str]:
        """Return everything that decides the results, for a checkpoint to be matched against."""
        budget, start = self.budget, jax.tree.leaves((self.agents, self.continued))
        found = {
            "runs": len(self.seed),
            "key": self.key,
            "settings": self.setting,
            "seeds": self.seed,
        }
        found |= {"episodes": budget.episodes, "steps": budget.batches * budget.num_envs}
        loops = self.loops[0] if len(self.loops) == 1 else list(self.loops)
        rest = {"windows": budget.ends, "start": {"arrays": len(start), "values": start}}
        return describe(found) | describe(loops) | describe(rest)
