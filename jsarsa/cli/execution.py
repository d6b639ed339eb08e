"""Carrying out a study, or picking it up from its checkpoints, and playing its agents."""

from typing import Any

import jax
import numpy as np
import xarray as xr

from jsarsa.agents.sarsa import Sarsa
from jsarsa.agents.states import num_envs_of
from jsarsa.agents.targets import Greedy
from jsarsa.cli.folder import Folder
from jsarsa.cli.study import Study
from jsarsa.core.arrays import to_numpy, with_keys
from jsarsa.core.types import AverageReward
from jsarsa.envs.finite import Finite
from jsarsa.envs.grids import GridWorld
from jsarsa.exact.solve import expected_return, solve
from jsarsa.execution.budget import Budget
from jsarsa.execution.checkpoints import Checkpoint
from jsarsa.execution.job import Job, make_loop
from jsarsa.policies import EpsilonGreedy
from jsarsa.storage.saving import load, save
from jsarsa.studies.paths import at_point
from jsarsa.studies.points import expand
from jsarsa.studies.sweep import sweep
from jsarsa.studies.sweep_plan import SweepPlan, part_file
from jsarsa.training.evaluation import evaluation_columns, warn_of_cuts
from jsarsa.training.result import Result
from jsarsa.training.train import train

MAX_SOLVED_STATES = 100_000


def carry_out(study: Study, folder: Folder, device: str | None) -> xr.Dataset:
    """Train whatever is left to train, evaluate, and return everything that a report needs."""
    options: dict[str, Any] = {**study.options, "device": device}
    key = _key(study, folder)
    if study.sweep is not None:
        if not _has_episodes(study):
            options["evaluate_episodes"] = None
        data = sweep(
            study.agent, study.env, key, study.sweep, checkpoint=folder.checkpoints, **options
        )
    else:
        if folder.start.exists():
            options["start"] = load(folder.start, study.agent, study.env.spec)
        file = part_file(folder.checkpoints, 0)
        result = train(study.agent, study.env, key, checkpoint=file, **options)
        if folder.writes:
            save(folder.agents, result.state, overwrite=True)
        data = result.dataset().assign(_exact_answers(result))
        data = data.assign(_play(study, key, result.state, options["evaluate_episodes"], device))
    return data.assign_attrs(description=study.resolved["description"])


def play_stored(study: Study, folder: Folder, episodes: int, device: str | None) -> dict[str, Any]:
    """Return the evaluation of a finished study's agents, as variables of its dataset."""
    if not _has_episodes(study):
        raise ValueError("this task has no episodes to play; `jsarsa report` gives its reward rate")
    if study.sweep is None:
        agents = load(folder.agents, study.agent, study.env.spec)
        return _play(study, _key(study, folder), agents, episodes, device)
    options, cuts = study.options, []  # type: ignore[var-annotated]
    lengths = tuple(map(options.get, ("steps", "episodes", "window", "max_steps")))
    sizes = options["runs"], options.get("num_envs"), lengths
    plan = SweepPlan.of(
        study.agent, study.env, study.key, study.sweep, *sizes, folder.checkpoints, device=device
    )

    def played(index: int, job: Job) -> dict[str, np.ndarray]:
        file = part_file(folder.checkpoints, index)
        if (stored := Checkpoint(file, job, 0).finished()) is None:
            raise ValueError(
                f"a sweep's agents are in its checkpoints, and {file} is gone or damaged"
            )
        return evaluation_columns(job, stored.agents, episodes, cuts)

    data = plan.gathered(played)
    warn_of_cuts(np.concatenate(cuts))
    return {str(name): (column.dims, column.values) for name, column in data.items()}


def _key(study: Study, folder: Folder) -> jax.Array:
    """Give each stage of a chain its own key, or the earlier training's randomness would repeat."""
    return jax.random.fold_in(study.key, folder.stage) if folder.stage else study.key


def _play(
    study: Study, key: jax.Array, agents: Any, episodes: int, device: str | None
) -> dict[str, Any]:
    if not _has_episodes(study):
        return {}
    num_envs = num_envs_of(agents) or study.options.get("num_envs")
    runs, loop = len(jax.tree.leaves(agents)[0]), make_loop(study.agent, study.env, num_envs)
    budget, cuts = Budget.of_steps(1, loop.num_envs), []  # type: ignore[var-annotated]
    job = Job([loop], key, np.zeros(runs, np.int32), np.arange(runs), budget, device=device)
    columns = evaluation_columns(
        job, with_keys(jax.tree.map(to_numpy, agents), agents), episodes, cuts
    )
    warn_of_cuts(*cuts)
    return {name: ("run", column) for name, column in columns.items()}


def _has_episodes(study: Study) -> bool:
    points = [{}] if study.sweep is None else expand(study.sweep)
    return not all(_is_continuing(at_point(study.agent, study.env, one)[1]) for one in points)


def _is_continuing(env: Any) -> bool:
    return isinstance(env, Finite) and not env.truncates and (env.outcomes.successor >= 0).all()


def _exact_answers(result: Result) -> dict[str, Any]:
    """Return what a finite task's learned values can be held against."""
    agent, env = result.agent, result.env
    found: dict[str, Any] = {}
    if isinstance(env, GridWorld):
        state = result.run_state()
        cells = np.arange(env.cells.size)
        scores = jax.vmap(lambda cell: agent.preferences(state, agent.begin(state, cell)))(cells)
        found["learned_values"] = ("state", "action"), np.asarray(scores)
    if not isinstance(env, Finite) or len(env.outcomes.probability) > MAX_SOLVED_STATES:
        return found
    try:
        found["optimal"] = expected_return(env, AverageReward() if _is_continuing(env) else 1.0)
        if (
            "learned_values" in found
            and isinstance(agent, Sarsa)
            and isinstance(agent.policy, EpsilonGreedy)
        ):
            epsilon = 0.0 if isinstance(agent.target, Greedy) else float(agent.epsilon(state))
            found["exact_values"] = ("state", "action"), solve(env, agent.discount, epsilon=epsilon)
    except ValueError:  # Some tasks have no finite answer, and their reports then show none.
        pass
    return found
