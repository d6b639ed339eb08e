"""The policy of whoever made a log."""

from typing import Any

import jax.numpy as jnp
from jax import Array

from jsarsa.core.module import PyTree
from jsarsa.core.settings import walk
from jsarsa.core.spec import Spec
from jsarsa.experience.names import UNKNOWN
from jsarsa.policies import Policy


class Logged(Policy):
    """Whoever made a log, where only their actions are known. It cannot act."""

    def probabilities(self, values: Array, mask: Array | None, obs: PyTree, spec: Spec) -> Array:
        return jnp.full_like(values, jnp.nan)

    def sample(self, key: Array, values: Array, mask: Any, obs: PyTree, spec: Spec) -> Array:
        return jnp.int32(UNKNOWN)


def check_can_act(agent: Any) -> None:
    if any(isinstance(part, Logged) for _, part in walk(agent)):
        raise ValueError(
            "the logging policy is known only by its actions, and cannot act; play greedily, or "
            "give the agent a policy"
        )
