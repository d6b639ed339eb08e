"""Carrying out a study, or picking it up from its checkpoints."""

from typing import Any

import jax
import numpy as np
import xarray as xr

from jsarsa.agents.sarsa import Sarsa
from jsarsa.agents.targets import Greedy
from jsarsa.cli.folder import Folder
from jsarsa.cli.study import Study
from jsarsa.core.types import AverageReward
from jsarsa.envs.finite import Finite
from jsarsa.envs.grids import GridWorld
from jsarsa.exact.solve import expected_return, solve
from jsarsa.policies import EpsilonGreedy
from jsarsa.training.result import Result
from jsarsa.training.saving import load, save
from jsarsa.training.sweep import sweep
from jsarsa.training.train import train

MAX_SOLVED_STATES = 100_000


def carry_out(study: Study, folder: Folder, evaluate_episodes: int | None = None) -> xr.Dataset:
    """Train whatever is left to train, evaluate, and return everything that a report needs."""
    options, key = dict(study.options), study.key
    episodes = evaluate_episodes or options["evaluate_episodes"]
    continuing = _is_continuing(study.env)
    if study.sweep is not None:
        options["evaluate_episodes"] = None if continuing else episodes
        data = sweep(
            study.agent, study.env, key, study.sweep, checkpoint=folder.checkpoints, **options
        )
    else:
        if folder.start.exists():
            options["start"] = load(folder.start, study.agent, study.env.spec)
            key = jax.random.fold_in(key, 1)  # Or the earlier training's randomness would repeat.
        result = train(
            study.agent, study.env, key, checkpoint=folder.checkpoints / "part-0.npz", **options
        )
        if folder.writes and not folder.agents.exists():
            save(folder.agents, result.state)
        data = result.dataset().assign(_exact_answers(result))
        if not continuing:
            data["evaluation"] = "run", result.evaluate(key, episodes).mean(1)
    return data.assign_attrs(description=study.resolved["description"])


def _is_continuing(env: Any) -> bool:
    return isinstance(env, Finite) and not env.truncates and (env.outcomes.successor >= 0).all()


def _exact_answers(result: Result) -> dict[str, Any]:
    """Return what a finite task's learned values can be held against."""
    agent, env = result.agent, result.env
    found: dict[str, Any] = {}
    if isinstance(env, GridWorld):
        state = result.run_state()
        scores = jax.vmap(agent.preferences, (None, 0))(state, np.arange(env.cells.size))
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
