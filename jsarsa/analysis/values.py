"""Plots of what an agent has learned. Each takes and returns matplotlib axes."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap

from jsarsa.agents.base import Agent
from jsarsa.analysis.curves import new_axes
from jsarsa.analysis.routes import greedy_route, legal_values
from jsarsa.analysis.words import plain
from jsarsa.core.spec import UNBOUNDED, Box, Spec
from jsarsa.core.traced_code import jit_as_it_is_now
from jsarsa.envs.blackjack import Blackjack
from jsarsa.envs.grids import GridWorld

MAX_MARKED_CELLS, MAX_NUMBERED_CELLS = 2500, 400
"""In larger grids, arrows and then numbers would be too small to see."""
ROUTE_COLOR = "#c2185b"
_KINDS = {"#": "#37474f", "H": "#bdbdbd", "C": "#bdbdbd"}
_NAMES = {"H": "pit", "C": "cliff", "G": "goal"}


@jit_as_it_is_now
def preferences(agent: Agent[Any], state: Any, spec: Spec) -> jax.Array:
    """Return what the greedy policy goes by, as `[states, actions]`."""
    obs = jax.vmap(spec.observation)(jnp.arange(spec.num_states, dtype=jnp.int32))
    return jax.vmap(lambda one: agent.preferences(state, agent.begin(state, one)))(obs)


def policy_arrows(
    env: GridWorld, q: Any, *, limits: tuple[float, float] | None = None, ax: Axes | None = None
) -> Axes:
    """Draw a grid's best values, best moves and greedy route, from `[states, actions]` `q`.

    Cells are numbered from 1. `limits` are the ends of the color scale.
    """
    axes, cells, values = new_axes(ax), env.cells, legal_values(env, q)
    best, floor = values.max(1), np.isin(cells, ["S", "."])
    kinds = np.select([cells == kind for kind in _KINDS], range(1, len(_KINDS) + 1), 0)
    axes.imshow(kinds, cmap=ListedColormap(["white", *_KINDS.values()]), vmin=0, vmax=len(_KINDS))
    low, high = limits or (None, None)
    shown = np.where(floor, best.reshape(cells.shape), np.nan)
    image = axes.imshow(shown, cmap="summer_r", vmin=low, vmax=high, alpha=0.85)
    place = "bottom" if cells.shape[1] > 2 * cells.shape[0] else "right"
    axes.figure.colorbar(image, ax=axes, label="value of the best action", location=place)
    route = greedy_route(env, values)
    rows, columns = np.divmod([*route.actions, route.end], cells.shape[1])
    side = 280 / max(cells.shape[0], cells.shape[1] / 1.4)  # Of a cell, in points.
    axes.plot(columns, rows, color=ROUTE_COLOR, lw=max(1, min(side, 60) / 5), alpha=0.5, zorder=1)
    if cells.size <= MAX_MARKED_CELLS:
        state, action = np.nonzero((values == best[:, None]) & floor.reshape(-1, 1))
        down, right = 0.42 * np.array(env.moves)[action].T
        rows, columns = np.divmod(state, cells.shape[1])
        scaled: Any = {"angles": "xy", "scale_units": "xy", "scale": 1, "units": "x"}
        axes.quiver(columns, rows, right, down, width=0.03, headwidth=5, zorder=2, **scaled)
        _write_in_cells(axes, cells, min(side / 3.5, 12))
    axes.set(xticks=[], yticks=[])
    return axes


def _write_in_cells(axes: Axes, cells: np.ndarray, size: float) -> None:
    numbered = cells.size <= MAX_NUMBERED_CELLS
    for state, ((row, column), kind) in enumerate(np.ndenumerate(cells)):
        if corner := [str(state + 1)] * (numbered and kind != "#") + ["start"] * (kind == "S"):
            axes.text(column - 0.44, row - 0.44, "\n".join(corner), va="top", size=0.75 * size)
        if kind not in "S.#":
            name = _NAMES.get(kind, f"+{kind}")
            axes.text(column, row, name, ha="center", va="center", size=size)
    for edge, draw in zip(cells.shape, (axes.axhline, axes.axvline), strict=True):
        for line in range(1, edge * numbered):
            draw(line - 0.5, color="white", lw=0.8, zorder=0.5)


def blackjack_policy(q: Any, *, usable_ace: bool, ax: Axes | None = None) -> Axes:
    """Draw where to hit and stick, from `[states, actions]` `q`, as the book's figure 5.2 does."""
    spec = Blackjack().spec
    if np.shape(q) != (shape := (spec.num_states, spec.num_actions)):
        raise ValueError(f"q has shape {np.shape(q)}; one run's values in Blackjack are {shape}")
    values = np.reshape(q, (*spec.index_sizes, 2))[11:22, 1:, int(usable_ace)]
    hits, axes = values[..., 1] > values[..., 0], new_axes(ax)
    hits[0] |= usable_ace  # No hand with a usable ace is below 12.
    edges = np.arange(0.5, 11), np.arange(10.5, 22)
    axes.pcolormesh(*edges, hits, cmap=ListedColormap(["white", "#cfe3f3"]), vmin=0, vmax=1)
    for row, column in np.argwhere(hits[1:] != hits[:-1]):
        axes.plot(edges[0][column : column + 2], [edges[1][row + 1]] * 2, "k")
    for row, column in np.argwhere(hits[:, 1:] != hits[:, :-1]):
        axes.plot([edges[0][column + 1]] * 2, edges[1][row : row + 2], "k")
    for word, cells in (("HIT", hits), ("STICK", ~hits)):
        if cells[:, -3].any():
            height = 11 + np.median(np.flatnonzero(cells[:, -3]))
            axes.text(8, height, word, ha="center", va="center", size="large")
    axes.set_xticks(range(1, 11), ["A", *map(str, range(2, 11))])
    title = "Usable ace" if usable_ace else "No usable ace"
    axes.set(yticks=range(11, 22), xlabel="dealer showing", ylabel="player sum", title=title)
    return axes


