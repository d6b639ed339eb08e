"""Training many settings at once."""

from os import PathLike
from typing import TYPE_CHECKING, Any

import jax
import numpy as np

from jsarsa.agents.base import Agent
from jsarsa.core.checks import check_count, check_number
from jsarsa.core.names import suggesting_keywords
from jsarsa.execution.checkpoints import Checkpoint
from jsarsa.execution.driver import execute
from jsarsa.execution.job import Job
from jsarsa.execution.metrics import Metrics
from jsarsa.execution.placement import Device, check_device, outside_any_mesh
from jsarsa.execution.snapshot import warn_of_failures
from jsarsa.studies.points import Settings
from jsarsa.studies.sweep_plan import SweepPlan, part_file
from jsarsa.training.evaluation import evaluation_ahead, evaluation_columns, warn_of_cuts
from jsarsa.training.progress import progress_bar

if TYPE_CHECKING:
    import xarray


@outside_any_mesh()
@suggesting_keywords
def sweep(
    agent: Agent[Any],
    env: Any,
    key: jax.Array,
    settings: Settings,
    *,
    episodes: int | None = None,
    steps: int | None = None,
    runs: int | range = 1,
    num_envs: int | None = None,
    window: int | None = None,
    max_steps: int | None = None,
    metrics: Metrics | None = None,
    evaluate_episodes: int | None = None,
    checkpoint: str | PathLike[str] | None = None,
    checkpoint_seconds: float = 60.0,
    device: Device = None,
    progress: bool = True,
) -> "xarray.Dataset":  # noqa: UP037
    """Train `runs` agents at each setting. Run i has the same random stream in all of them.

    Settings that differ only in numbers share one compile. The other arguments are `train`'s.

    Args:
        settings: A grid, `{"q.step_size": [0.1, 0.5], "target": [Sampled(), Expected()]}`, or a
            list of points, `[{"q.step_size": 0.1}, ...]`. Paths into `env` start with `env.`,
            and `"env"` alone takes whole environments.
        evaluate_episodes: Add `evaluation`, each run's mean greedy return after training, and
            `evaluation_cut`, its number of episodes that never ended.
        checkpoint: A folder for checkpoints, from which the same call resumes.

    Returns:
        The curves and metrics of `Result`, and `diverged` and `cut`. The axes are those of the
        grid, or `point`; then `run`; then `episode` or `step`. The attribute `device` says where
        it ran.

    Examples:
        >>> grid = {"q.step_size": [0.1, 0.5]}
        >>> data = jsarsa.sweep(agent, jsarsa.envs.CliffWalking(), key, grid, episodes=20, runs=8)
        >>> print(dict(data["returns"].sizes))
        {'q.step_size': 2, 'run': 8, 'episode': 20}
        >>> print(jsarsa.analysis.best_setting(data)["q.step_size"].item())
        0.5
    """
    seconds = check_number("checkpoint_seconds", checkpoint_seconds, 0)
    if evaluate_episodes is not None:
        check_count("evaluate_episodes", evaluate_episodes)
    lengths = steps, episodes, window, max_steps
    sizes, device = (runs, num_envs, lengths), check_device(device)
    plan = SweepPlan.of(agent, env, key, settings, *sizes, checkpoint, metrics, device)
    with progress_bar(progress) as show:

        def trained(index: int, job: Job) -> dict[str, np.ndarray]:
            file = (
                None
                if checkpoint is None
                else Checkpoint(part_file(checkpoint, index), job, seconds)
            )
            report = None if show is None else lambda done: show((index + done) / len(plan.parts))
            with evaluation_ahead(None if index else evaluate_episodes):
                snapshot = execute(job, (), file, report)
            used.add(snapshot.device)
            columns = snapshot.curves | {"diverged": snapshot.diverged, "cut": snapshot.cut}
            if evaluate_episodes is None:
                return columns
            return columns | evaluation_columns(job, snapshot.agents, evaluate_episodes, cuts)

        cuts: list[np.ndarray] = []
        used: set[str] = set()
        data = plan.gathered(trained).assign_attrs(device=" and ".join(sorted(used)))
    warn_of_failures(data["diverged"].values, data["cut"].values)
    warn_of_cuts(np.concatenate(cuts or [np.zeros(0)]))
    return data
