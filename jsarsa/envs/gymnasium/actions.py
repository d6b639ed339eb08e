"""Numbering Gymnasium's actions, and reading its masks."""

import math
from functools import reduce
from typing import Any

import numpy as np
from gymnasium import spaces

from jsarsa.core.spec import MAX_ACTIONS
from jsarsa.envs.gymnasium.observations import as_numbers


class Actions:
    """Several choices that are made at once count as one action, the last choice fastest.

    `native[i]` is action i as the environment takes it.
    """

    def __init__(self, space: Any) -> None:
        if isinstance(space, spaces.Discrete):
            sizes = np.array(space.n)
        elif isinstance(space, spaces.MultiDiscrete):
            sizes = space.nvec
        elif isinstance(space, spaces.MultiBinary):
            sizes = np.full(space.shape, 2)
        else:
            box = isinstance(space, spaces.Box)
            remedy = "gymnasium.wrappers.DiscretizeAction(env, bins)" if box else "an ActionWrapper"
            raise TypeError(
                f"Sarsa chooses among discrete actions, but this environment takes {space}; "
                f"make them Discrete or MultiDiscrete with {remedy}"
            )
        self.sizes: list[int] = sizes.ravel().tolist()
        if (count := math.prod(self.sizes)) > MAX_ACTIONS:
            raise ValueError(
                f"{space} has {count:,} actions, each of which needs a value; "
                f"the limit is {MAX_ACTIONS:,}"
            )
        choices = np.stack(np.unravel_index(np.arange(count), self.sizes), axis=-1)
        native = choices.reshape(count, *sizes.shape) + getattr(space, "start", 0)
        self.native = native.astype(space.dtype)

    def legal(self, mask: Any) -> np.ndarray:
        """Read a mask. For several choices it is one for each, in a tuple or end to end."""
        if len(self.sizes) == 1:
            return as_numbers("a mask", mask, (), (self.sizes[0],))
        if isinstance(mask, tuple | list):
            mask = np.concatenate([np.ravel(part) for part in mask])
        joined = as_numbers("a mask", np.ravel(mask), (), (sum(self.sizes),))
        return reduce(np.logical_and.outer, np.split(joined, np.cumsum(self.sizes)[:-1])).ravel()
