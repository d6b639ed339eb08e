"""A trained agent as a plain function."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jsarsa.agents.frozen import Frozen
from jsarsa.core.checks import check_key
from jsarsa.core.module import PyTree
from jsarsa.core.settings import has_foreign_code


def as_function(agent: Frozen, state: Any, *, masked: bool) -> Callable[..., Any]:
    # JAX would go on using its first trace of users' code, whatever that reads now.
    step = jax.jit(lambda *given: _step(*given)) if has_foreign_code(agent) else _cached_step

    def remembering(
        key: Array, obs: PyTree, mask: Any = None, *, memory: Any, reward: Any = 0.0
    ) -> tuple[Array, Any]:
        if masked and mask is None:
            raise ValueError(
                "this agent was trained with masks, and may rate an illegal action best: "
                "call policy(key, obs, mask)"
            )
        if any(isinstance(leaf, str) for leaf in jax.tree.leaves(obs)):
            raise TypeError(
                f"obs must be numbers, got {obs!r}; an agent that was fitted to a log takes a "
                "label's place, as in log.labels[column].index(label)"
            )
        return step(agent, state, key, obs, mask, memory, reward)

    def policy(key: Array, obs: PyTree, mask: Any = None) -> Array:
        return remembering(key, obs, mask, memory=None, reward=None)[0]

    # Python names the function when an argument is missing.
    remembering.__qualname__ = policy.__qualname__ = "policy"
    return remembering if agent.has_memory else policy


def _step(
    agent: Frozen, state: Any, key: Array, obs: PyTree, mask: Any, memory: Any, reward: Any
) -> tuple[Array, Any]:
    if memory is None:
        context = agent.begin(state, obs)
    else:
        context = agent.observe(state, memory[0], memory[1], jnp.asarray(reward, "float32"), obs)
    action = agent.act(check_key(key), state, context, mask)
    return action, (context, action) if agent.has_memory else None


_cached_step = jax.jit(_step)