def value_surface(
    agent: Agent,
    state: Any,
    *,
    cost: bool = False,
    labels: tuple[str, str] = ("obs[0]", "obs[1]"),
    points: int = 60,
    ax: Any = None,
) -> Any:
    """Draw the best action value over a two-dimensional `Box`, on 3-D axes.

    With `cost` it is negated, which gives the mountain car's cost-to-go of the book's figure 10.1.
    """
    x, y, best = surface(agent, state, state.spec, points)
    return draw_surface(new_axes(ax, projection="3d"), x, y, best, cost, labels)


def surface(agent: Agent, state: Any, spec: Spec, points: int = 60) -> tuple[np.ndarray, ...]:
    """Return the ticks along each observation, and the best value at each pair of them."""
    space = spec.obs
    if not (isinstance(space, Box) and space.shape == (2,) and abs(space.bounds).max() < UNBOUNDED):
        raise ValueError(f"value_surface needs two bounded real observations, got {space}")
    x, y = np.linspace(space.bounds[0], space.bounds[1], points).T
    grid = np.stack(np.meshgrid(x, y, indexing="ij"), -1).reshape(-1, 2)
    values = jax.jit(jax.vmap(lambda obs: agent.values(state, agent.begin(state, obs))))(grid)
    return x, y, np.max(np.asarray(values), axis=1).reshape(points, points)


def draw_surface(ax: Any, x: Any, y: Any, best: Any, cost: bool, labels: tuple[str, str]) -> Any:
    height = -np.asarray(best) if cost else np.asarray(best)
    style = {"cmap": "viridis", "edgecolor": "#0003", "lw": 0.2, "rstride": 1, "cstride": 1}
    ax.plot_surface(*np.meshgrid(x, y, indexing="ij"), height, **style)
    ax.set(xlabel=plain(labels[0]), ylabel=plain(labels[1]))
    ax.set_zlabel("cost to go" if cost else "value of the best action")
    ax.locator_params(nbins=4)
    ax.view_init(40, -60)
    ax.set_box_aspect((4, 4, 2.2), zoom=0.95)
    return ax
