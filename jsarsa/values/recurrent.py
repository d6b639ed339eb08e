"""A network with a memory, trained through time."""

import math
from collections.abc import Callable
from dataclasses import KW_ONLY
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jsarsa._xla.recurrence import scan_with_products
from jsarsa.core.batching import each, flattened, select
from jsarsa.core.checks import check_shape
from jsarsa.core.fields import count, part
from jsarsa.core.module import Module, PyTree, static
from jsarsa.core.spec import Spec
from jsarsa.values.base import Sequences
from jsarsa.values.models import MLP, Architecture, affine, layer_norm
from jsarsa.values.stateful import StatefulModel

NO_ACTION = -1


class Recall(NamedTuple):
    """An observation, the action that led to it, and the cell's state before it saw either."""

    obs: PyTree
    action: Array
    hidden: PyTree


class Cell(Module):
    """Your own recurrent cell, with the signatures that Flax's have.

    `init(key, hidden, x)` returns its weights, and `apply(weights, hidden, x)` returns the next
    hidden state and an output vector. `start` is the hidden state at an episode's start: any
    pytree, and by default `size` zeros.

    Examples:
        >>> def init(key, hidden, x):
        ...     return jax.random.normal(key, (len(x), len(hidden)))
        >>> def leaky(weights, hidden, x):
        ...     hidden = 0.9 * hidden + 0.1 * jnp.tanh(x @ weights)
        ...     return hidden, hidden
        >>> q = jsarsa.Network(jsarsa.Recurrent(8, cell=jsarsa.Cell(init, leaky)))
        >>> print(q.init(key, spec, num_envs=1).weights["cell"].shape)
        (10, 8)
    """

    init: Callable[[Array, PyTree, Array], PyTree] = static()
    apply: Callable[[PyTree, PyTree, Array], tuple[PyTree, Array]] = static()
    start: PyTree = None


