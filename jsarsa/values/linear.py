"""Values that are linear in their weights: features, and the table as their simplest case."""

from dataclasses import KW_ONLY, MISSING
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jsarsa._xla.hints import stored
from jsarsa._xla.short_axes import with_flat_gradient
from jsarsa.core.arithmetic import dot, in_full_precision, or_nan, times
from jsarsa.core.batching import each, some, zero_unless
from jsarsa.core.checks import LARGEST_FLOAT, check_shape
from jsarsa.core.fields import Varying, checked, number, part
from jsarsa.core.module import Module, Number, PyTree, derived, replaces
from jsarsa.core.spec import Spec, check_size
from jsarsa.values import sparse
from jsarsa.values.base import Q, kept_in_state, linearized
from jsarsa.values.features import Features, OneHot
from jsarsa.values.linear_state import LinearState, count_hits
from jsarsa.values.remainders import moved

SMALL_STEP = 2**-9
"""Below this step size, float32 would round away errors of more than 2⁻¹⁵ of a value."""

_dot_for_one_row = with_flat_gradient(dot)
"""A batch's gradient is faster as a product of matrices."""


class VisitCount(Module):
    """A step size of 1 / N(s, a) ** `power`. With power 1 a value is the mean of its targets.

    Examples:
        >>> agent = agent.replace(q=jsarsa.Table(jsarsa.VisitCount()))
        >>> steps = [jsarsa.Transition(0, 0, reward, 1, terminated=True) for reward in (1, 2, 6)]
        >>> print(jsarsa.replay(agent, agent.init(key, spec), steps).values[1:, 0, 0])
        [1.  1.5 3. ]
    """

    power: Number = number(1.0, 0, 1)


def _check_initial(label: str, value: Any) -> Any:
    if isinstance(value, jax.core.Tracer):
        return value
    array = np.asarray(value)
    if (
        array.dtype.kind not in "iuf"
        or array.ndim not in (0, 2)
        or not (abs(array) <= LARGEST_FLOAT).all()
    ):
        raise ValueError(f"{label} must be a finite number or 2-D array, got {value!r}")
    return array.astype(np.float32) if array.ndim else float(array)


