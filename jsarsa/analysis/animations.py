"""GIFs of an episode, and of a grid being learned."""

from collections.abc import Iterable
from contextlib import closing
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import jax
import numpy as np
from PIL import Image

from jsarsa.agents.base import Agent
from jsarsa.analysis.routes import legal_values
from jsarsa.analysis.scenes import CONTROL_SCENES, as_image, grid_figure, grid_scene
from jsarsa.analysis.values import preferences
from jsarsa.core.checks import check_type
from jsarsa.core.extras import import_extra
from jsarsa.envs.grids import GridWorld
from jsarsa.envs.wrappers import MapReward, TimeLimit
from jsarsa.experience.log import Experience
from jsarsa.storage.files import replacing
from jsarsa.training.result import Result, recorded
from jsarsa.training.train import train

FRAMES, WINDOWS = 50, 1000
LAST_FRAME_MILLISECONDS = 2000


def shown_task(env: Any) -> Any:
    """Return the environment inside the wrappers that leave its looks alone."""
    return shown_task(env.env) if isinstance(env, TimeLimit | MapReward) else env


def can_animate(env: Any) -> bool:
    task = shown_task(env)
    return isinstance(task, (GridWorld, *CONTROL_SCENES)) or hasattr(task, "recipe")


def animate_episode(
    result: Result,
    key: jax.Array,
    path: str | PathLike[str],
    *,
    run: int = 0,
    greedy: bool = True,
    max_steps: int = 1000,
) -> Experience:
    """Play one episode as `Result.record` does, write it as a GIF, and return it.

    It draws grids and the built-in control tasks. One that `from_gymnasium` made from an id or
    a function draws itself, which mostly needs pygame.

    Examples:
        >>> result = jsarsa.train(agent, jsarsa.envs.GridWorld("S.G"), key, episodes=200)
        >>> print(jsarsa.analysis.animate_episode(result, key, "episode.gif"))
        <Experience: 2 steps in 1 episodes>
    """
    check_type("animate_episode(result, key, path): result", result, Result)
    task, path = shown_task(result.env), _gif_path(path)
    play = partial(recorded, result, key=key, episodes=1, run=run, greedy=greedy)
    if not can_animate(task):
        raise ValueError(f"there is no picture of a {type(task).__name__}; use result.record")
    if hasattr(task, "recipe"):
        missing = import_extra("gymnasium").error.DependencyNotInstalled
        from jsarsa.envs.gymnasium.filming import filmed  # It needs Gymnasium.

        limit = min(max_steps, getattr(result.env, "time_limit", None) or max_steps)
        env, camera = filmed(task.recipe, limit)
        try:
            with closing(camera):
                log = play(env, max_steps=limit)
        except missing as error:
            raise ImportError(str(error)) from error
        milliseconds = 1000 // camera.metadata.get("render_fps", 30)
        _write_gif(path, map(Image.fromarray, camera.frames), milliseconds)
        return log
    log = play(result.env, max_steps=max_steps)
    if isinstance(task, GridWorld):
        scene = grid_scene(task, preferences(result.agent, result.run_state(run), task.spec))
        milliseconds = min(300, 10_000 // len(log))
    else:
        draw, milliseconds = next(x for kind, x in CONTROL_SCENES.items() if isinstance(task, kind))
        scene = partial(draw, task)
    steps = log.transitions
    _write_gif(path, map(scene, [*steps.obs, steps.next_obs[-1]]), milliseconds)
    return log


def animate_learning(
    agent: Agent[Any], env: GridWorld, key: jax.Array, path: str | PathLike[str], **options: Any
) -> Result:
    """Train on a grid, and write the first run's values, best moves and route as a GIF.

    `options` are those of `train`. Frames are closer together early on, when most changes.
    """
    grid, path = check_type("animate_learning: env", shown_task(env), GridWorld), _gif_path(path)
    if options.get("steps"):
        options = {"window": max(1, int(options["steps"]) // WINDOWS)} | options
    metrics = {"values": lambda agent, state: preferences(agent, state, grid.spec)}
    result = train(agent, env, key, metrics=metrics, **options)
    tables = result.metrics["values"][0]
    chosen = np.unique(np.geomspace(1, len(tables), FRAMES).round().astype(int)) - 1
    floor = np.isin(grid.cells.ravel(), ["S", "."])
    best = np.array([legal_values(grid, tables[point]).max(1)[floor] for point in chosen])
    limits = np.nanmin(best), np.nanmax(best)

    def picture(point: int) -> Image.Image:
        axes = grid_figure(grid, tables[point], limits=limits)
        time = f"episode {point + 1:,}" if result.steps is None else f"step {result.steps[point]:,}"
        axes.set_title(f"After {time}", loc="left")
        return as_image(axes.figure)

    _write_gif(path, map(picture, chosen), 220)
    return result


def _gif_path(path: str | PathLike[str]) -> Path:
    if Path(path).suffix.lower() != ".gif":
        raise ValueError(f"an animation's file must end in .gif, got {path}")
    return Path(path)


def _write_gif(path: Path, frames: Iterable[Image.Image], milliseconds: int) -> None:
    first, *rest = (frame.convert("RGB").quantize(255) for frame in frames)
    # Browsers slow a frame of under 20 ms down to 100.
    durations = [max(20, milliseconds)] * len(rest) + [LAST_FRAME_MILLISECONDS]
    with replacing(path) as draft:
        first.save(draft, save_all=True, append_images=rest, duration=durations, loop=0)
