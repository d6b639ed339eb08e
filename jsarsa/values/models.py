"""Network architectures for `Network`."""

import math
from abc import abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY
from functools import partial
from itertools import pairwise
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jsarsa._xla.hints import with_stored_derivative
from jsarsa.core.arithmetic import or_nan
from jsarsa.core.checks import check_number, check_shape
from jsarsa.core.fields import checked, choice, counts, flag, number
from jsarsa.core.module import Module, Number, PyTree, static
from jsarsa.core.spec import Spec

Layer = dict[str, Array]
_WIDE = 32


class Architecture(Module):
    """Maps one observation to `[actions]` outputs."""

    @abstractmethod
    def initialize(self, key: Array, spec: Spec) -> PyTree:
        """Return new weights."""

    @abstractmethod
    def __call__(self, weights: PyTree, obs: PyTree, spec: Spec) -> Array:
        """Return the `[actions]` outputs for one observation."""


class Model(Architecture):
    """Your own network, from Flax, Equinox or plain JAX.

    `init(key, obs)` returns the weights and `apply(weights, obs)` the `[actions]` values of one
    observation, which arrives as the environment made it. Everything that `init` returns is
    trained; for BatchNorm or dropout, use `StatefulModel`.

    Examples:
        >>> model = jsarsa.Model(init=lambda key, obs: jnp.eye(2), apply=lambda w, obs: w[obs])
        >>> agent = agent.replace(q=jsarsa.Network(model))
        >>> print(agent.values(agent.init(key, spec), 1))
        [0. 1.]
    """

    init: Callable[[Array, PyTree], PyTree] = static()
    apply: Callable[[PyTree, PyTree], Array] = static()

    def initialize(self, key: Array, spec: Spec) -> PyTree:
        return self.init(key, spec.example())

    def __call__(self, weights: PyTree, obs: PyTree, spec: Spec) -> Array:
        return or_nan(spec.is_readable(obs), self.apply(weights, obs))


def _is_state(node: Any) -> bool:
    return type(node).__name__ in ("BatchStat", "BatchNorm", "StateIndex")


def check_trainable(weights: PyTree) -> None:
    """Refuse what Flax and Equinox keep beside their parameters, which gradients would spoil."""
    linen = isinstance(weights, Mapping) and "params" in weights
    others = [name for name in weights if name != "params"] if linen else []
    found = [name for name in others if isinstance(weights[name], Mapping)]

    for path, leaf in jax.tree.leaves_with_path(weights, is_leaf=_is_state):
        name = jax.tree_util.keystr(path, simple=True, separator=".")
        if _is_state(leaf) or "batch_stats" in name or not jnp.issubdtype(leaf.dtype, jnp.inexact):
            found.append(name)
    if found:
        raise ValueError(
            f"Model: init returns {found[0]!r}, which is state and would be trained as weights. "
            "Use StatefulModel, whose init returns the weights and the state apart"
        )


def _check_numbers(label: str, value: Any, low: float = -math.inf) -> Any:
    if isinstance(value, jax.core.Tracer):
        return value
    return np.array([check_number(label, x, low, open=True) for x in np.ravel(value)], np.float32)


class MLP(Architecture):
    """A multilayer perceptron. Observations are flattened, with integers one-hot.

    Attributes:
        hidden: The widths of the hidden layers; `()` gives a linear map.
        layer_norm: Normalize before each activation, with no learned scale.
        activation: `"relu"`, `"leaky_relu"` or `"tanh"`.
        bias: Whether layers have biases.
        sparsity: The share of each unit's input weights that start at zero; one always stays.
        mean: If given, it is taken from the flattened observation,
        deviation: which is then divided by this.
    """

    hidden: tuple[int, ...] = counts((64, 64))
    _: KW_ONLY
    layer_norm: bool = flag(True)
    activation: str = choice("relu", "leaky_relu", "tanh")
    bias: bool = flag(True)
    sparsity: Number = number(0.0, 0, 1)
    mean: PyTree = checked(None, _check_numbers, told_if_true=True)
    deviation: PyTree = checked(None, partial(_check_numbers, low=0), told_if_true=True)

    def initialize(self, key: Array, spec: Spec) -> list[Layer]:
        inputs = jax.eval_shape(spec.flatten, spec.example()).size
        return self._layers(key, pairwise((inputs, *self.hidden, spec.num_actions)))

    def __call__(self, weights: list[Layer], obs: PyTree, spec: Spec) -> Array:
        return self._dense(weights, self._scaled(spec.flatten(obs)))

    def _scaled(self, x: Array) -> Array:
        for name, operation in (("mean", jnp.subtract), ("deviation", jnp.divide)):
            if (given := getattr(self, name)) is not None:
                x = operation(x, check_shape(f"MLP: {name}", given, x.shape, " like its inputs"))
        return x

    def _layers(self, key: Array, shapes: Any) -> list[Layer]:
        shapes = list(shapes)
        # One draw for all layers compiles several times faster than one for each.
        noise = jax.random.uniform(key, (sum((n + 2) * m for n, m in shapes),), jnp.float32)
        layers = []
        for inputs, outputs in shapes:
            block, noise = jnp.split(noise, [(inputs + 2) * outputs])
            layers.append(self._layer(block.reshape(-1, outputs)))
        return layers

    def _layer(self, noise: Array) -> Layer:
        """Start uniform in ±1/√inputs, keeping a run of each unit's inputs at a random place."""
        kernel, bias, place = noise[:-2], noise[-2], noise[-1]
        inputs = len(kernel)
        position = jnp.arange(inputs, dtype=jnp.float32)[:, None] + jnp.floor(place * inputs)[None]
        kept = position % inputs < jnp.maximum((1 - self.sparsity) * inputs, 1)
        layer = {"kernel": jnp.where(kept, 2 * kernel - 1, 0) / math.sqrt(inputs)}
        # A zero bias would make LayerNorm blind to the size of the input.
        return layer | {"bias": (2 * bias - 1) / math.sqrt(inputs)} if self.bias else layer

    def _dense(self, layers: list[Layer], x: Array) -> Array:
        for layer in layers[:-1]:
            x = self._activate(affine(layer, x))
        return affine(layers[-1], x)

    def _activate(self, x: Array) -> Array:
        return getattr(jax.nn, self.activation)(layer_norm(x) if self.layer_norm else x)


def affine(layer: Layer, x: Array) -> Array:
    y = x @ layer["kernel"]
    if "bias" not in layer:
        return y
    y += jnp.broadcast_to(layer["bias"], y.shape)
    # The bias's gradient would otherwise work the output's out again, a column at a time.
    return with_stored_derivative(y) if y.shape[-1] >= _WIDE else y


def layer_norm(x: Array) -> Array:
    # With `keepdims`, XLA would not see that a value and its gradient share one forward pass.
    centered = x - x.mean(axis=-1)[..., None]
    return centered * jax.lax.rsqrt((centered**2).mean(axis=-1) + 1e-5)[..., None]
