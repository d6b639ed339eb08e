"""The protocol of an action-value function."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jsarsa.core import actions
from jsarsa.core.batching import each, share_of_mean, some
from jsarsa.core.module import Module, PyTree
from jsarsa.core.spec import Spec


def kept_in_state(maker: Module, weights: PyTree) -> Module | None:
    """Return the features or model for a state to record, unless each run's copy is large."""
    own, usual = (sum(map(jnp.size, jax.tree.leaves(tree))) for tree in (maker, weights))
    return jax.tree.map(jnp.asarray, maker) if own <= max(usual, 2**14) else None


class Q(Module):
    """An action-value function.

    A new kind defines `init`, `values` and `apply`, and keeps its state in a named tuple with
    the trainable pytree under `weights`. The other methods follow from those.
    """

    @property
    def sparse(self) -> bool:
        """Whether an observation has a few `Active` features, whose weights alone it touches."""
        return False

    def init(self, key: Array, spec: Spec, num_envs: int) -> Any:
        raise NotImplementedError

    def values(self, state: Any, obs: PyTree) -> Array:
        """Return `[actions]` values of one observation."""
        raise NotImplementedError

    def apply(self, state: Any, direction: PyTree, valid: Array | None = None) -> Any:
        """Step along `direction`, which is shaped like the weights, unless `valid` is false."""
        raise NotImplementedError

    def value(self, state: Any, obs: PyTree, action: Array) -> Array:
        return actions.pick(self.values(state, obs), action)

    def gradient(self, state: Any, obs: PyTree, action: Array) -> PyTree:
        """Return ∇q(s, a), shaped like the weights."""

        def value(weights: PyTree) -> Array:
            return self.value(state._replace(weights=weights), obs, action)

        return jax.grad(value)(state.weights)

    def encode(self, state: Any, obs: PyTree) -> PyTree:
        """Return a form of `obs` that the other methods accept too, and work faster from."""
        return obs

    def weights(self, state: Any) -> PyTree:
        """Return the weights as users read them."""
        return state.weights

    def learn(
        self, state: Any, obs: PyTree, action: Array | None, error: Array, valid: Array | None
    ) -> Any:
        """Step along the mean of `error` ∇q(s, a) over the valid rows of a batch.

        With `action=None`, `error` is `[batch, actions]` and moves every action's value.
        """

        def predict(weights: PyTree) -> Array:
            values = each(lambda one: self.values(state._replace(weights=weights), one), obs)
            return values if action is None else each(actions.pick, values, action)

        (direction,) = jax.vjp(predict, state.weights)[1](share_of_mean(error, valid))
        return self.apply(state, direction, some(valid))