class Linear(Q[LinearState]):
    """Action values that are a weighted sum of features of the observation.

    q(s, a) = w[:, a] · x(s), updated by w += `step_size` δ ∇q.

    Attributes:
        features: x(s).
        step_size: A number or a schedule; for sparse features also `VisitCount()`.
        initial: Every weight's first value, or a `[features, actions]` array.

    Examples:
        >>> q = jsarsa.Linear(jsarsa.TileCoding(tilings=4, tiles=2), step_size=0.1 / 4)
        >>> print(q.weights(q.init(key, jsarsa.envs.MountainCar().spec, num_envs=1)).shape)
        (36, 3)
    """

    features: Features = part(Features)
    step_size: Number = number(MISSING, 0, schedule=True, also=(VisitCount,))
    _: KW_ONLY
    initial: PyTree = checked(0.0, _check_initial)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.counts_visits and not self.sparse:
            raise ValueError(
                "Linear: VisitCount needs sparse features, as dense ones have no visits"
            )

    @property
    def sparse(self) -> bool:
        return self.features.sparse

    @property
    def counts_visits(self) -> bool:
        """Whether the step size is a `VisitCount`."""
        return isinstance(self.step_size, VisitCount)

    def init(self, key: Array, spec: Spec, num_envs: int) -> LinearState:
        shape = (self.features.size(spec), spec.num_actions)
        size, name = shape[0] * shape[1], type(self).__name__
        check_size(name, size)
        if jnp.ndim(self.initial):
            check_shape(f"{name}: initial", self.initial, shape, " as this environment needs")
        weights = jnp.full(shape, self.initial, jnp.float32).ravel()
        return LinearState(
            weights=weights,
            visits=jnp.zeros(size, jnp.uint32) if self.counts_visits else None,
            hits=jnp.zeros(size, jnp.int32) if self.sparse and num_envs > 1 else None,
            remainder=None,
            features=kept_in_state(self.features, weights),
            ledger=None,
            spec=spec,
        )

    def weights(self, state: LinearState) -> Array:
        """Return `[features, actions]` weights."""
        return state.settled().weights.reshape(state.shape)

    def encode(self, state: LinearState, obs: PyTree) -> PyTree:
        return sparse.active(self.features, state, obs) if works_by_rows(self) else obs

    def values(self, state: LinearState, obs: PyTree) -> Array:
        if self.sparse:
            return sparse.values(self.features, state, obs)
        return self._dense_values(_dot_for_one_row, state, obs)

    def predict(
        self, state: LinearState, obs: PyTree, valid: Array | None
    ) -> tuple[Array, LinearState]:
        if self.sparse or len(jax.tree.leaves(obs)[0]) == 1 or replaces(self, Linear, "values"):
            return super().predict(state, obs, valid)
        return each(partial(self._dense_values, dot, state), obs), state

    def _dense_values(self, product: Any, state: LinearState, obs: PyTree) -> Array:
        with in_full_precision():
            x = stored(self.features(obs, state.spec))
        return or_nan(state.spec.is_readable(obs), product(x, self.weights(state)))

    def value(self, state: LinearState, obs: PyTree, action: Array) -> Array:
        if works_by_rows(self) and state.ledger is None:
            return sparse.value(self.features, state, obs, action)
        return super().value(state, obs, action)

    def change(self, state: LinearState, direction: Array) -> Array:
        """Return what a step along `direction` adds to the weights.

        Under `VisitCount`, a direction already includes each weight's step size.
        """
        scales = self.features.step_scales(state.spec)
        if scales is not None:
            direction = jnp.repeat(scales, state.spec.num_actions) * direction
        return direction if self.counts_visits else times(self.step_size, direction)

    def apply(
        self, state: LinearState, direction: Array, valid: Array | None = None
    ) -> LinearState:
        return moved(state, zero_unless(valid, self.change(state, direction)))

    def learn(
        self,
        state: LinearState,
        obs: PyTree,
        action: Array | None,
        error: Array,
        valid: Array | None,
    ) -> LinearState:
        """As `Q.learn`, but a sparse weight takes the mean over the rows that touch it."""
        if not self.sparse:
            return super().learn(state, obs, action, error, valid)
        cells, touched, amount = sparse.spread(self.features, state, obs, action, error, valid)
        state, hits = count_hits(state, cells, touched)
        step_size = self.step_size if works_by_rows(self) else 1.0
        if self.counts_visits:
            state, step_size = sparse.count_visits(state, cells, hits, self.step_size.power)
        if works_by_rows(self):
            change, distinct = times(step_size, amount), sparse.are_distinct(obs)
            return sparse.add_mean(state, cells, touched, hits, change, distinct=distinct)
        _, pull_back, state = linearized(self, state, obs, action, valid)
        scale = sparse.dense(state, cells, touched, step_size / jnp.maximum(hits, 1).astype("f"))
        return self.apply(state, times(scale, pull_back(zero_unless(valid, error))), some(valid))


def works_by_rows(q: Q[Any]) -> bool:
    """Return whether the active rows of `q` may be read and written without asking its methods."""
    own = "values", "value", "gradient", "predict", "change", "apply"
    return isinstance(q, Linear) and q.sparse and not replaces(q, Linear, *own)


class Table(Linear):
    """One value for each state and action: Q(s, a) += `step_size` δ.

    Attributes:
        step_size: A number in [0, 1], a schedule, or `VisitCount()`.
        initial: The first value, or a `[states, actions]` array.

    Examples:
        >>> agent = jsarsa.Sarsa(jsarsa.Table(step_size=0.1, initial=1.0), jsarsa.EpsilonGreedy())
        >>> print(agent.weights(agent.init(key, spec)).tolist())
        [[1.0, 1.0], [1.0, 1.0]]
    """

    features: Features = derived()
    step_size: Number = number(0.1, 0, 1, schedule=True, also=(VisitCount,))

    def __post_init__(self) -> None:
        self._set(features=OneHot())
        super().__post_init__()


def needs_remainders(settings: PyTree) -> bool:
    """Return whether any linear q among an agent's parts takes small steps."""
    parts = jax.tree.leaves(settings, is_leaf=lambda node: isinstance(node, Linear))
    return any(isinstance(q, Linear) and _takes_small_steps(q.step_size) for q in parts)


def _takes_small_steps(step_size: Any) -> bool:
    """A traced step size is taken to be large."""
    sizes = step_size.extremes() if isinstance(step_size, Varying) else [step_size]
    return isinstance(step_size, VisitCount) or any(
        not isinstance(size, jax.core.Tracer) and 0 < float(size) < SMALL_STEP for size in sizes
    )
