"""What an environment shows and accepts."""

import dataclasses
import math
from contextlib import nullcontext
from functools import cached_property, reduce
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jsarsa.core.arithmetic import or_nan
from jsarsa.core.checks import check_count, check_shape
from jsarsa.core.module import PyTree
from jsarsa.core.trust import OBSERVATIONS, in_range

MAX_CELLS = 2**28
"""The most (state, action) pairs, weights or outcomes in one table: a gibibyte of float32."""
MAX_ACTIONS = 2**20
"""The most actions into which an adapter joins several choices."""


def check_size(what: str, size: int) -> None:
    if size > MAX_CELLS:
        raise ValueError(f"{what} would need {size:,} entries; the limit is {MAX_CELLS:,}")


UNBOUNDED = 2**31 - 1
"""A declared bound this large stands for none, as when it is the largest int32 or float32."""


@dataclasses.dataclass(frozen=True, init=False)
class Discrete:
    """An integer from 0 to `size` − 1, or a vector of them when `size` is a sequence."""

    size: int | tuple[int, ...]
    dtype = np.dtype(np.int32)

    def __init__(self, size: Any) -> None:
        sizes = [check_count("Discrete: size", each) for each in np.ravel(size).tolist()]
        vars(self)["size"] = tuple(sizes) if np.ndim(size) else sizes[0]

    @property
    def shape(self) -> tuple[int, ...]:
        """`()` for one integer, or the length of the vector."""
        return (len(self.size),) if isinstance(self.size, tuple) else ()

    @property
    def sizes(self) -> tuple[int, ...]:
        """The range of each integer."""
        return self.size if isinstance(self.size, tuple) else (self.size,)

    @property
    def bounds(self) -> np.ndarray:
        """`[2, elements]`: the lowest and highest value of each element."""
        return np.outer([0.0, 1.0], np.subtract(self.sizes, 1))


@dataclasses.dataclass(frozen=True, init=False)
class Box:
    """An array of real numbers between `low` and `high`, which may be infinite.

    A box of integers is `whole`. If it has few enough different values, a `Table` can read it.
    """

    low: float | tuple[float, ...]
    high: float | tuple[float, ...]
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    whole: bool = dataclasses.field(init=False, repr=False)

    def __init__(
        self,
        low: Any,
        high: Any,
        shape: tuple[int, ...] | None = None,
        dtype: Any = np.float32,
        *,
        whole: bool = False,
    ) -> None:
        shape = np.broadcast_shapes(np.shape(low), np.shape(high)) if shape is None else shape
        if not np.all(np.less_equal(low, high)):
            raise ValueError(f"Box: low must not exceed high, got {low} and {high}")
        low, high = _hashable(low, shape), _hashable(high, shape)
        vars(self).update(low=low, high=high, shape=tuple(shape), dtype=np.dtype(dtype))
        vars(self)["whole"] = whole or self.dtype.kind in "iub"

    @property
    def sizes(self) -> tuple[int, ...] | None:
        """The number of values of each element, or None unless they can be counted."""
        low, high = self.bounds
        if not self.whole or abs(self.bounds).max(initial=0) > 2**24:  # float32 ends there.
            return None
        return tuple((np.floor(high) - np.ceil(low) + 1).astype(int).tolist())

    @property
    def bounds(self) -> np.ndarray:
        """`[2, elements]`: the lowest and highest value of each element."""
        return np.array(
            [np.broadcast_to(end, math.prod(self.shape)) for end in (self.low, self.high)]
        )


