"""Feature functions x(s) for `Linear`."""

from abc import abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jsarsa.core.batching import along
from jsarsa.core.fields import count
from jsarsa.core.module import Module, PyTree, static
from jsarsa.core.spec import Spec
from jsarsa.core.trust import in_range


class Active(NamedTuple):
    """Sparse features: the distinct indices that are on, and their values (1 if None)."""

    indices: Array
    values: Array | None = None

    def scale(self, array: Array) -> Array:
        """Multiply each row of `array` by its feature's value."""
        return array if self.values is None else along(self.values, array) * array


class Features(Module):
    """Maps one observation to a vector, or to `Active` indices where `sparse`."""

    @property
    def sparse(self) -> bool:
        """Whether the features come as `Active` indices."""
        return False

    def size(self, spec: Spec) -> int:
        """Return the number of features."""
        return jax.eval_shape(lambda: self(spec.example(), spec)).shape[0]

    @abstractmethod
    def __call__(self, obs: PyTree, spec: Spec) -> Any:
        """Return x(s) for one observation."""

    def within(self, index: Array, size: int) -> Any:
        """Return whether sparse features' indices all exist."""
        return in_range(index, size).all()

    def step_scales(self, spec: Spec) -> Array | None:
        """Return a factor on the step size for each dense feature, if they differ."""
        return None


class OneHot(Features):
    """One feature for each state."""

    @property
    def sparse(self) -> bool:
        return True

    def size(self, spec: Spec) -> int:
        if spec.num_states is None:
            raise ValueError(
                f"a Table needs Discrete observations or a small Box of integers, got {spec.obs}; "
                "use Linear or Network"
            )
        return spec.num_states

    def __call__(self, obs: PyTree, spec: Spec) -> Active:
        return Active(spec.state_index(obs)[None])


class FeatureFunction(Features):
    """Your own features.

    `function(obs)` returns a vector. If `sparse_size` is given, it returns distinct indices
    below that size instead, or a pair of indices and values.

    Examples:
        >>> features = jsarsa.FeatureFunction(lambda obs: jnp.array([1, obs, obs**2]))
        >>> q = jsarsa.Linear(features, step_size=0.01)
        >>> print(features(3, spec))
        [1. 3. 9.]
    """

    function: Callable[[PyTree], Any] = static()
    sparse_size: int | None = count(None)

    @property
    def sparse(self) -> bool:
        return self.sparse_size is not None

    def size(self, spec: Spec) -> int:
        return self.sparse_size or super().size(spec)

    def __call__(self, obs: PyTree, spec: Spec) -> Any:
        found = self.function(obs)
        if not self.sparse:
            return jnp.asarray(found, jnp.float32).ravel()
        index, value = found if isinstance(found, tuple) else (found, None)
        value = None if value is None else jnp.asarray(value, jnp.float32).ravel()
        return Active(jnp.asarray(index, jnp.int32).ravel(), value)
