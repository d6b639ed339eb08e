"""Jumanji's environments for one agent."""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jsarsa.core.environment import Environment
from jsarsa.core.extras import import_extra
from jsarsa.core.module import PyTree, static
from jsarsa.core.spec import MAX_ACTIONS, Discrete, Spec
from jsarsa.core.types import TimeStep
from jsarsa.envs.suites import parts
from jsarsa.envs.suites.parts import Adapter, Theirs
from jsarsa.envs.wrappers import TimeLimit

_LEFT_OUT = ("action_mask", "step_count")


class JumanjiEnvironment(Adapter):
    """`choices` holds the range of each integer in an action."""

    choices: tuple[int, ...] = static()

    def reset(self, key: Array) -> tuple[Any, TimeStep]:
        return self._shown(*self.theirs.env.reset(parts.plain(key)))

    def step(self, key: Array, state: Any, action: Array) -> tuple[Any, TimeStep]:
        wanted = self.theirs.env.action_spec
        native = jnp.stack(jnp.unravel_index(action, self.choices)).astype(wanted.dtype)
        return self._shown(*self.theirs.env.step(state, native.reshape(wanted.shape)))

    def _shown(self, state: Any, shown: Any) -> tuple[Any, TimeStep]:
        if (mask := getattr(shown.observation, "action_mask", None)) is not None:
            # Where no move is legal, the suite's own rule for an illegal one decides the end.
            mask = mask.ravel().astype(bool) | ~mask.any()
        ends, reward = shown.discount.ravel()[0] == 0, shown.reward.ravel()[0]
        obs = _picked(self.spec.obs, shown.observation)
        return state, TimeStep(obs, reward, shown.last() & ends, shown.last() & ~ends, mask)


def _picked(spaces: PyTree, obs: Any) -> PyTree:
    if not isinstance(spaces, dict):
        return jnp.reshape(obs, spaces.shape)
    return {name: _picked(inner, getattr(obs, name)) for name, inner in spaces.items()}


def _described(spec: Any, obs: Any) -> PyTree:
    if not hasattr(spec, "dtype"):
        names = [name for name in spec._specs if name not in _LEFT_OUT]  # noqa: SLF001
        return {name: _described(getattr(spec, name), getattr(obs, name)) for name in names}
    if hasattr(spec, "num_values"):
        return Discrete(np.ravel(spec.num_values) if spec.shape else spec.num_values)
    return parts.box_like(obs, getattr(spec, "minimum", None), getattr(spec, "maximum", None))


def _endless(env: Any) -> Any:
    """Return a copy with no time limit, as Jumanji reports reaching one as termination."""
    copy = object.__new__(type(env))
    vars(copy).update(vars(env))
    if "_env" in vars(env):
        vars(copy)["_env"] = _endless(vars(env)["_env"])
    elif hasattr(env, "time_limit"):
        copy.time_limit = parts.NEVER
    return copy


def from_jumanji(env: Any, **options: Any) -> Environment:
    """Convert a Jumanji environment for one agent, or its id and `options`: `"Snake-v1"`.

    The observation is a dict of its fields, less `action_mask`, which is obeyed, and `step_count`.
    Several choices count as one action, the last choice fastest.
    """
    env = import_extra("jumanji").make(env, **options) if isinstance(env, str) else env
    parts.check_made("from_jumanji", env, "action_spec", "Snake-v1")
    name, actions = type(env.unwrapped).__name__, env.action_spec
    parts.refuse_players(name, getattr(env, "num_agents", 1))
    parts.refuse_auto_reset(env, "AutoResetWrapper", "VmapAutoResetWrapper")
    if not hasattr(actions, "num_values"):
        raise TypeError(f"Sarsa chooses among discrete actions, but {name} takes {actions}")
    choices = tuple(np.ravel(actions.num_values).tolist())
    obs = jax.eval_shape(env.reset, parts.any_key())[1].observation
    count, mask = math.prod(choices), getattr(obs, "action_mask", None)
    if count > MAX_ACTIONS or (mask is not None and mask.size != count):
        raise ValueError(
            f"{name} has {count:,} actions; each needs a value and its own place in any mask, "
            f"and the limit is {MAX_ACTIONS:,}"
        )
    spaces = _described(env.observation_spec, obs)
    if name == "TSP":  # It starts at −1, which its own spec does not allow.
        spaces["position"] = parts.box_like(obs.position, -1, spaces["position"].size - 1)
    spec = Spec(spaces, count)
    endless = JumanjiEnvironment(Theirs(_endless(env)), spec, choices)
    limit = getattr(env.unwrapped, "time_limit", None)
    return endless if limit is None else TimeLimit(endless, limit)
