"""The front door."""

from collections.abc import Callable
from os import PathLike
from typing import Any

import jax
import numpy as np

from jsarsa.agents.base import Agent
from jsarsa.agents.states import is_state, num_envs_of
from jsarsa.core.checks import check_count, check_number
from jsarsa.core.names import suggesting_keywords
from jsarsa.execution.checkpoints import Checkpoint
from jsarsa.execution.driver import Hook, execute
from jsarsa.execution.job import Job, make_budget, make_loop, run_numbers
from jsarsa.execution.metrics import Metrics, check_metrics
from jsarsa.execution.placement import Device, check_device, outside_any_mesh, own_key
from jsarsa.execution.snapshot import warn_of_failures
from jsarsa.execution.starts import continuing, from_agents
from jsarsa.training.evaluation import evaluation_hook, warn_of_cuts
from jsarsa.training.progress import progress_bar
from jsarsa.training.result import Result, snapshot_of
from jsarsa.values.linear_state import has_remainders


@outside_any_mesh()
@suggesting_keywords
def train(
    agent: Agent[Any],
    env: Any,
    key: jax.Array,
    *,
    episodes: int | None = None,
    steps: int | None = None,
    runs: int | range | None = None,
    num_envs: int | None = None,
    window: int | None = None,
    max_steps: int | None = None,
    start: Any = None,
    metrics: Metrics | None = None,
    evaluate_every: int | None = None,
    evaluate_episodes: int = 10,
    callback: Callable[[Result], Any] | None = None,
    callback_every: int | None = None,
    checkpoint: str | PathLike[str] | None = None,
    checkpoint_seconds: float = 60.0,
    device: Device = None,
    progress: bool = True,
) -> Result:
    """Train independent copies of `agent`, on the cores or devices where that is fastest.

    Args:
        agent: What learns.
        env: An `Environment`, or what `from_gymnasium` returns.
        key: With a run's number, decides everything random in that run.
        episodes: The episodes of each run, shared evenly among its environments.
        steps: In place of `episodes`: each run's transitions, rounded up to whole batches.
        runs: The number of independent agents; 1, or that of `start`. `range(10, 30)` gives just
            those runs of a larger call, to add to an earlier one.
        num_envs: The environments that feed each agent; 1, or that of `start` or of a vector
            environment.
        window: The steps that each point of a curve covers; a hundredth of `steps`.
        max_steps: Ends and marks a run that has not finished its `episodes`. By default it
            allows 10,000 steps an episode, and 10 million more.
        start: A `Result`, whose runs go on exactly where they stopped, with their own random
            streams; or an agent's state, which starts new episodes, and which may come from any
            agent with the same features or model.
        metrics: Pure functions `metric(agent, state)` of one run, by name. Each gives a number or
            an array at the end of every episode or window, for `Result.metrics`.
        evaluate_every: The steps between greedy evaluations, which never change the training.
        evaluate_episodes: The episodes of each evaluation.
        callback: Called with the result so far, whose curves end at its `step`. A true return
            value stops the training.
        callback_every: The steps between calls; one window, or 10,000 with `episodes`.
        checkpoint: A file that is written periodically, on Ctrl-C or SIGTERM, and at the end.
            If it exists, the same call resumes from it, and any other call is refused.
        checkpoint_seconds: The time between checkpoints.
        device: `"cpu"`, `"gpu"`, `"tpu"`, one of `jax.devices()`, or a list of them. By default
            a small job runs on the CPU, and a large one on any accelerators. Where a list has
            more devices than there are runs, each run's environments are shared out among them.
        progress: Show a bar in a terminal or notebook.

    Examples:
        >>> size = {"size": lambda agent, state: abs(agent.weights(state)).max()}
        >>> result = jsarsa.train(agent, jsarsa.envs.CliffWalking(), key, episodes=20, metrics=size)
        >>> print(result.returns.shape, result.metrics["size"].shape, result.q_values().shape)
        (1, 20) (1, 20) (1, 48, 4)
    """
    earlier = snapshot_of(start).runs.loop if isinstance(start, Result) else None
    learned = start if earlier is None else earlier.agent
    if learned is not None and not is_state(learned):
        raise TypeError(f"start must be a Result or an agent's state, got {type(start).__name__}")
    if learned is not None and num_envs is None:
        num_envs = num_envs_of(learned) if earlier is None else earlier.stream.low.shape[1]
    loop = make_loop(agent, env, num_envs)
    budget = make_budget(loop, steps, episodes, window, max_steps)
    numbers = run_numbers(1 if runs is None else runs)
    if numbers.start and start is not None:
        raise ValueError(f"with start, runs are numbered from 0; got runs={runs}")
    runs = None if runs is None else len(numbers)
    first = np.zeros(1, np.int32)
    job = Job(
        [loop],
        own_key(key),
        first,
        first,
        budget,
        remainders=has_remainders(learned),
        metrics=check_metrics(metrics),
        device=check_device(device),
    )
    if earlier is not None:
        job = continuing(job, earlier, runs)
    elif start is not None:
        job = from_agents(job, start, runs)
    else:
        job = job.with_runs(len(numbers), numbers.start)

    hooks: list[Hook] = []
    cuts: list[np.ndarray] = []
    evaluations = {}
    if evaluate_every is not None:
        hooks.append(evaluation_hook(evaluate_every, evaluate_episodes, cuts))
        evaluations = {
            "evaluate_every": hooks[0].every,
            "evaluate_episodes": int(evaluate_episodes),
        }
    if callback is not None:
        usual = 10_000 if budget.episodes else int(budget.ends[0]) * budget.num_envs
        every = usual if callback_every is None else check_count("callback_every", callback_every)
        hooks.append(Hook(every, lambda snapshot: callback(Result(snapshot, shared_only=True))))
    seconds = check_number("checkpoint_seconds", checkpoint_seconds, 0)
    file = None if checkpoint is None else Checkpoint(checkpoint, job, seconds, evaluations)
    with progress_bar(progress) as show:
        result = Result(execute(job, hooks, file, show))
    warn_of_failures(result.diverged, result.cut)
    warn_of_cuts(np.array(cuts))
    return result
