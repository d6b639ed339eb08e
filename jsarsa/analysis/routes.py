"""Where a grid's greedy policy leads. People number the cells from 1."""

from typing import Any, NamedTuple

import numpy as np

from jsarsa.envs.grids import GridWorld
from jsarsa.envs.outcomes import decode


class Route(NamedTuple):
    """The action in each state along it, and the state where it ends or first comes back."""

    actions: dict[int, int]
    end: int
    loops: bool


def legal_values(env: GridWorld, q: Any) -> np.ndarray:
    """Return `[states, actions]` values with illegal actions at minus infinity."""
    values, shape = np.asarray(q, float), env.outcomes.probability.shape[:2]
    if values.shape != shape:
        raise ValueError(f"q has shape {values.shape}; one run's values on this grid are {shape}")
    mask = env.outcomes.mask
    return values if mask is None else np.where(np.reshape(mask, shape), values, -np.inf)


def greedy_route(grid: GridWorld, q: Any) -> Route:
    """Follow the likeliest outcome of each best action, from the first start."""
    chances, best = grid.outcomes.probability, legal_values(grid, q).argmax(1)
    successor = grid.outcomes.successor.reshape(chances.shape)
    actions, state, ended = {}, int(grid.outcomes.start_state[0]), False
    while not ended and state not in actions:
        actions[state] = action = int(best[state])
        there, ended = decode(successor[state, action, chances[state, action].argmax()])
        state = int(there)
    return Route(actions, state, not ended)


def ending(grid: GridWorld, state: int) -> str:
    """Tell how an episode that terminates in `state` has ended."""
    if grid.cells.flat[state] == "H":
        return f"falls into the pit in cell {state + 1}"
    return f"ends in cell {state + 1}, a goal"
