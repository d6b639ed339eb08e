"""A picture of each observation in an episode of a built-in task."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image, ImageDraw

from jsarsa.analysis.values import ROUTE_COLOR, policy_arrows
from jsarsa.envs.control import Acrobot, CartPole, MountainCar
from jsarsa.envs.grids import GridWorld

type Scene = Callable[[Any], Image.Image]
WIDTH, HEIGHT, FINE = 480, 320, 2
INK, BODY = "#37474f", "#1f77b4"


def as_image(figure: Figure) -> Image.Image:
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    return Image.fromarray(np.array(canvas.buffer_rgba())).convert("RGB")


def grid_figure(grid: GridWorld, q: Any, **options: Any) -> Any:
    """Return the axes of `policy_arrows` in a figure of the grid's shape."""
    rows, columns = grid.cells.shape
    size = (6.4, 1.5 + 6.2 * rows / columns) if columns > 2 * rows else (5.4, 4.4)
    axes = Figure(figsize=size, layout="constrained").add_subplot()
    return policy_arrows(grid, q, ax=axes, **options)


def grid_scene(grid: GridWorld, q: Any) -> Scene:
    axes = grid_figure(grid, q)
    background = as_image(axes.figure)

    def scene(state: Any) -> Image.Image:
        row, column = divmod(int(state), grid.cells.shape[1])
        (x, y), (edge, _) = axes.transData.transform([(column, row), (column + 0.25, row)])
        image = background.copy()
        ImageDraw.Draw(image).circle((x, image.height - y), max(edge - x, 3), ROUTE_COLOR, "white")
        return image

    return scene


class _Canvas:
    """Draws in a task's own units: `span` across, with y upwards and `middle` in the middle."""

    def __init__(self, span: float, middle: tuple[float, float]) -> None:
        self.image = Image.new("RGB", (FINE * WIDTH, FINE * HEIGHT), "white")
        self.scale, self.middle = self.image.width / span, middle

    def line(self, points: Any, width: float, color: str, *, round_ends: bool = False) -> None:
        pixels = (np.array(points) - self.middle) * [self.scale, -self.scale]
        pixels = list(map(tuple, pixels + np.divide(self.image.size, 2)))
        pen = ImageDraw.Draw(self.image)
        pen.line(pixels, color, max(1, round(width * self.scale)), "curve")
        for end in pixels * round_ends:
            pen.circle(end, width * self.scale / 2, color)

    def finished(self) -> Image.Image:
        return self.image.reduce(FINE)


def _cart_pole(env: CartPole, obs: Any) -> Image.Image:
    canvas, (x, _, angle, _), length = _Canvas(5.4, (0, 0.6)), obs, 2 * env.half_length
    canvas.line([(-2.4, 0), (2.4, 0)], 0.02, INK)
    canvas.line([(x - 0.25, 0), (x + 0.25, 0)], 0.26, INK)
    tip = x + length * math.sin(angle), 0.08 + length * math.cos(angle)
    canvas.line([(x, 0.08), tip], 0.08, BODY, round_ends=True)
    return canvas.finished()


def _mountain_car(env: MountainCar, obs: Any) -> Image.Image:
    def ground(x: Any) -> np.ndarray:
        return np.stack([x, 0.4 * np.sin(3 * x)], -1)

    canvas, goal = _Canvas(2.0, (-0.3, 0.08)), ground(0.5)
    canvas.line(ground(np.linspace(-1.2, 0.6, 100)), 0.008, INK)
    canvas.line(goal + np.array([(0, 0), (0, 0.16), (0.07, 0.13), (0, 0.1)]), 0.01, ROUTE_COLOR)
    slope = math.atan(1.2 * math.cos(3 * obs[0]))
    along = 0.03 * np.array([math.cos(slope), math.sin(slope)])
    middle = ground(obs[0]) + 1.2 * along[::-1] * [-1, 1]
    canvas.line([middle - along, middle + along], 0.06, BODY, round_ends=True)
    return canvas.finished()


def _acrobot(env: Acrobot, obs: Any) -> Image.Image:
    canvas, shoulder = _Canvas(7.0, (0, 0)), math.atan2(obs[1], obs[0])
    angles = np.array([shoulder, shoulder + math.atan2(obs[3], obs[2])])
    joints = np.stack([np.sin(angles), -np.cos(angles)], 1).cumsum(0)
    canvas.line([(-2.5, 1), (2.5, 1)], 0.02, ROUTE_COLOR)
    canvas.line([(0, 0), *joints], 0.16, BODY, round_ends=True)
    canvas.line([(0, 0), (0, 0)], 0.1, INK, round_ends=True)
    return canvas.finished()


CONTROL_SCENES: dict[type, tuple[Callable[[Any, Any], Image.Image], int]] = {
    CartPole: (_cart_pole, 20),
    MountainCar: (_mountain_car, 30),
    Acrobot: (_acrobot, 70),
}
"""Each task's drawing, and the milliseconds of a frame."""
