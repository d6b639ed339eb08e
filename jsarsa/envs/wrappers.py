"""Environments that change another one."""

from collections.abc import Callable, Mapping
from dataclasses import MISSING
from functools import cached_property
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jsarsa.core import fields
from jsarsa.core.checks import check_type
from jsarsa.core.environment import Environment, require_compiled
from jsarsa.core.fields import checked
from jsarsa.core.module import PyTree
from jsarsa.core.paths import changed
from jsarsa.core.spec import Box, Spec
from jsarsa.core.types import TimeStep
from jsarsa.envs import task
from jsarsa.host.environment import HostEnvironment


def _check_inner(label: str, env: Any) -> Any:
    if isinstance(env, HostEnvironment):
        raise TypeError(f"{label} must be written in JAX; give {env.name} Gymnasium's own wrappers")
    require_compiled(env, label.partition(":")[0])
    return env


class Wrapper(Environment):
    """Does just what `env` does. Subclass it, and replace what is to differ.

    A sweep reaches the inner environment's fields as `"env.env.gravity"`.

    Examples:
        >>> class Sticky(jsarsa.envs.Wrapper):
        ...     chance: float = 0.25
        ...     def reset(self, key):
        ...         state, first = self.env.reset(key)
        ...         return (state, jnp.int32(0)), first
        ...     def step(self, key, state, action):
        ...         own, inner = jax.random.split(key)
        ...         action = jnp.where(jax.random.bernoulli(own, self.chance), state[1], action)
        ...         later, shown = self.env.step(inner, state[0], action)
        ...         return (later, action), shown
        >>> jsarsa.envs.check_env(Sticky(jsarsa.envs.CartPole()))
    """

    env: Environment = checked(MISSING, _check_inner, part=True)

    @property
    def spec(self) -> Spec:
        return self.env.spec

    @property
    def truncates(self) -> bool:
        return self.env.truncates

    @property
    def drawn_keys(self) -> bool:  # type: ignore[override]
        return self.env.drawn_keys

    @cached_property
    def time_limit(self) -> Any:
        """The most steps in an episode, or None if that is not known."""
        return getattr(self.env, "time_limit", None)

    def reset(self, key: Array) -> tuple[PyTree, TimeStep]:
        return self.env.reset(key)

    def step(self, key: Array, state: Any, action: Array) -> tuple[PyTree, TimeStep]:
        return self.env.step(key, state, action)


class TimeLimit(Wrapper):
    """Truncates episodes after `time_limit` steps."""

    time_limit: Any = task.time_limit(MISSING)

    @property
    def truncates(self) -> bool:
        return True

    def reset(self, key: Array) -> tuple[PyTree, TimeStep]:
        state, first = self.env.reset(key)
        return (state, jnp.int32(0)), first

    def step(self, key: Array, state: Any, action: Array) -> tuple[PyTree, TimeStep]:
        (later, shown), time = self.env.step(key, state[0], action), state[1] + 1
        over = self.time_limit is not None and time >= self.time_limit
        return (later, time), shown._replace(truncated=jnp.logical_or(shown.truncated, over))


class MapObservation(Wrapper):
    """Shows `function(obs)`.

    Attributes:
        function: A pure function of one observation.
        declared: The new `Spec`. By default the results are unbounded real numbers.

    Examples:
        >>> env = jsarsa.envs.MapObservation(jsarsa.envs.CartPole(), lambda obs: obs[::2])
        >>> print(env.spec.obs.shape)
        (2,)
    """

    function: Callable[[PyTree], PyTree] = fields.function()
    declared: Spec | None = checked(None, lambda label, x: check_type(label, x, Spec), static=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.spec.num_actions != (actions := self.env.spec.num_actions):
            raise ValueError(f"MapObservation: declared must keep the {actions} actions")

    @cached_property
    def spec(self) -> Spec:  # type: ignore[override]
        if self.declared is not None:
            return self.declared
        inner = self.env.spec
        shapes = jax.eval_shape(lambda: self.function(inner.example()))
        boxes = jax.tree.map(lambda leaf: Box(-np.inf, np.inf, leaf.shape), shapes)
        return Spec(boxes, inner.num_actions)

    def reset(self, key: Array) -> tuple[PyTree, TimeStep]:
        return self._mapped(*self.env.reset(key))

    def step(self, key: Array, state: Any, action: Array) -> tuple[PyTree, TimeStep]:
        return self._mapped(*self.env.step(key, state, action))

    def _mapped(self, state: Any, shown: TimeStep) -> tuple[PyTree, TimeStep]:
        return state, shown._replace(obs=self.function(self.env.spec.cast(shown.obs)))


class MapReward(Wrapper):
    """Pays `function(reward)`. Curves and evaluations then show the new rewards."""

    function: Callable[[Array], Array] = fields.function()

    def step(self, key: Array, state: Any, action: Array) -> tuple[PyTree, TimeStep]:
        state, shown = self.env.step(key, state, action)
        return state, shown._replace(reward=self.function(jnp.asarray(shown.reward, jnp.float32)))


class Randomized(Wrapper):
    """Draws some of an environment's fields anew for each episode: domain randomization.

    `function(key)` returns their values by name. A name can be a path, such as `"params.gravity"`.

    Examples:
        >>> def physics(key):
        ...     return {"gravity": jax.random.uniform(key, minval=5, maxval=15)}
        >>> jsarsa.envs.check_env(jsarsa.envs.Randomized(jsarsa.envs.CartPole(), physics))
    """

    function: Callable[[Array], Mapping[str, Any]] = fields.function()

    def __post_init__(self) -> None:
        super().__post_init__()
        drawn = jax.eval_shape(lambda: self.function(jax.random.key(0)))
        if not isinstance(drawn, Mapping):
            raise TypeError(f"Randomized: function must return a dict of fields, got {drawn!r}")
        try:
            jax.eval_shape(lambda drawn: changed(self.env, drawn).reset(jax.random.key(0)), drawn)
        except (jax.errors.JAXTypeError, jax.errors.JAXIndexError) as error:
            raise ValueError(
                f"Randomized: {type(self.env).__name__} works from {', '.join(drawn)} before it "
                "is compiled, as a grid does to build its table, so that cannot be drawn anew"
            ) from error

    @property
    def truncates(self) -> bool:
        return True  # A time limit may be drawn.

    def reset(self, key: Array) -> tuple[PyTree, TimeStep]:
        own, inner = jax.random.split(key)
        drawn = jax.tree.map(jnp.asarray, dict(self.function(own)))
        state, first = changed(self.env, drawn).reset(inner)
        return (state, drawn), first

    def step(self, key: Array, state: Any, action: Array) -> tuple[PyTree, TimeStep]:
        later, shown = changed(self.env, state[1]).step(key, state[0], action)
        return (later, state[1]), shown
