"""Plots of what an agent has learned. Each takes and returns matplotlib axes."""

from typing import Any

import jax
import numpy as np
from matplotlib.axes import Axes

from jsarsa.agents.base import Agent
from jsarsa.analysis.curves import new_axes
from jsarsa.core.spec import UNBOUNDED, Box
from jsarsa.envs.grids import GridWorld

MAX_MARKED_CELLS = 2500
"""Larger grids show their values alone, as arrows would be too small to see."""


def legal_values(env: GridWorld, q: Any) -> np.ndarray:
    """Return `[states, actions]` values with illegal actions at minus infinity."""
    values, shape = np.asarray(q, float), env.outcomes.probability.shape[:2]
    if values.shape != shape:
        raise ValueError(f"q has shape {values.shape}; one run's values on this grid are {shape}")
    mask = env.outcomes.mask
    return values if mask is None else np.where(np.reshape(mask, shape), values, -np.inf)


def policy_arrows(env: GridWorld, q: Any, *, ax: Axes | None = None) -> Axes:
    """Color cells by their best value in `[states, actions]` `q`, with arrows for best moves."""
    axes, cells, values = new_axes(ax), env.cells, legal_values(env, q)
    best, floor = values.max(1), np.isin(cells, ["S", "."])
    axes.imshow(cells == "#", cmap="gray_r", vmin=-0.12, vmax=1.3)
    image = axes.imshow(np.where(floor, best.reshape(cells.shape), np.nan), cmap="summer")
    wide = cells.shape[1] > 2 * cells.shape[0]
    axes.figure.colorbar(
        image, ax=axes, label="best action value", location="bottom" if wide else "right"
    )
    if cells.size <= MAX_MARKED_CELLS:
        state, action = np.nonzero((values == best[:, None]) & floor.reshape(-1, 1))
        down, right = 0.42 * np.array(env.moves)[action].T
        rows, columns = np.divmod(state, cells.shape[1])
        axes.quiver(columns, rows, right, down, angles="xy", scale_units="xy", scale=1, width=0.005)
        for row, column in np.argwhere(~np.isin(cells, [".", "#"])):
            corner = 0.27 * (cells[row, column] == "S")
            axes.text(column - corner, row + corner, cells[row, column], ha="center", va="center")
    axes.set(xticks=[], yticks=[])
    return axes


def value_surface(agent: Agent, state: Any, *, points: int = 60, ax: Any = None) -> Any:
    """Draw the best action value over a two-dimensional `Box`, on 3-D axes."""
    space = state.spec.obs
    if not (isinstance(space, Box) and space.shape == (2,) and abs(space.bounds).max() < UNBOUNDED):
        raise ValueError(f"value_surface needs two bounded real observations, got {space}")
    ranges = np.linspace(space.bounds[0], space.bounds[1], points)
    x, y = np.meshgrid(*ranges.T)
    grid = np.stack([x.ravel(), y.ravel()], axis=1)
    values = jax.vmap(lambda obs: agent.values(state, agent.begin(state, obs)))(grid)
    axes = new_axes(ax, projection="3d")
    axes.plot_surface(x, y, np.max(np.asarray(values), axis=1).reshape(x.shape), cmap="viridis")
    axes.set(xlabel="obs[0]", ylabel="obs[1]", zlabel="best action value")
    return axes
