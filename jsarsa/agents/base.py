"""The interface that every agent shares."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from jax import Array

from jsarsa.core.batching import add_axis, drop_axis, zero_unless
from jsarsa.core.module import Module, PyTree
from jsarsa.core.random import Words
from jsarsa.core.spec import Spec
from jsarsa.core.types import Transition, UpdateInfo

F = TypeVar("F", bound=Callable[..., Any])


class Draw(NamedTuple):
    """In place of a `next_action`: the update draws a' itself, from the values it needs anyway."""

    words: Words


class Agent(Module):
    """Pure functions of an immutable state, which is a named tuple with `spec` and `num_envs`.

    `values`, `probabilities` and `act` take one observation; batch them with `jax.vmap`. Given
    a state of several runs, such as `result.state`, the methods that only read it answer for
    each run.
    """

    @property
    def uses_next_action(self) -> bool:
        """Whether updates need a', which must then be the action executed next."""
        raise NotImplementedError

    @property
    def sparse(self) -> bool:
        """Whether a step touches only a few weights. It decides how runs are laid out."""
        return False

    def init(self, key: Array, spec: Spec, num_envs: int = 1) -> Any:
        """Return a new state, for transitions from `num_envs` environments at a time."""
        raise NotImplementedError

    def values(self, state: Any, obs: PyTree) -> Array:
        """Return `[actions]` action values."""
        raise NotImplementedError

    def preferences(self, state: Any, obs: PyTree) -> Array:
        """Return the `[actions]` scores whose largest is the greedy action."""
        return self.values(state, obs)

    def probabilities(self, state: Any, obs: PyTree, mask: Any = None) -> Array:
        """Return the `[actions]` probabilities that `act` draws from."""
        raise NotImplementedError

    def act(self, key: Array, state: Any, obs: PyTree, mask: Any = None) -> Array:
        """Draw an action, among those that `mask` allows."""
        raise NotImplementedError

    def epsilon(self, state: Any) -> Array:
        """Return the current ε, or NaN if the policy has none."""
        return jnp.float32(jnp.nan)

    def restart(self, state: Any) -> Any:
        """Learn from the steps that are still waiting, then forget the episodes under way."""
        raise NotImplementedError

    def update(self, state: Any, transition: Transition) -> tuple[Any, UpdateInfo]:
        """Learn from one transition, or from one for each environment along a leading axis."""
        check_one_run(state, "update(state, transition)")
        if self.uses_next_action and transition.next_action is None:
            raise ValueError("this agent's target uses a': give Transition(next_action=...)")
        batch = jnp.shape(jnp.asarray(transition.action))
        if (batch or (1,)) != (state.num_envs,):
            raise ValueError(
                f"action has shape {batch}, but the state was made with "
                f"num_envs={state.num_envs}: pass the batch size to init"
            )
        transition = _as_arrays(transition, state.spec, batch)
        # An invalid row is weighted by zero, which would not hide a NaN from a gradient.
        transition = transition._replace(obs=zero_unless(transition.valid, transition.obs))
        if batch:
            return self._update(state, transition)
        state, info = self._update(state, add_axis(transition))
        return state, drop_axis(info)

    def _update(self, state: Any, batch: Transition) -> tuple[Any, UpdateInfo]:
        raise NotImplementedError


@jax.tree_util.register_static
class Size(int):
    """An int that stays static inside a state."""


def runs_of(state: Any, call: str) -> tuple[int, ...]:
    """Return the leading axes of a state that holds several runs, having checked that it is one."""
    if not hasattr(state, "num_envs"):
        raise TypeError(f"the call is {call}, but a {type(state).__name__} was given as the state")
    return getattr(state, "runs", ())


def check_one_run(state: Any, call: str) -> None:
    if runs := runs_of(state, call):
        raise ValueError(
            f"{call} takes one run's state, but this holds {runs[0]}: take one with "
            "result.run_state(run) or jsarsa.load(..., run=run)"
        )


def for_each_run(method: F) -> F:
    """Let a method of one run's state take the state of several, and answer for each."""

    @functools.wraps(method)
    def mapped(agent: Agent, state: Any, *arguments: Any, **keywords: Any) -> Any:
        if runs_of(state, f"{method.__name__}(state, ...)"):
            return jax.vmap(lambda one: mapped(agent, one, *arguments, **keywords))(state)
        return method(agent, state, *arguments, **keywords)

    return mapped  # type: ignore[return-value]


def as_mask(mask: Any, spec: Spec, batch: tuple[int, ...] = ()) -> Any:
    if mask is None:
        return None
    mask = jnp.asarray(mask).astype(bool)
    if mask.shape != (needed := (*batch, spec.num_actions)):
        raise ValueError(f"a mask has shape {mask.shape}, where {needed} is needed")
    return mask


def _as_arrays(transition: Transition, spec: Spec, batch: tuple[int, ...]) -> Transition:
    def column(name: str, dtype: Any) -> Any:
        if (value := getattr(transition, name)) is None or isinstance(value, Draw):
            return value
        array = jnp.asarray(value)
        if array.shape not in ((), batch):
            raise ValueError(f"{name} has shape {array.shape}, but action has {batch}")
        if dtype is jnp.int32 and not jnp.issubdtype(array.dtype, jnp.integer):
            raise TypeError(f"{name} must be an integer, got {array.dtype}")
        return jnp.broadcast_to(array.astype(dtype), batch)

    return Transition(
        obs=spec.cast(transition.obs, batch),
        action=column("action", jnp.int32),
        reward=column("reward", jnp.float32),
        next_obs=spec.cast(transition.next_obs, batch),
        next_action=column("next_action", jnp.int32),
        terminated=column("terminated", bool),
        truncated=column("truncated", bool),
        mask=as_mask(transition.mask, spec, batch),
        next_mask=as_mask(transition.next_mask, spec, batch),
        valid=column("valid", bool),
    )
