"""Values that are linear in their weights: features, and the table as their simplest case."""

from dataclasses import KW_ONLY, MISSING
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jsarsa.core import actions
from jsarsa.core.batching import each, select
from jsarsa.core.checks import checked, number, part
from jsarsa.core.module import Module, Number, PyTree, derived
from jsarsa.core.spec import Spec, check_size
from jsarsa.values.base import Q, SparseGradient
from jsarsa.values.features import Active, Features, OneHot


class VisitCount(Module):
    """A step size of 1 / N(s, a) ** `power`. With power 1 a value is the mean of its targets."""

    power: Number = number(1.0, 0, 1)


class LinearState(NamedTuple):
    """`weights` is `[features, actions]`; `hits` is scratch space, zero between updates."""

    weights: Array
    visits: Array | None
    hits: Array | None
    spec: Spec


def _check_initial(label: str, value: Any) -> Any:
    if isinstance(value, jax.core.Tracer):
        return value
    array = np.asarray(value)
    if array.dtype.kind not in "iuf" or array.ndim not in (0, 2) or not np.isfinite(array).all():
        raise ValueError(f"{label} must be a finite number or 2-D array, got {value!r}")
    return array.astype(np.float32) if array.ndim else float(array)


class Linear(Q):
    """q(s, a) = w[:, a] · x(s), updated by w += `step_size` δ ∇q.

    Attributes:
        features: x(s).
        step_size: A number or a schedule; for sparse features also `VisitCount()`.
        initial: Every weight's first value, or a `[features, actions]` array.
    """

    features: Features = part(Features)
    step_size: Number = number(MISSING, 0, schedule=True, also=(VisitCount,))
    _: KW_ONLY
    initial: PyTree = checked(0.0, _check_initial)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.counts_visits and not self.features.sparse:
            raise ValueError("Linear: VisitCount needs sparse features, as dense ones have no visits")

    @property
    def counts_visits(self) -> bool:
        return isinstance(self.step_size, VisitCount)

    def init(self, key: Array, spec: Spec, num_envs: int) -> LinearState:
        shape = (self.features.size(spec), spec.num_actions)
        check_size(type(self).__name__, shape[0] * shape[1])
        if jnp.shape(self.initial) not in ((), shape):
            raise ValueError(
                f"{type(self).__name__}: initial has shape {self.initial.shape}; "
                f"this environment needs {shape}"
            )
        return LinearState(
            weights=jnp.full(shape, self.initial, jnp.float32),
            visits=jnp.zeros(shape, jnp.uint32) if self.counts_visits else None,
            hits=jnp.zeros(shape, jnp.int32) if self.features.sparse and num_envs > 1 else None,
            spec=spec,
        )

    def values(self, state: LinearState, obs: PyTree) -> Array:
        x = self.features(obs, state.spec)
        if not isinstance(x, Active):
            return x @ state.weights
        return actions.total(x.scale(read(state.weights, x.index)))

    def value(self, state: LinearState, obs: PyTree, action: Array) -> Array:
        x = self.features(obs, state.spec)
        if not isinstance(x, Active):
            return super().value(state, obs, action)
        return actions.total(x.scale(read(state.weights, x.index, action)))

    def gradient(self, state: LinearState, obs: PyTree, action: Array) -> PyTree:
        x = self.features(obs, state.spec)
        if not isinstance(x, Active):
            return super().gradient(state, obs, action)
        return SparseGradient(x.index, action, x.scale(jnp.ones(x.index.shape, jnp.float32)))

    def change(self, state: LinearState, direction: Array) -> Array:
        """Return what `apply` would add to the weights."""
        scales = self.features.step_scales(state.spec)
        return self.step_size * (direction if scales is None else scales[:, None] * direction)

    def apply(self, state: LinearState, direction: Array, valid: Array | None = None) -> Any:
        moved = state.weights + self.change(state, direction)
        return state._replace(weights=select(valid, moved, state.weights))

    def learn(
        self, state: Any, obs: PyTree, action: Array | None, error: Array, valid: Array | None
    ) -> LinearState:
        """As `Q.learn`, but a sparse weight takes the mean over the rows that touch it."""
        if not self.features.sparse:
            return super().learn(state, obs, action, error, valid)
        x = each(lambda one: self.features(one, state.spec), obs)
        if action is None:
            cells = x.index[:, :, None], jnp.arange(error.shape[1], dtype=jnp.int32)[None, None]
        else:
            cells = x.index, action[:, None]
        shape = jnp.broadcast_shapes(*(index.shape for index in cells))
        amount = x.scale(jnp.broadcast_to(error[:, None], shape))
        touched = x.scale(jnp.ones(shape, jnp.float32)) != 0
        touched = select(valid, touched, jnp.zeros(shape, bool)).astype(jnp.int32)
        state, hits = _count_hits(state, cells, touched)
        state, step_size = self._step_sizes(state, cells, hits)
        change = step_size * amount
        if len(error) > 1:
            change = change / hits.astype(jnp.float32)
        change = jnp.where(touched > 0, change, 0)
        return state._replace(weights=state.weights.at[cells].add(change, **_DROP))

    def _step_sizes(self, state: LinearState, cells: Any, hits: Array) -> tuple[LinearState, Array]:
        if state.visits is None:
            return state, self.step_size
        new = hits.astype(jnp.uint32)
        visits = jnp.minimum(state.visits[cells], ~new) + new  # Saturates and does not wrap.
        step_size = hits.astype(jnp.float32) / visits.astype(jnp.float32) ** self.step_size.power
        state = state._replace(visits=state.visits.at[cells].max(visits, **_DROP))
        return state, jnp.minimum(step_size, 1) / hits.shape[1]


class Table(Linear):
    """One value for each state and action: Q(s, a) += `step_size` δ.

    Attributes:
        step_size: A number in [0, 1], a schedule, or `VisitCount()`.
        initial: The first value, or a `[states, actions]` array.
    """

    features: Features = derived()
    step_size: Number = number(0.1, 0, 1, schedule=True, also=(VisitCount,))

    def __post_init__(self) -> None:
        self._set(features=OneHot())
        super().__post_init__()


_DROP: dict[str, Any] = {"mode": "drop", "wrap_negative_indices": False}


def read(weights: Array, *index: Array) -> Array:
    """Gather, with NaN for an index out of range where JAX would clamp it."""
    return weights.at[index].get(mode="fill", fill_value=np.nan, wrap_negative_indices=False)


def _count_hits(state: LinearState, cells: Any, touched: Array) -> tuple[LinearState, Array]:
    """Return how many rows of the batch touch each of its cells."""
    if len(touched) == 1:
        return state, touched
    scratch = jnp.zeros(state.weights.shape, jnp.int32) if state.hits is None else state.hits
    scratch = scratch.at[cells].add(touched, **_DROP)
    hits = scratch[cells]
    if state.hits is None:
        return state, hits
    # The zeros depend on the read, or XLA would copy the scratch to keep both versions.
    return state._replace(hits=scratch.at[cells].set(jnp.minimum(hits, 0), **_DROP)), hits
