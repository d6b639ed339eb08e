"""Values that are linear in their weights: features, and the table as their simplest case."""

from collections.abc import Callable
from dataclasses import KW_ONLY, MISSING
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jsarsa._xla.hints import in_turn, stored
from jsarsa._xla.indexing import clamped, put, take
from jsarsa.core.arithmetic import or_nan, times
from jsarsa.core.batching import both, each, zero_unless
from jsarsa.core.checks import LARGEST_FLOAT
from jsarsa.core.fields import Varying, checked, number, part
from jsarsa.core.module import Module, Number, PyTree, derived
from jsarsa.core.spec import Spec, check_size, in_range, observations_are_trusted
from jsarsa.values.base import Q, kept_in_state
from jsarsa.values.features import Active, Features, OneHot
from jsarsa.values.remainders import moved, moved_at

SMALL_STEP = 2**-9
"""Below this step size, float32 would round away errors of more than 2⁻¹⁵ of a value."""


class VisitCount(Module):
    """A step size of 1 / N(s, a) ** `power`. With power 1 a value is the mean of its targets."""

    power: Number = number(1.0, 0, 1)


class LinearState(NamedTuple):
    """The arrays are `[features, actions]`, flattened.

    Attributes:
        weights: w.
        visits: N(s, a), for `VisitCount`.
        hits: Scratch, zero between updates.
        remainder: The part of w that `weights` is too coarse for; kept where steps are small.
        features: What the weights are weights of.
        spec: The environment's.
    """

    weights: Array
    visits: Array | None
    hits: Array | None
    remainder: Array | None
    features: Module | None
    spec: Spec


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
        if self.counts_visits and not self.sparse:
            raise ValueError(
                "Linear: VisitCount needs sparse features, as dense ones have no visits"
            )

    @property
    def sparse(self) -> bool:
        return self.features.sparse

    @property
    def counts_visits(self) -> bool:
        return isinstance(self.step_size, VisitCount)

    @property
    def takes_small_steps(self) -> bool:
        """Whether its state needs a `remainder`. A traced step size is taken to be large."""
        step_size = self.step_size
        sizes = step_size.extremes() if isinstance(step_size, Varying) else [step_size]
        return self.counts_visits or any(
            not isinstance(size, jax.core.Tracer) and 0 < float(size) < SMALL_STEP for size in sizes
        )

    def init(self, key: Array, spec: Spec, num_envs: int) -> LinearState:
        shape = (self.features.size(spec), spec.num_actions)
        size = shape[0] * shape[1]
        check_size(type(self).__name__, size)
        if jnp.shape(self.initial) not in ((), shape):
            raise ValueError(
                f"{type(self).__name__}: initial has shape {self.initial.shape}; "
                f"this environment needs {shape}"
            )
        weights = jnp.full(shape, self.initial, jnp.float32).ravel()
        return LinearState(
            weights=weights,
            visits=jnp.zeros(size, jnp.uint32) if self.counts_visits else None,
            hits=jnp.zeros(size, jnp.int32) if self.sparse and num_envs > 1 else None,
            remainder=None,
            features=kept_in_state(self.features, weights),
            spec=spec,
        )

    def weights(self, state: LinearState) -> Array:
        return state.weights.reshape(-1, state.spec.num_actions)

    def encode(self, state: LinearState, obs: PyTree) -> PyTree:
        if isinstance(obs, Active) or not self.sparse:
            return obs
        x = self.features(obs, state.spec)
        if isinstance(self.features, OneHot) or observations_are_trusted():
            return x
        # No feature stands for an unreadable observation. A table's index is out of range anyway.
        return x._replace(indices=jnp.where(state.spec.is_readable(obs), x.indices, -1))

    def values(self, state: LinearState, obs: PyTree) -> Array:
        if not self.sparse:
            values = self.features(obs, state.spec) @ self.weights(state)
            return or_nan(state.spec.is_readable(obs), values)
        width = state.spec.num_actions
        return self.sum_rows(state, obs, lambda features: take(state.weights, features, width))

    def sum_rows(self, state: LinearState, obs: PyTree, rows: Callable[[Array], Array]) -> Array:
        """Return a sparse q's values, given a function from features to their rows of weights."""
        x, size = self.encode(state, obs), len(self.weights(state))
        found = stored(x.scale(rows(clamped(x.indices, size))).sum(0))
        return or_nan(self.features.within(x.indices, size), found)

    def value(self, state: LinearState, obs: PyTree, action: Array) -> Array:
        if not self.sparse:
            return super().value(state, obs, action)
        x = self.encode(state, obs)
        cells, exists = self.cells(state, x, action)
        return or_nan(exists, stored(x.scale(take(state.weights, cells)).sum(0)))

    def cells(self, state: LinearState, x: Active, action: Array) -> tuple[Array, Array]:
        """Return a pair's indices into the flattened weights, and whether the pair exists."""
        size, width = self.weights(state).shape
        cells = clamped(x.indices, size) * width + clamped(action, width)
        return cells, self.features.within(x.indices, size) & in_range(action, width)

    def change(self, state: LinearState, direction: Array) -> Array:
        """Return what a step along `direction` adds to the weights."""
        scales = self.features.step_scales(state.spec)
        if scales is not None:
            direction = jnp.repeat(scales, state.spec.num_actions) * direction
        return times(self.step_size, direction)

    def apply(self, state: LinearState, direction: Array, valid: Array | None = None) -> Any:
        return moved(state, zero_unless(valid, self.change(state, direction)))

    def touches(
        self, state: LinearState, obs: PyTree, action: Array, valid: Array | None
    ) -> tuple[Active, Array, Array]:
        """Return one pair's features, their cells, and which of those it touches."""
        x = self.encode(state, obs)
        cells, exists = self.cells(state, x, action)
        touched = jnp.broadcast_to(both(exists, valid), cells.shape)
        return x, cells, touched if x.values is None else touched & (x.values != 0)

    def learn(
        self, state: Any, obs: PyTree, action: Array | None, error: Array, valid: Array | None
    ) -> LinearState:
        """As `Q.learn`, but a sparse weight takes the mean over the rows that touch it."""
        if not self.sparse:
            return super().learn(state, obs, action, error, valid)

        def touch(obs: PyTree, action: Array, error: Array, valid: Array) -> tuple[Array, ...]:
            x, cells, touched = self.touches(state, obs, action, valid)
            return cells, touched, x.scale(jnp.broadcast_to(error, cells.shape))

        def touch_all(obs: PyTree, errors: Array, valid: Array) -> tuple[Array, ...]:
            every = jnp.arange(len(errors), dtype=jnp.int32)
            return jax.vmap(touch, (None, 0, 0, None), 1)(obs, every, errors, valid)

        cells, touched, amount = (
            each(touch_all, obs, error, valid)
            if action is None
            else each(touch, obs, action, error, valid)
        )
        state, hits = count_hits(state, cells, touched)
        state, step_size = self._step_sizes(state, cells, hits)
        change = times(step_size, amount)
        if len(error) > 1:
            change = change / hits.astype(jnp.float32)
        cells = in_turn(state.visits, in_turn(state.hits, cells))
        return moved_at(state, cells, jnp.where(touched, change, 0))

    def _step_sizes(self, state: LinearState, cells: Any, hits: Array) -> tuple[LinearState, Array]:
        if state.visits is None:
            return state, self.step_size
        new = hits.astype(jnp.uint32)
        visits = jnp.minimum(take(state.visits, cells), ~new) + new  # Saturates.
        step_size = hits.astype(jnp.float32) / visits.astype(jnp.float32) ** self.step_size.power
        cells = in_turn(state.hits, cells)
        state = state._replace(visits=put("max", state.visits, cells, visits))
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


