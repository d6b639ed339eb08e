"""Checking what the built-in agents are given, and making arrays of it."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax.numpy as jnp

from jsarsa.agents.states import check_one_run
from jsarsa.core.batching import add_axis, drop_axis, zero_unless
from jsarsa.core.checks import check_shape
from jsarsa.core.module import PyTree
from jsarsa.core.spec import Spec
from jsarsa.core.types import Transition, UpdateInfo


class Context(NamedTuple):
    """The latest observation, and the context of the part that has the memory."""

    obs: PyTree
    memory: PyTree


class Valued(NamedTuple):
    """An observation or context, with values that a loop has already worked out for it.

    Only agents with none of their methods replaced are ever given one; see `shortcuts`.
    """

    obs: PyTree
    values: PyTree


def plain(obs: PyTree) -> PyTree:
    """Return an observation or context without any values."""
    return obs.obs if isinstance(obs, Valued) else obs


def latest(obs: PyTree) -> PyTree:
    """Return the observation itself, from any of the forms that agents take."""
    return latest(obs.obs) if isinstance(obs, Valued | Context) else obs


def as_obs(obs: PyTree, spec: Spec, batch: tuple[int, ...] = ()) -> PyTree:
    if isinstance(obs, Valued | Context):
        return obs._replace(obs=as_obs(obs.obs, spec, batch))
    return spec.cast(obs, batch)


def memory_of(context: PyTree) -> PyTree:
    if not isinstance(context, Context):
        raise TypeError(
            "this agent has a memory, so it takes a context in place of an observation: get one "
            "from agent.begin(state, obs), and after each step from agent.observe"
        )
    return context.memory


def as_mask(mask: Any, spec: Spec, batch: tuple[int, ...] = ()) -> Any:
    if mask is None:
        return None
    return check_shape("a mask", jnp.asarray(mask).astype(bool), (*batch, spec.num_actions))


def batched[F: Callable[..., Any]](update: F) -> F:
    """Let an `update` of a batch of arrays take one transition, and plain numbers, too."""

    @functools.wraps(update)
    def checked(agent: Any, state: Any, transition: Transition) -> tuple[Any, UpdateInfo]:
        check_one_run(state, "update(state, transition)")
        if agent.uses_next_action and transition.next_action is None:
            raise ValueError("this agent's target uses a': give Transition(next_action=...)")
        if agent.uses_probability and transition.probability is None:
            raise ValueError("this agent needs each action's Transition(probability=...)")
        batch = jnp.shape(jnp.asarray(transition.action))
        if (batch or (1,)) != (state.num_envs,):
            raise ValueError(
                f"action has shape {batch}, but the state was made with "
                f"num_envs={state.num_envs}: pass the batch size to init"
            )
        transition = as_arrays(transition, state.spec, batch)
        # An invalid row is weighted by zero, which would not hide a NaN from a gradient.
        transition = transition._replace(obs=zero_unless(transition.valid, transition.obs))
        if batch:
            return update(agent, state, transition)
        state, info = update(agent, state, add_axis(transition))
        return state, drop_axis(info._replace(extras=None))._replace(extras=info.extras)

    return checked  # type: ignore[return-value]


def as_arrays(transition: Transition, spec: Spec, batch: tuple[int, ...]) -> Transition:
    def column(name: str, dtype: Any) -> Any:
        if (value := getattr(transition, name)) is None:
            return None
        array = jnp.asarray(value)
        if array.ndim:
            check_shape(name, array, batch, " like action")
        if dtype is jnp.int32 and not jnp.issubdtype(array.dtype, jnp.integer):
            raise TypeError(f"{name} must be an integer, got {array.dtype}")
        return jnp.broadcast_to(array.astype(dtype), batch)

    return Transition(
        obs=as_obs(transition.obs, spec, batch),
        action=column("action", jnp.int32),
        reward=column("reward", jnp.float32),
        next_obs=as_obs(transition.next_obs, spec, batch),
        next_action=column("next_action", jnp.int32),
        terminated=column("terminated", bool),
        truncated=column("truncated", bool),
        mask=as_mask(transition.mask, spec, batch),
        next_mask=as_mask(transition.next_mask, spec, batch),
        valid=column("valid", bool),
        probability=column("probability", jnp.float32),
    )
