"""A finite agent's values as a table, in the words of its environment or log."""

from typing import Any

import jax
import numpy as np
import pandas as pd

from jsarsa.agents.base import Agent
from jsarsa.agents.frozen import Frozen
from jsarsa.agents.states import check_any_agent
from jsarsa.core.spec import check_size
from jsarsa.envs.blackjack import Blackjack
from jsarsa.envs.finite import Finite
from jsarsa.envs.grids import MOVE_NAMES, GridWorld
from jsarsa.experience.log import Experience, cells_of
from jsarsa.training.reading import read_states


def value_table(agent: Agent[Any], state: Any, env: Any) -> pd.DataFrame:
    """Return a row for each state: what it is, each action's value, and the `greedy` action.

    `state` is one run's, and `env` its environment or `Experience`. A grid's walls and ends, and
    states in which a log never acts, have no row. An action that is illegal, or that a log never
    takes there, has no value. Of several best actions, the first is named.

    Examples:
        >>> env = jsarsa.envs.GridWorld("S.G")
        >>> state = jsarsa.train(agent, env, key, episodes=200).run_state()
        >>> table = jsarsa.analysis.value_table(agent, state, env)
        >>> print(table[["cell", "greedy"]].values.tolist())
        [[1, 'right'], [2, 'right']]
    """
    check_any_agent(state, "value_table(agent, state, env)")
    spec = env.spec
    if spec.num_states is None:
        raise ValueError("value_table needs finite observations; use agent.values(state, obs)")
    states, known = _known_pairs(env)
    obs = jax.device_get(jax.jit(jax.vmap(spec.observation))(states))
    chances, q = read_states(Frozen(agent, True, spec), state, obs, known)
    actions = _action_names(env)
    parts = {
        "state": pd.DataFrame(_state_columns(env, obs)),
        "values": pd.DataFrame(np.where(known, q, np.nan), columns=actions),
        "best": pd.DataFrame({"greedy": pd.Series(actions).array[np.argmax(chances, 1)]}),
    }
    names = [*parts["state"], *actions, "greedy"]
    if not isinstance(actions[0], str) or len(set(names)) < len(names):
        parts["values"] = parts["values"].add_prefix("action ")
    return pd.concat(parts.values(), axis=1)


def _known_pairs(env: Any) -> tuple[np.ndarray, np.ndarray]:
    if isinstance(env, Experience):
        cells: Any = cells_of(env)
        acted = cells.counts.any(1)
        return cells.states[acted].astype(np.int32), cells.counts[acted] > 0
    shape = env.spec.num_states, env.spec.num_actions
    check_size("value_table", shape[0] * shape[1])
    states, known = np.arange(shape[0], dtype=np.int32), np.ones(shape, bool)
    if isinstance(env, Finite) and env.outcomes.mask is not None:
        known = np.reshape(env.outcomes.mask, shape)
    if isinstance(env, GridWorld):
        states = states[np.isin(env.cells.ravel(), ["S", "."])]
    elif isinstance(env, Blackjack):
        total, shown, soft = np.unravel_index(states, env.spec.index_sizes)
        states = states[(total >= np.where(soft, 12, 4)) & (total <= 21) & (shown > 0)]
    return states, known[states]


def _action_names(env: Any) -> list[Any]:
    numbers = list(range(env.spec.num_actions))
    if isinstance(env, Experience):
        return list(env.names.action_labels or numbers)
    if isinstance(env, GridWorld):
        return list(MOVE_NAMES[: len(numbers)])
    if hasattr(env, "shown_actions"):
        return env.shown_actions()
    return ["stick", "hit"] if isinstance(env, Blackjack) else numbers


def _state_columns(env: Any, obs: Any) -> dict[str, Any]:
    if isinstance(env, GridWorld):
        row, column = np.divmod(obs, env.cells.shape[1])
        return {"obs": obs, "cell": obs + 1, "row": row + 1, "column": column + 1}
    if isinstance(env, Blackjack):
        return {"player": obs[0], "dealer": obs[1], "usable ace": obs[2] > 0}
    columns = _flat(env.shown_obs(obs) if hasattr(env, "shown_obs") else obs)
    if not isinstance(env, Experience) or len(env.names.obs) != len(columns):
        return columns
    parts = zip(env.names.obs, env.names.obs_labels, columns.values(), strict=True)
    return {name: x if own is None else pd.Series(own).array[x] for name, own, x in parts}


def _flat(obs: Any) -> dict[str, np.ndarray]:
    columns = {}
    for path, leaf in jax.tree.leaves_with_path(obs):
        name = "obs" + jax.tree_util.keystr(path)
        for index in np.ndindex(leaf.shape[1:]):
            columns[f"{name}{list(index) or ''}"] = leaf[:, *index]
    return columns