def count_hits(state: LinearState, cells: Array, touched: Array) -> tuple[LinearState, Array]:
    """Return how many rows of the batch touch each of its cells."""
    touched = touched.astype(jnp.int32)
    if len(touched) == 1:
        return state, touched
    if state.hits is None and cells.size**2 <= state.weights.size:
        same = cells[..., None] == jnp.where(touched > 0, cells, -1).reshape(
            (1,) * cells.ndim + (-1,)
        )
        return state, same.sum(-1, dtype=jnp.int32)
    scratch = jnp.zeros(state.weights.size, jnp.int32) if state.hits is None else state.hits
    scratch = put("add", scratch, cells, touched)
    hits = take(scratch, cells)
    if state.hits is None:
        return state, hits
    # The zeros depend on the read, or XLA would copy the scratch to keep both versions.
    return state._replace(hits=put("set", scratch, cells, jnp.minimum(hits, 0))), hits


def _parts(tree: PyTree, kind: type) -> list[Any]:
    leaves = jax.tree.leaves(tree, is_leaf=lambda node: isinstance(node, kind))
    return [leaf for leaf in leaves if isinstance(leaf, kind)]


def needs_remainders(settings: PyTree) -> bool:
    """Return whether any linear q among an agent's parts takes small steps."""
    return any(q.takes_small_steps for q in _parts(settings, Linear))


def has_remainders(state: PyTree) -> bool:
    return any(one.remainder is not None for one in _parts(state, LinearState))


def with_remainders(state: PyTree) -> PyTree:
    """Give every linear q in a state a remainder."""

    def widen(node: Any) -> Any:
        lacks = isinstance(node, LinearState) and node.remainder is None
        return node._replace(remainder=jnp.zeros_like(node.weights)) if lacks else node

    return jax.tree.map(widen, state, is_leaf=lambda node: isinstance(node, LinearState))
