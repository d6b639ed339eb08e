"""Models with a state and a randomness of their own, such as BatchNorm's and dropout's."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jsarsa.core.arithmetic import or_nan
from jsarsa.core.batching import add_axis, each, select
from jsarsa.core.module import PyTree, static
from jsarsa.core.spec import Spec
from jsarsa.values.models import Architecture


class StatefulModel(Architecture):
    """Your own network, where it acts in one way and trains in another.

    `init(key, obs)` returns `(weights, state)`, and `apply(weights, state, obs, key)` returns
    `([batch, actions] values, state)`. Both take a batch of observations. `key` is None when
    acting and bootstrapping, and the state that is then returned is not kept.

    Examples:
        >>> def apply(weights, steps, obs, key):
        ...     return weights[obs], steps + 1
        >>> model = jsarsa.StatefulModel(lambda key, obs: (jnp.eye(2), jnp.int32(0)), apply)
        >>> agent = agent.replace(q=jsarsa.Network(model))
        >>> state, _ = agent.update(agent.init(key, spec), jsarsa.Transition(0, 1, 4.0, 1, 0))
        >>> print(state.estimators[0].q.model_state)
        1
    """

    init: Callable[[Array, PyTree], tuple[PyTree, PyTree]] = static()
    apply: Callable[[PyTree, PyTree, PyTree, Array | None], tuple[Array, PyTree]] = static()

    def initialize(self, key: Array, spec: Spec) -> tuple[PyTree, PyTree]:
        """Return new weights, and a new state."""
        return _pair("init", "weights", self.init(key, add_axis(spec.example())))

    def __call__(self, both: tuple[PyTree, PyTree], obs: PyTree, spec: Spec) -> Array:
        """Return the `[actions]` outputs for one observation, given the weights and the state."""
        values, _ = self._applied(both, add_axis(obs), None)
        return or_nan(spec.is_readable(obs), values[0])

    def train(
        self, both: tuple[PyTree, PyTree], obs: PyTree, key: Array, valid: Array | None, spec: Spec
    ) -> tuple[Array, PyTree]:
        """Return a batch's outputs in training, and the new state."""
        if len(jax.tree.leaves(obs)[0]) == 1 and _has_batch_statistics(both[1]):
            raise ValueError(
                "StatefulModel: BatchNorm cannot learn from one transition at a time; use "
                "LambdaReturn, ExperienceReplay or several environments"
            )
        obs = obs if valid is None else _without_gaps(obs, valid)
        values, state = self._applied(both, obs, key)
        return each(lambda one, row: or_nan(spec.is_readable(one), row), obs, values), state

    def _applied(self, both: tuple[PyTree, PyTree], obs: PyTree, key: Any) -> tuple[Any, Any]:
        # In new containers, as Equinox and NNX change those that they are given.
        weights, state = jax.tree.map(lambda leaf: leaf, both)
        return _pair("apply", "values", self.apply(weights, state, obs, key))


def _pair(function: str, first: str, found: Any) -> tuple[Any, Any]:
    if not (isinstance(found, tuple) and len(found) == 2):
        raise TypeError(
            f"StatefulModel: {function} must return ({first}, state), got a {type(found).__name__}"
        )
    return found


def _has_batch_statistics(state: PyTree) -> bool:
    """Go by the names that Linen, NNX and Equinox give them."""
    outline = str(jax.tree.structure(state))
    return any(name in outline for name in ("batch_stats", "BatchStat", "_state_index"))


def _without_gaps(obs: PyTree, valid: Array) -> PyTree:
    """Fill the other rows with the valid ones in turn, so that no statistic sees a blank."""
    rows = jnp.flatnonzero(valid, size=len(valid))
    stand_ins = rows[
        jnp.cumsum(~valid, dtype=rows.dtype) % jnp.maximum(valid.sum(dtype=rows.dtype), 1)
    ]
    return select(valid, obs, jax.tree.map(lambda leaf: leaf[stand_ins], obs))
