"""What a loop tells of each step."""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array

from jsarsa.core.checks import check_shape, named_numbers
from jsarsa.core.module import PyTree
from jsarsa.core.types import TimeStep, UpdateInfo


class StepLog(NamedTuple):
    """What happened in each step of `Loop.run`. Every array starts with `[batches, num_envs]`.

    Attributes:
        action: The action executed.
        reward: Its reward.
        ended: Whether the episode ended.
        returns: The episode's return, this step included.
        lengths: The episode's length, this step included.
        td_error: The one-step δ.
        value: q(s, a) before the update.
        info: The environment's `TimeStep.info` and the agent's `UpdateInfo.extras`, by name.
        obs: s. None unless `observations` were asked for, like the next three.
        next_obs: s'. At an episode's end it is the true last one.
        terminated: Whether the task ended, as opposed to being cut.
        next_mask: The legal actions in s', where the environment has masks.
    """

    action: Array
    reward: Array
    ended: Array
    returns: Array
    lengths: Array
    td_error: Array
    value: Array
    info: dict[str, Array]
    obs: PyTree
    next_obs: PyTree
    terminated: Array | None
    next_mask: Array | None

    def without_observations(self) -> StepLog:
        """Return the log with None in its last four fields."""
        return self._replace(obs=None, next_obs=None, terminated=None, next_mask=None)


def logged_info(info: UpdateInfo, outcome: TimeStep) -> tuple[Array, Array, dict[str, Array]]:
    """Return δ, q(s, a) and all further numbers, each with an axis of environments."""
    if not isinstance(info, UpdateInfo):
        raise TypeError(f"update must return (state, jsarsa.UpdateInfo(...)), got {info!r}")
    batch, shown = outcome.reward.shape, outcome.info or {}

    def column(name: str, value: Any) -> Array:
        array = jnp.asarray(value, jnp.float32)
        if array.ndim:
            check_shape(f"the update's {name}", array, batch, ", a number for each environment")
        return jnp.broadcast_to(array, batch)

    extras = named_numbers("UpdateInfo.extras", info.extras or {})
    if shared := sorted(extras.keys() & shown.keys()):
        raise ValueError(f"TimeStep.info and UpdateInfo.extras both have {shared[0]!r}; rename one")
    numbers = shown | {name: column(name, value) for name, value in extras.items()}
    return column("td_error", info.td_error), column("value", info.value), numbers