class Recurrent(Architecture):
    """An encoder, a recurrent cell that also sees the last action, and a linear head.

    `LambdaReturn` trains it through each rollout, from the hidden state that it acted with.

    Attributes:
        size: The width of the encoder's output and of the cell.
        encoder: An `MLP`, `ConvNet` or `Model` with `size` outputs, which are normalized and
            rectified.
        cell: A `Cell` of your own, in place of a GRU (Cho et al. 2014).

    Examples:
        >>> q = jsarsa.Network(jsarsa.Recurrent(size=8))
        >>> agent = agent.replace(q=q, credit=jsarsa.LambdaReturn())
        >>> state = agent.init(key, spec)
        >>> after = [agent.observe(state, agent.begin(state, cue), 0, 0.0, 1) for cue in (0, 1)]
        >>> print(jnp.allclose(*(agent.values(state, context) for context in after)))
        False
    """

    size: int = count(64)
    _: KW_ONLY
    encoder: Architecture = part(Architecture, MLP((64,)))
    cell: Any = part(Cell, None)

    def __post_init__(self) -> None:
        super().__post_init__()
        if isinstance(self.encoder, Recurrent | StatefulModel):
            kind = type(self.encoder).__name__
            raise ValueError(f"Recurrent: encoder must be an MLP, ConvNet or Model, got a {kind}")

    def initialize(self, key: Array, spec: Spec) -> dict[str, PyTree]:
        keys, size = jax.random.split(key, 5), self.size
        weights = {"encoder": self.encoder.initialize(keys[0], Spec(spec.obs, size))}
        first = self.begin(spec.example())
        x = jnp.zeros(size + spec.num_actions, jnp.float32)
        if self.cell is None:
            # Gates that start with time scales of 1 to 100 steps (Tallec and Ollivier 2018).
            keeps = jnp.linspace(0, math.log(100), size, dtype=jnp.float32)
            weights["cell"] = {
                "kernel": _uniform(keys[1], len(x), 3 * size),
                "bias": jnp.pad(keeps, size),
                "recurrent": _uniform(keys[2], size, 3 * size),
            }
        else:
            weights["cell"] = self.cell.init(keys[3], first.hidden, x)
        output = jax.eval_shape(lambda: self._step(weights, first, spec)[1])
        head = _uniform(keys[4], output.size, spec.num_actions)
        return weights | {"head": {"kernel": head, "bias": jnp.zeros_like(head[0])}}

    def begin(self, obs: PyTree) -> Recall:
        """Return the context at an episode's start."""
        start = None if self.cell is None else self.cell.start
        hidden = jnp.zeros(self.size, jnp.float32) if start is None else start
        return Recall(obs, jnp.int32(NO_ACTION), jax.tree.map(jnp.asarray, hidden))

    def observe(
        self, weights: PyTree, context: Recall, action: Array, obs: PyTree, spec: Spec
    ) -> Recall:
        """Return the context after a step."""
        return Recall(obs, jnp.asarray(action, jnp.int32), self._step(weights, context, spec)[0])

    def __call__(self, weights: PyTree, context: Recall, spec: Spec) -> Array:
        """Return the `[actions]` outputs for one context."""
        return affine(weights["head"], self._step(weights, context, spec)[1])

    def unroll(self, weights: PyTree, batch: Sequences, spec: Spec) -> tuple[Array, PyTree]:
        """Return each row's outputs, and the hidden state before it, under today's weights.

        A stored hidden state is used only in an environment's first row, and in an episode's.
        """
        stored, valid = batch
        inputs = each(lambda one: self._input(weights, one, spec), batch.rows)
        inputs = inputs.reshape(*valid.shape, -1)
        follows = (jnp.cumsum(valid, 0, jnp.int32) > 1) & (stored.action != NO_ACTION)

        def recalled(hidden: PyTree, row: Any) -> PyTree:
            return select(row["follows"] | ~row["valid"], hidden, row["hidden"])

        def step(hidden: PyTree, product: Any, row: Any) -> tuple[PyTree, Any]:
            later, output = each(lambda *x: self._cell(weights, *x), hidden, product, row["x"])
            return select(row["valid"], later, hidden), output

        rows = {"x": inputs, "hidden": stored.hidden, "follows": follows, "valid": valid}
        first = jax.tree.map(lambda leaf: leaf[0], stored.hidden)
        found = scan_with_products(recalled, self._matrix(weights), step, first, rows)
        outputs, hidden = flattened(found)
        return affine(weights["head"], outputs), hidden

    def _step(self, weights: PyTree, context: Recall, spec: Spec) -> tuple[PyTree, Array]:
        matrix, x = self._matrix(weights), self._input(weights, context, spec)
        product = None if matrix is None else context.hidden @ matrix
        return self._cell(weights, context.hidden, product, x)

    def _matrix(self, weights: PyTree) -> Array | None:
        return weights["cell"]["recurrent"] if self.cell is None else None

    def _input(self, weights: PyTree, context: Recall, spec: Spec) -> Array:
        """Do all that does not depend on the hidden state."""
        features = self.encoder(weights["encoder"], context.obs, Spec(spec.obs, self.size))
        check_shape("Recurrent: the encoder's output", features, (self.size,), " as size says")
        action = jax.nn.one_hot(context.action, spec.num_actions, dtype=jnp.float32)
        x = jnp.concatenate([jax.nn.relu(layer_norm(features)), action])
        return affine(weights["cell"], x) if self.cell is None else x

    def _cell(self, weights: PyTree, hidden: PyTree, product: Any, x: Array) -> tuple[Any, Array]:
        if self.cell is None:
            return (hidden := _gru(hidden, product, x)), hidden
        found = self.cell.apply(weights["cell"], hidden, x)
        if not (isinstance(found, tuple) and len(found) == 2 and jnp.ndim(found[1]) == 1):
            raise TypeError("Cell: apply must return (the hidden state, an output vector)")
        return found


def _gru(hidden: Array, from_hidden: Array, from_input: Array) -> Array:
    (h_reset, h_keep, h_new), (x_reset, x_keep, x_new) = (
        jnp.split(gates, 3) for gates in (from_hidden, from_input)
    )
    reset, keep = jax.nn.sigmoid(x_reset + h_reset), jax.nn.sigmoid(x_keep + h_keep)
    return keep * hidden + (1 - keep) * jnp.tanh(x_new + reset * h_new)


def _uniform(key: Array, inputs: int, outputs: int) -> Array:
    return jax.random.uniform(key, (inputs, outputs), jnp.float32, -1, 1) / math.sqrt(inputs)
