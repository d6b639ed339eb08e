"""What `train` returns."""

from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
import numpy as np

from jsarsa.agents.base import Agent
from jsarsa.agents.frozen import Frozen
from jsarsa.core.checks import check_count
from jsarsa.core.names import suggestion
from jsarsa.core.spec import Spec, check_size
from jsarsa.core.traced_code import jit_as_it_is_now
from jsarsa.execution.measuring import PREFIX
from jsarsa.execution.memory import check_fits
from jsarsa.execution.placement import named_devices
from jsarsa.execution.snapshot import Snapshot
from jsarsa.experience.log import Experience
from jsarsa.experience.logged import check_can_act
from jsarsa.training.datasets import dataset
from jsarsa.training.evaluation import evaluate_runs, warn_of_cuts
from jsarsa.training.exported import as_function
from jsarsa.training.recording import record

if TYPE_CHECKING:
    import xarray


class _Curves(dict[str, np.ndarray]):
    def __missing__(self, name: str) -> np.ndarray:
        raise KeyError(
            f"{name!r} was not measured; {suggestion(str(name), self)}. A network's gradient norm "
            "is measured if train is given metrics=, even {}"
        )


class Result:
    """Learning curves and trained agents.

    Curves are NumPy arrays of `[runs, episodes]`, or of `[runs, points]` means over windows
    after `steps=`. NaN marks an episode that was not finished, or a window in which none ended.
    Before training is done they hold only what has happened, and the last window may be short.

    Attributes:
        returns: The undiscounted return of an episode.
        lengths: Its number of steps.
        reward_rate: The reward per step.
        td_error: The root mean square of δ; None after `episodes=`, like the next three.
        mean_q: The mean of q(s, a) over the pairs visited.
        epsilon: ε at each window's end.
        steps: `[points]`, the step at which each window ends.
        step: The steps that each run has taken; after `episodes=`, the most that any has.
        diverged: `[runs]`, true where values stopped being finite.
        cut: `[runs]`, true where `max_steps` ended a run early.
        evaluations: `[runs, evaluations]` mean greedy returns, from `evaluate_every`.
        metrics: By name, the curves of `metrics=`, and the means of the numbers in
            `TimeStep.info` and `UpdateInfo.extras`. A network's `"gradient_norm"` is among
            them if `metrics=` was given.
        evaluation_steps: The steps at which those were measured.
        device: Where it ran, such as `"cpu"` or `"4 x NVIDIA H100 80GB HBM3"`.
    """

    def __init__(self, snapshot: Snapshot, *, shared_only: bool = False) -> None:
        """With `shared_only`, leave out the episodes that some sound run has yet to finish."""
        self._snapshot, budget, curves = snapshot, snapshot.job.budget, snapshot.curves
        named, self.device = named_devices(snapshot.job.device), snapshot.device
        self._device = named[0] if len(named) == 1 else None
        self.agent, self.env = snapshot.job.loops[0].agent, snapshot.job.env
        self.diverged, self.cut = snapshot.diverged, snapshot.cut
        self.step, self.steps = snapshot.position * budget.num_envs, None
        if budget.episodes is None:
            self.steps = budget.window_ends(snapshot.position)
        elif snapshot.finished and not self.cut.any():
            self.step = int(np.nansum(curves["lengths"], axis=1, dtype=float).max())
        elif shared_only and not snapshot.finished:
            played = ~np.isnan(curves["lengths"][~self.diverged]).any(0)
            shared = np.logical_and.accumulate(played).sum()
            curves = {name: curve[:, :shared] for name, curve in curves.items()}
        self._curves, self.returns, self.lengths = curves, curves["returns"], curves["lengths"]
        self.reward_rate = (
            curves["reward_rate"] if budget.episodes is None else self.returns / self.lengths
        )
        self.td_error, self.mean_q, self.epsilon = map(
            curves.get, ("td_error", "mean_q", "epsilon")
        )
        self.metrics = _Curves(
            {
                name.removeprefix(PREFIX): curve
                for name, curve in curves.items()
                if name.startswith(PREFIX)
            }
        )
        self._evaluated = list(snapshot.evaluations.values())
        self.evaluation_steps = np.array(list(snapshot.evaluations), np.int64)
        means = np.array([found.returns for found in self._evaluated], np.float32)
        self.evaluations = means.reshape(-1, len(self.returns)).T

    def __repr__(self) -> str:
        runs, points = self.returns.shape
        length = f"{points:,} episodes" if self.steps is None else f"{self.step:,} steps"
        failures = f"{self.diverged.sum()} diverged, {self.cut.sum()} cut"
        return f"<Result: {runs:,} runs of {length} on {self.device}, {failures}>"

    @cached_property
    def state(self) -> Any:
        """The agents' states, with a leading axis of runs. They have learned from every step."""
        return jax.device_put(self._snapshot.agents, self._device)

    def run_state(self, run: int = 0) -> Any:
        """Return one run's state, for the agent's own methods."""
        run = check_count("run", run, -len(self.cut), len(self.cut) - 1)
        return jax.device_put(jax.tree.map(lambda x: x[run], self._snapshot.agents), self._device)

    def dataset(self) -> "xarray.Dataset":  # noqa: UP037
        """Return the curves as `sweep` would, for `jsarsa.analysis`."""
        columns = self._curves | {"diverged": self.diverged, "cut": self.cut}
        job = self._snapshot.job
        data = dataset(columns, {"run": len(self.cut)}, {"run": job.seed}, job.budget, self.steps)
        data.attrs["device"] = self.device
        if not self.evaluations.size:
            return data
        axes = ("run", "evaluation_step")
        data = data.assign_coords(evaluation_step=self.evaluation_steps)
        data = data.assign(evaluations=(axes, self.evaluations))
        if any(found.cut is None for found in self._evaluated):
            return data
        return data.assign(evaluations_cut=(axes, np.transpose([x.cut for x in self._evaluated])))

    def q_values(self) -> np.ndarray:
        """Return `[runs, states, actions]` action values, on a finite environment."""
        spec = self.env.spec
        if spec.num_states is None:
            raise ValueError("q_values needs Discrete observations; use agent.values(state, obs)")
        check_size("q_values", cells := spec.num_states * spec.num_actions)
        check_fits("q_values", 2 * 4 * cells * len(self.cut), "use agent.values(state, obs)")
        return np.array(_all_values(self.agent, spec, self.state))

    def evaluate(
        self,
        key: jax.Array,
        episodes: int = 100,
        *,
        greedy: bool = True,
        max_steps: int | None = None,
    ) -> np.ndarray:
        """Return `[runs, episodes]` returns of new episodes, with no learning.

        Args:
            key: Decides the episodes.
            episodes: The number for each run.
            greedy: Take the best action, with ties broken at random; else follow the policy.
            max_steps: Where an episode is cut, with a warning. By default 10,000 steps, or the
                number of states or the time limit if that is more.
        """
        job, agents = self._snapshot.job, self._snapshot.agents
        returns, cut = evaluate_runs(job, agents, key, episodes, greedy=greedy, max_steps=max_steps)
        warn_of_cuts(cut, stacklevel=3)
        return returns

    def record(
        self,
        key: jax.Array,
        episodes: int = 10,
        *,
        run: int = 0,
        greedy: bool = True,
        max_steps: int | None = None,
    ) -> Experience:
        """Play whole episodes with one run's agent, and return every step and its probability.

        The other arguments are those of `evaluate`.
        """
        return recorded(self, self.env, key, episodes, run, greedy, max_steps)

    def policy(self, run: int = 0, *, greedy: bool = True) -> Callable[..., Any]:
        """Return one run's agent as a function `policy(key, obs, mask=None) -> action`.

        If the environment has masks, it needs one. It is pure and can be traced, unless the
        environment is a host one: then it takes and returns that environment's own observations
        and actions.

        An agent with a memory gives `policy(key, obs, mask=None, *, memory, reward=0) -> (action,
        memory)`. Pass None at an episode's start, and then what the last call returned, with the
        reward that its action earned.
        """
        if not greedy:
            check_can_act(self.agent)
        masked = self._snapshot.runs.loop.episode.mask is not None
        frozen = Frozen(self.agent, greedy, self.env.spec)
        policy = as_function(frozen, self.run_state(run), masked=masked)
        return self.env.wrap_policy(policy) if self._snapshot.job.on_host else policy


def recorded(
    result: Result, env: Any, key: Any, episodes: int, run: int, greedy: bool, max_steps: Any
) -> Experience:
    """`Result.record`, in any environment of the same spec."""
    agent = Frozen(result.agent, greedy, env.spec, snapshot_of(result).job.budget.num_envs)
    log, cut = record(agent, result.run_state(run), env, key, episodes, max_steps)
    warn_of_cuts(cut, stacklevel=4)
    return log


def snapshot_of(result: Result) -> Snapshot:
    return result._snapshot  # noqa: SLF001


@jit_as_it_is_now
def _all_values(agent: Agent[Any], spec: Spec, states: Any) -> jax.Array:
    def table(state: Any) -> jax.Array:
        indices = jnp.arange(spec.num_states, dtype=jnp.int32)
        return jax.lax.map(
            lambda i: agent.values(state, agent.begin(state, spec.observation(i))),
            indices,
            batch_size=1024,
        )

    return jax.lax.map(table, states)
