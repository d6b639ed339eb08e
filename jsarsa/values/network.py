"""Action values from a neural network, trained by any Optax optimizer."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array

from jsarsa.core.batching import select
from jsarsa.core.fields import number, part
from jsarsa.core.module import Number, PyTree, static
from jsarsa.core.spec import Spec
from jsarsa.values.base import Q
from jsarsa.values.models import MLP, Architecture

DEFAULT_STEP_SIZE = 1e-3


class NetworkState(NamedTuple):
    weights: PyTree
    optimizer: PyTree
    spec: Spec


class Network(Q):
    """Minimizes δ² / 2 with the target held constant; under SGD, w += `step_size` δ ∇q.

    Attributes:
        model: `MLP`, `ConvNet`, or your own as a `Model`.
        optimizer: A function of the step size, such as `optax.adam`, or a finished Optax
            transformation, which then has its own step size.
        step_size: A number or a schedule; 0.001 if left out.
        max_gradient_norm: If given, longer gradients are scaled down to it.
    """

    model: Architecture = part(Architecture, MLP())
    optimizer: Any = static(optax.adam)
    step_size: Number = number(None, 0, schedule=True)
    max_gradient_norm: Number = number(None, 0, open=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        if callable(self.optimizer):
            self._set(step_size=DEFAULT_STEP_SIZE if self.step_size is None else self.step_size)
        elif not isinstance(self.optimizer, optax.GradientTransformation):
            raise TypeError(
                f"Network: optimizer must be like optax.adam or optax.adam(1e-3), "
                f"got {self.optimizer!r}"
            )
        elif self.step_size is not None:
            raise ValueError(
                f"Network: step_size={self.step_size!r} cannot reach a finished optimizer; "
                "pass the function, as in optimizer=optax.adam"
            )

    def _transformation(self) -> optax.GradientTransformation:
        return self.optimizer(self.step_size) if callable(self.optimizer) else self.optimizer

    def init(self, key: Array, spec: Spec, num_envs: int) -> NetworkState:
        weights = self.model.initialize(key, spec)
        shape = jax.eval_shape(lambda: self.model(weights, spec.example(), spec)).shape
        if shape != (spec.num_actions,):
            raise ValueError(
                f"Network: the model returns shape {shape} for one observation; "
                f"this environment needs ({spec.num_actions},)"
            )
        return NetworkState(weights, self._transformation().init(weights), spec)

    def values(self, state: NetworkState, obs: PyTree) -> Array:
        return self.model(state.weights, obs, state.spec).astype(jnp.float32)

    def apply(self, state: NetworkState, direction: PyTree, valid: Array | None = None) -> Any:
        scale = -1.0
        if self.max_gradient_norm is not None:
            norm = optax.tree.norm(direction).astype(jnp.float32)
            scale = -self.max_gradient_norm / jnp.maximum(norm, self.max_gradient_norm)
        gradient = jax.tree.map(lambda leaf: leaf * jnp.asarray(scale, leaf.dtype), direction)
        with jax.numpy_dtype_promotion("standard"):  # Optax's optimizers rely on it.
            update = self._transformation().update
            change, optimizer = update(gradient, state.optimizer, state.weights)
        weights = optax.apply_updates(state.weights, change)
        return select(valid, NetworkState(weights, optimizer, state.spec), state)


def bounded_step(
    step_size: Number, decay: float = 0.99995, floor: float = 1e-8
) -> optax.GradientTransformation:
    """The optimizer of streaming Sarsa(λ), under which no weight moves by more than `step_size`.

    v ← max(`decay` v, |g|) and w −= `step_size` g / (v + `floor`), element by element
    (Elsayed et al., arXiv 2410.14606).
    """

    def update(gradient: PyTree, peak: PyTree, weights: PyTree = None) -> tuple[PyTree, PyTree]:
        peak = jax.tree.map(lambda v, g: jnp.maximum(decay * v, jnp.abs(g)), peak, gradient)
        return jax.tree.map(lambda v, g: -step_size * g / (v + floor), peak, gradient), peak

    return optax.GradientTransformation(optax.tree.zeros_like, update)
