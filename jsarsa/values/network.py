"""Action values from a neural network, trained by any Optax optimizer."""

from dataclasses import KW_ONLY
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array

from jsarsa.core import actions
from jsarsa.core.arithmetic import squared_norm
from jsarsa.core.batching import each, mean_of_valid, select, share_of_mean, some, zero_unless
from jsarsa.core.checks import check_shape
from jsarsa.core.fields import function, number, part
from jsarsa.core.module import Module, Number, PyTree, replaces, static
from jsarsa.core.random import as_key, key_words
from jsarsa.core.schedules import LinearSchedule
from jsarsa.core.spec import Spec
from jsarsa.core.types import Transition
from jsarsa.values import optimizers
from jsarsa.values.base import Aim, Q, Sequences, kept_in_state, linearized
from jsarsa.values.models import MLP, Architecture, check_trainable
from jsarsa.values.recurrent import Recurrent
from jsarsa.values.stateful import StatefulModel

DEFAULT_STEP_SIZE = 1e-3
ADAMS_STEP_SIZE = LinearSchedule(3e-3, 0)


class NetworkState(NamedTuple):
    """The state of a `Network`.

    Attributes:
        weights: The model's parameters.
        optimizer: The Optax state.
        model: What the weights are weights of.
        squared_norm: That of the latest gradient, until it is reported.
        spec: The environment's.
        model_state: That of a `StatefulModel`.
        key: Random words for its next batch.
        auxiliary_loss: The latest, until it is reported.
    """

    weights: PyTree
    optimizer: PyTree
    model: Module | None
    squared_norm: Array
    spec: Spec
    model_state: PyTree = None
    key: Array | None = None
    auxiliary_loss: Array | None = None

    @property
    def variables(self) -> PyTree:
        """What the model is called with."""
        return self.weights if self.key is None else (self.weights, self.model_state)


class Sample(NamedTuple):
    """What a network with an auxiliary loss learns from."""

    obs: PyTree
    transition: Transition


