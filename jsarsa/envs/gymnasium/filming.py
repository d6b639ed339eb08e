"""A Gymnasium environment that keeps a picture of each step of its first episode."""

from typing import Any

import gymnasium
import numpy as np

from jsarsa.core.names import signature_of
from jsarsa.envs.gymnasium.conversion import Recipe, from_gymnasium


class Filming(gymnasium.Wrapper):
    def __init__(self, env: Any, most_steps: int) -> None:
        super().__init__(env)
        self.frames: list[np.ndarray] = []
        self.left = most_steps + 1

    def _shoot(self) -> None:
        if self.left:
            self.frames.append(np.array(self.env.render()))
            self.left -= 1

    def reset(self, **arguments: Any) -> Any:
        shown = self.env.reset(**arguments)
        self.left *= not self.frames
        self._shoot()
        return shown

    def step(self, action: Any) -> Any:
        outcome = self.env.step(action)
        self._shoot()
        return outcome


def filmed(recipe: Recipe, most_steps: int) -> tuple[Any, Filming]:
    """Make the environment again, to be stepped on the host. The caller closes the `Filming`."""
    options: Any = dict(recipe.arguments)
    source, mask, _ = (options.pop(name) for name in ("env", "mask", "compile"))
    if isinstance(source, str):
        env = gymnasium.make(source, **options | {"render_mode": "rgb_array"})
    else:
        takes_mode = "render_mode" in signature_of(source).parameters
        env = source(**options | ({"render_mode": "rgb_array"} if takes_mode else {}))
    renders = env.render_mode == "rgb_array" and "rgb_array" in env.metadata.get("render_modes", ())
    if not (isinstance(env, gymnasium.Env) and renders):
        env.close()
        raise ValueError('a GIF needs a single environment that renders with "rgb_array"')
    camera = Filming(env, most_steps)
    return from_gymnasium(camera, mask=mask, compile=False), camera
