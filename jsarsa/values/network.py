"""Action values from a neural network, trained by any Optax optimizer."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array

from jsarsa.core.arithmetic import squared_norm
from jsarsa.core.batching import select
from jsarsa.core.checks import check_shape
from jsarsa.core.fields import number, part
from jsarsa.core.module import Module, Number, PyTree, static
from jsarsa.core.spec import Spec
from jsarsa.values import optimizers
from jsarsa.values.base import Q, kept_in_state
from jsarsa.values.models import MLP, Architecture, check_trainable

DEFAULT_STEP_SIZE = 1e-3


class NetworkState(NamedTuple):
    """The state of a `Network`.

    Attributes:
        weights: The model's parameters.
        optimizer: The Optax state.
        model: What the weights are weights of.
        squared_norm: That of the latest gradient, until it is reported.
        spec: The environment's.
    """

    weights: PyTree
    optimizer: PyTree
    model: Module | None
    squared_norm: Array
    spec: Spec


class Network(Q[NetworkState]):
    """Action values from a neural network, trained with an Optax optimizer.

    Minimizes δ² / 2 with the target held constant; under SGD, w += `step_size` δ ∇q.

    Attributes:
        model: `MLP`, `ConvNet`, or your own as a `Model`.
        optimizer: A function of the step size, such as `optax.adam`, or a finished Optax
            transformation, which then has its own step size.
        step_size: A number or a schedule; 0.001 if left out. An Optax schedule counts updates.
        max_gradient_norm: If given, longer gradients are scaled down to it.

    Examples:
        >>> q = jsarsa.Network(jsarsa.MLP((8,)), optax.sgd, step_size=0.01)
        >>> agent = jsarsa.Sarsa(q, jsarsa.EpsilonGreedy())
        >>> print(agent.values(agent.init(key, spec), 0).shape)
        (2,)
    """

    model: Architecture = part(Architecture, MLP())
    optimizer: Any = static(optax.adam)
    step_size: Number = number(None, 0, schedule=True)
    max_gradient_norm: Number = number(None, 0, open=True)

    def __post_init__(self) -> None:
        optimizers.check_pair(self.optimizer, self.step_size)
        if callable(self.step_size) and not isinstance(self.step_size, Module):
            self._set(optimizer=self.optimizer(self.step_size), step_size=None)
        if callable(self.optimizer) and self.step_size is None:
            self._set(step_size=DEFAULT_STEP_SIZE)
        super().__post_init__()

    def _transformation(self) -> optax.GradientTransformation:
        return self.optimizer(self.step_size) if callable(self.optimizer) else self.optimizer

    def init(self, key: Array, spec: Spec, num_envs: int) -> NetworkState:
        weights = self.model.initialize(key, spec)
        try:
            output = jax.eval_shape(lambda: self.model(weights, spec.example(), spec))
        except Exception:
            check_trainable(weights)  # A model's own state is the usual cause.
            raise
        label = "Network: the model's output for one observation"
        check_shape(label, output, (spec.num_actions,), " as this environment needs")
        model = kept_in_state(self.model, weights)
        return NetworkState(
            weights, self._transformation().init(weights), model, jnp.float32(0), spec
        )

    def values(self, state: NetworkState, obs: PyTree) -> Array:
        return self.model(state.weights, obs, state.spec).astype(jnp.float32)

    def report(self, state: NetworkState) -> tuple[dict[str, Array], NetworkState]:
        """Report the `"gradient_norm"` before any clipping, or 0 if no step was taken."""
        norm = jnp.sqrt(jax.lax.stop_gradient(state.squared_norm))
        return {"gradient_norm": norm}, state._replace(squared_norm=jnp.zeros_like(norm))

    def apply(
        self, state: NetworkState, direction: PyTree, valid: Array | None = None
    ) -> NetworkState:
        check_trainable(state.weights)
        scale, squares = -1.0, squared_norm(direction)
        if self.max_gradient_norm is not None:
            # The root comes last, as it has no derivative at zero.
            norm = jnp.sqrt(jnp.maximum(squares, jnp.finfo(jnp.float32).tiny))
            scale = -self.max_gradient_norm / jnp.maximum(norm, self.max_gradient_norm)
        gradient = jax.tree.map(lambda leaf: leaf * jnp.asarray(scale, leaf.dtype), direction)
        change, optimizer = optimizers.update(
            self._transformation(), gradient, state.optimizer, state.weights
        )
        moved = optax.apply_updates(state.weights, change), optimizer, squares
        weights, optimizer, squares = select(
            valid, moved, (state.weights, state.optimizer, state.squared_norm)
        )
        return state._replace(weights=weights, optimizer=optimizer, squared_norm=squares)
