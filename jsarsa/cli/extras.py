"""What a single setting's report shows beside its curves, so that it needs no agent later."""

from contextlib import suppress
from typing import Any

import numpy as np
import xarray as xr

from jsarsa.agents.sarsa import Sarsa
from jsarsa.agents.targets import Greedy
from jsarsa.analysis.values import preferences, surface
from jsarsa.cli.study import is_continuing
from jsarsa.core.types import AverageReward
from jsarsa.envs.blackjack import Blackjack
from jsarsa.envs.control import MountainCar
from jsarsa.envs.finite import Finite
from jsarsa.envs.grids import GridWorld
from jsarsa.exact.solve import expected_return, solve
from jsarsa.policies import EpsilonGreedy
from jsarsa.training.result import Result

MAX_SOLVED_STATES = 100_000
_TABLE = "state", "action"


def extras(result: Result) -> xr.Dataset:
    agent, env, state = result.agent, result.env, result.run_state()
    found: dict[str, Any] = {}
    if isinstance(env, GridWorld):
        found["learned_values"] = _TABLE, np.asarray(preferences(agent, state, env.spec))
    elif _is(env, Blackjack):
        found["blackjack_values"] = _TABLE, np.asarray(preferences(agent, state, env.spec))
    elif _is(env, MountainCar):
        x, y, best = surface(agent, state, env.spec)
        found["surface"] = xr.DataArray(best, {"position": x, "velocity": y})
    if isinstance(env, Finite) and len(env.outcomes.probability) <= MAX_SOLVED_STATES:
        with suppress(ValueError):  # Some tasks have no finite answer, and then none is shown.
            found["optimal"] = expected_return(env, AverageReward() if is_continuing(env) else 1.0)
            explores = isinstance(getattr(agent, "policy", None), EpsilonGreedy)
            if "learned_values" in found and isinstance(agent, Sarsa) and explores:
                own = agent.replace(behavior=None)
                epsilon = 0.0 if isinstance(agent.target, Greedy) else float(own.epsilon(state))
                found["exact_values"] = _TABLE, solve(env, agent.discount, epsilon=epsilon)
    return xr.Dataset(found)


def _is(env: Any, kind: type) -> bool:
    """Gymnasium's own task of that name will do too."""
    named = str(getattr(env, "name", "")).startswith(f"{kind.__name__}-v")
    return isinstance(env, kind) or (named and env.spec.obs == kind().spec.obs)
