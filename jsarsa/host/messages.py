"""What a compiled loop and a host environment tell each other, in one array of int32.

The loop writes a ticket and then a number for each copy: a seed, or a command. The host writes a
`Reply` over them.
"""

from typing import Any, NamedTuple

import jax
import numpy as np

from jsarsa.core.spec import Spec

LAST, IDLE = 2**29, 2**30
"""A command is an action, plus the first to cut the episode after it, or the second for a copy
that has no more work."""


class Sight(NamedTuple):
    """The leaves of each copy's observation, and its legal actions or None."""

    obs: list[Any]
    mask: Any


class Reply(NamedTuple):
    """Every array has a leading axis of copies. Flags are floats, which take any kind of number.

    Attributes:
        answered: Zero if the host has stopped. No copy has then moved.
        reward: The reward of the step.
        terminated: The task ended.
        truncated: The environment cut the episode.
        dummy: The action was not taken, and the copy stands at `first`.
        outcome: What the action led to. At an episode's end it is the true last observation.
        first: Where a new episode starts. For other copies it is left as it was.
    """

    answered: Any
    reward: Any
    terminated: Any
    truncated: Any
    dummy: Any
    outcome: Sight
    first: Sight


def reply_like(spec: Spec, masked: bool, copies: int) -> Reply:
    def column(shape: tuple[int, ...] = (), dtype: Any = np.float32) -> Any:
        return jax.ShapeDtypeStruct((copies, *shape), dtype)

    obs = [column(space.shape, space.dtype) for space in spec.spaces]
    sight = Sight(obs, column((spec.num_actions,), bool) if masked else None)
    return Reply(column(), column(), column(), column(), column(), sight, sight)