class Network(Q[NetworkState]):
    """Action values from a neural network, trained with an Optax optimizer.

    Minimizes δ² / 2 with the target held constant; under SGD, w += `step_size` δ ∇q.

    Attributes:
        model: `MLP`, `ConvNet`, `Recurrent`, or your own as a `Model` or `StatefulModel`.
        optimizer: A function of the step size, such as `optax.adam`, or a finished Optax
            transformation, which then has its own step size.
        step_size: A number or a schedule. An Optax schedule counts updates. Left out, it is
            `LinearSchedule(0.003, 0)` under `optax.adam`, and 0.001 under any other.
        max_gradient_norm: If given, longer gradients are scaled down to it.
        loss: `loss(value, target)` in place of δ² / 2, such as `optax.huber_loss`.
        auxiliary: `auxiliary(weights, transition)` gives a further loss for one transition. Its
            mean over each batch is minimized too.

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
    _: KW_ONLY
    loss: Any = function(None, told_if_true=True)
    auxiliary: Any = function(None, told_if_true=True)

    _filled_in = ("step_size",)

    def __post_init__(self) -> None:
        optimizers.check_pair(self.optimizer, self.step_size)
        if callable(self.step_size) and not isinstance(self.step_size, Module):
            self._set(optimizer=self.optimizer(self.step_size), step_size=None)
        if callable(self.optimizer) and self.step_size is None:
            falls = self.optimizer is optax.adam
            self._set(step_size=ADAMS_STEP_SIZE if falls else DEFAULT_STEP_SIZE)
        super().__post_init__()

    @property
    def recurrent(self) -> bool:
        return isinstance(self.model, Recurrent)

    @property
    def has_memory(self) -> bool:
        return self.recurrent or replaces(self, Network, "begin", "observe")

    @property
    def has_objective(self) -> bool:
        stateful = isinstance(self.model, StatefulModel)
        return stateful or self.loss is not None or self.auxiliary is not None

    def _transformation(self) -> optax.GradientTransformation:
        return self.optimizer(self.step_size) if callable(self.optimizer) else self.optimizer

    def init(self, key: Array, spec: Spec, num_envs: int) -> NetworkState:
        weights = variables = self.model.initialize(key, spec)
        model_state, words = None, None
        if isinstance(self.model, StatefulModel):
            weights, model_state = jax.tree.map(jnp.asarray, variables)
            words = key_words(jax.random.fold_in(key, 1))
        try:
            output = jax.eval_shape(
                lambda: first_values(self.model, variables, spec.example(), spec)
            )
        except Exception:
            if words is None:
                check_trainable(weights)  # A model's own state is the usual cause.
            raise
        label = "Network: the model's output for one observation"
        check_shape(label, output, (spec.num_actions,), " as this environment needs")
        return NetworkState(
            weights=weights,
            optimizer=self._transformation().init(weights),
            model=kept_in_state(self.model, weights),
            squared_norm=jnp.float32(0),
            spec=spec,
            model_state=model_state,
            key=words,
            auxiliary_loss=None if self.auxiliary is None else jnp.float32(0),
        )

    def begin(self, state: NetworkState, obs: PyTree) -> PyTree:
        return self.model.begin(obs) if isinstance(self.model, Recurrent) else obs

    def observe(
        self, state: NetworkState, context: PyTree, action: Array, reward: Array, obs: PyTree
    ) -> PyTree:
        if not isinstance(self.model, Recurrent):
            return obs
        return self.model.observe(state.weights, context, action, obs, state.spec)

    def sample(self, obs: PyTree, transition: Transition) -> PyTree:
        return obs if self.auxiliary is None else Sample(obs, transition)

    def values(self, state: NetworkState, obs: PyTree) -> Array:
        return self.model(state.variables, _seen(obs), state.spec).astype(jnp.float32)

    def predict(
        self, state: NetworkState, obs: PyTree, valid: Array | None
    ) -> tuple[Array, NetworkState]:
        model: Any = self.model
        if isinstance(obs, Sequences):
            obs = obs._replace(contexts=_seen(obs.contexts))
            values, hidden = model.unroll(state.weights, obs, state.spec)
            if not replaces(self, Network, "values"):
                return values, state
            obs = obs.rows._replace(hidden=hidden)
        if state.key is None:
            return super().predict(state, _seen(obs), valid)
        key, later = jax.random.split(as_key(state.key, drawn=False))
        values, moved = model.train(state.variables, _seen(obs), key, valid, state.spec)
        moved, words = select(
            some(valid), (moved, jax.random.key_data(later)), (state.model_state, state.key)
        )
        return values.astype(jnp.float32), state._replace(model_state=moved, key=words)

    def descend(
        self, state: NetworkState, obs: PyTree, action: Array | None, aim: Aim, valid: Array | None
    ) -> NetworkState:
        if not self.has_objective:
            return super().descend(state, obs, action, aim, valid)
        rows = obs.rows if isinstance(obs, Sequences) else obs
        if (returns := aim.returns) is None:  # The error is that of the values that it acts on.
            acting = each(lambda one: self.values(state, one), _seen(rows))
            returns = aim.error + (acting if action is None else each(actions.pick, acting, action))
        values, pull_back, later = linearized(self, state, obs, action, valid)
        errors = returns - values if self.loss is None else _slopes(self.loss, values, returns)
        direction = pull_back(share_of_mean(errors, valid))
        if self.auxiliary is not None:
            loss, gradient = jax.value_and_grad(self._mean_auxiliary)(state.weights, rows, valid)
            direction = jax.tree.map(jnp.subtract, direction, gradient)
            later = later._replace(auxiliary_loss=select(some(valid), loss, state.auxiliary_loss))
        return self.apply(later, direction, some(valid))

    def _mean_auxiliary(self, weights: PyTree, rows: Sample, valid: Array | None) -> Array:
        def one(transition: Transition) -> Array:
            loss = jnp.asarray(self.auxiliary(weights, transition), jnp.float32)
            return check_shape("Network: the auxiliary loss of one transition", loss, ())

        return mean_of_valid(each(one, zero_unless(valid, rows.transition)), valid)

    def report(self, state: NetworkState) -> tuple[dict[str, Array], NetworkState]:
        """Report the `"gradient_norm"` before any clipping, and any `"auxiliary_loss"`.

        They are 0 if no step was taken.
        """
        norm = jnp.sqrt(jax.lax.stop_gradient(state.squared_norm))
        numbers, zero = {"gradient_norm": norm}, jnp.zeros_like(norm)
        if state.auxiliary_loss is None:
            return numbers, state._replace(squared_norm=zero)
        numbers["auxiliary_loss"] = state.auxiliary_loss
        return numbers, state._replace(squared_norm=zero, auxiliary_loss=zero)

    def apply(
        self, state: NetworkState, direction: PyTree, valid: Array | None = None
    ) -> NetworkState:
        if state.key is None:  # Else the model has set its state apart.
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


def first_values(model: Any, variables: PyTree, obs: PyTree, spec: Spec) -> Array:
    """Return a model's outputs for an observation that starts an episode."""
    return model(variables, model.begin(obs) if isinstance(model, Recurrent) else obs, spec)


def _seen(obs: PyTree) -> PyTree:
    return obs.obs if isinstance(obs, Sample) else obs


def _slopes(loss: Any, values: Array, returns: Array) -> Array:
    """Return −∂loss/∂value, which takes the place of δ."""
    with jax.numpy_dtype_promotion("standard"):
        return -jax.vmap(jax.grad(loss))(values.ravel(), returns.ravel()).reshape(values.shape)
