"""Asking a trained agent about many observations."""

from typing import Any

import jax
import numpy as np

from jsarsa.agents.frozen import Frozen
from jsarsa.agents.normalized import reward_unit
from jsarsa.core.module import PyTree
from jsarsa.core.traced_code import jit_as_it_is_now


def read_states(agent: Frozen, state: Any, obs: PyTree, mask: Any) -> tuple[np.ndarray, np.ndarray]:
    """Return `[rows, actions]` probabilities, and values in the environment's own rewards.

    An agent with a memory takes each observation for the first of an episode.
    """
    size = len(jax.tree.leaves(obs)[0])
    rows = np.arange(1 << (size - 1).bit_length()) % size  # Few sizes, and so few compiles.
    chances, values = _read(agent, state, jax.tree.map(lambda leaf: leaf[rows], (obs, mask)))
    return np.asarray(chances)[:size], np.asarray(values)[:size]


@jit_as_it_is_now
def _read(agent: Frozen, state: Any, rows: Any) -> tuple[jax.Array, jax.Array]:
    def one(row: Any) -> tuple[jax.Array, jax.Array]:
        context = agent.begin(state, row[0])
        values = agent.values(state, context) * reward_unit(agent.agent, state)
        return agent.probabilities(state, context, row[1]), values

    return jax.lax.map(one, rows, batch_size=1024)