def _hashable(bound: Any, shape: tuple[int, ...]) -> float | tuple[float, ...]:
    flat = np.broadcast_to(np.asarray(bound, float), shape).ravel()
    return float(flat[0]) if np.all(flat == flat[0]) else tuple(flat.tolist())


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class Spec:
    """The observations of an environment and the number of its actions.

    `obs` is a `Discrete`, a `Box`, or a tuple or dict of them shaped like the observation.

    Examples:
        >>> obs = {"cell": jsarsa.Discrete(3), "speed": jsarsa.Box(-1, 1, shape=(2,))}
        >>> spec = jsarsa.Spec(obs, num_actions=4)
        >>> print(spec.flatten({"cell": jnp.int32(1), "speed": jnp.ones(2)}))
        [0. 1. 0. 1. 1.]
    """

    obs: PyTree
    num_actions: int

    def __post_init__(self) -> None:
        vars(self)["num_actions"] = check_count("Spec: num_actions", self.num_actions)
        if not self.spaces or not all(isinstance(each, Discrete | Box) for each in self.spaces):
            raise TypeError(f"Spec: obs must be made of Discrete and Box, got {self.obs!r}")

    def __hash__(self) -> int:
        return hash((*self.spaces, self.num_actions))

    @cached_property
    def spaces(self) -> list[Discrete | Box]:
        """Every `Discrete` and `Box`, in the order of the leaves of an observation."""
        return jax.tree.leaves(self.obs)

    @cached_property
    def index_sizes(self) -> tuple[int, ...]:
        """The range of each integer in an observation."""
        return tuple(n for each in self.spaces if isinstance(each, Discrete) for n in each.sizes)

    @cached_property
    def num_states(self) -> int | None:
        """The number of different observations; None for real numbers, or a vast `Box`."""
        sizes = self._digit_sizes
        if sizes is None or (len(sizes) > len(self.index_sizes) and np.log2(sizes).sum() > 31):
            return None
        return math.prod(sizes)

    @cached_property
    def _digit_sizes(self) -> tuple[int, ...] | None:
        """The range of each number in a finite observation."""
        sizes: list[Any] = [space.sizes for space in self.spaces]
        return None if None in sizes else tuple(n for some in sizes for n in some)

    def example(self) -> PyTree:
        """Return an observation of zeros."""
        return jax.tree.map(lambda space: jnp.zeros(space.shape, space.dtype), self.obs)

    def cast(self, obs: PyTree, batch: tuple[int, ...] = ()) -> PyTree:
        """Return `obs` as arrays of the declared dtypes, refusing a wrong shape."""

        def as_array(space: Discrete | Box, value: Any) -> Array:
            advice = " as the spec needs; batch with jax.vmap or num_envs"
            array = check_shape("an observation", jnp.asarray(value), batch + space.shape, advice)
            if isinstance(space, Discrete) and jnp.issubdtype(array.dtype, jnp.floating):
                raise TypeError(f"a Discrete observation must be an integer, got {array.dtype}")
            if array.dtype != space.dtype and not isinstance(array, jax.core.Tracer):
                held_by(space, array)
            return array.astype(space.dtype)

        return jax.tree.map(as_array, self.obs, obs)

    def indices(self, obs: PyTree) -> list[Array]:
        """Return the integers in one observation, in the order of `index_sizes`."""
        pairs = zip(self.spaces, jax.tree.leaves(obs), strict=True)
        found = [value for space, value in pairs if isinstance(space, Discrete)]
        return [index for value in found for index in (value if value.ndim else [value])]

    def is_readable(self, obs: PyTree) -> Any:
        """Return whether one observation's integers are in range, and its reals are not NaN."""
        if OBSERVATIONS.holds:
            return True
        tests = list(map(in_range, self.indices(obs), self.index_sizes, strict=True))
        for leaf in jax.tree.leaves(obs):
            if jnp.issubdtype(leaf.dtype, jnp.floating):
                tests.extend(
                    ~jnp.isnan(leaf).ravel() if leaf.size < 9 else [~jnp.isnan(leaf).any()]
                )
        return reduce(jnp.logical_and, tests) if tests else True

    def state_index(self, obs: PyTree) -> Array:
        """Number a finite observation, last component fastest; out of range if a component is."""
        digits: list[Array] = []
        for space, value in zip(self.spaces, jax.tree.leaves(obs), strict=True):
            value = _counted(space, value) if isinstance(space, Box) else value
            digits.extend(value if value.ndim else [value])
        if len(digits) == 1:
            return digits[0]
        sizes: Any = self._digit_sizes
        inside = reduce(jnp.logical_and, map(in_range, digits, sizes, strict=True))
        index = jnp.ravel_multi_index(digits, sizes, mode="clip")
        return jnp.where(inside, index, -1).astype(jnp.int32)

    def observation(self, index: Array) -> PyTree:
        """Invert `state_index`."""
        digits = iter(jnp.unravel_index(index, self._digit_sizes))  # type: ignore[arg-type]

        def take(space: Any) -> Array:
            counted = jnp.stack([next(digits) for _ in space.sizes])
            lowest = np.ceil(space.bounds[0]).astype(np.int32)
            return (counted + lowest).astype(space.dtype).reshape(space.shape)

        return jax.tree.map(take, self.obs)

    def flatten(self, obs: PyTree) -> Array:
        """Return one float32 vector, with each integer one-hot (NaN if it is out of range)."""

        def encode(space: Discrete | Box, value: Array) -> list[Array]:
            if isinstance(space, Box):
                return [value.astype(jnp.float32).ravel()]
            return [
                or_nan(in_range(index, n), jax.nn.one_hot(index, n, dtype=jnp.float32))
                for index, n in zip(value.ravel(), space.sizes, strict=True)
            ]

        parts = map(encode, self.spaces, jax.tree.leaves(obs), strict=True)
        return jnp.concatenate([vector for vectors in parts for vector in vectors])


def _counted(space: Box, value: Array) -> Array:
    """Count each element of a whole box from its lowest value; −1 if it is not whole."""
    real = value.astype(jnp.float32).ravel() - np.ceil(space.bounds[0]).astype(np.float32)
    return jnp.where(real == jnp.floor(real), real, -1).astype(jnp.int32)


def held_by(space: Discrete | Box, value: Any) -> np.ndarray:
    """Return a copy in the dtype of `space`, unless that would round or wrap an integer."""
    given = np.asarray(value)
    if space.dtype.kind not in "iub" or given.dtype == space.dtype:
        if getattr(space, "whole", False) and given.dtype.kind == "f" and (given % 1 > 0).any():
            lost = given[given % 1 > 0].flat[0]
            raise ValueError(f"an observation holds {lost}, but its space has only integers")
        return given.astype(space.dtype)
    with np.errstate(invalid="ignore") if given.dtype.kind == "f" else nullcontext():
        held = given.astype(space.dtype)
    if held.tolist() != given.tolist() if given.size < 64 else (held != given).any():
        lost = given[held != given].flat[0]
        raise ValueError(f"an observation holds {lost}, which its space, {space}, cannot")
    return held
