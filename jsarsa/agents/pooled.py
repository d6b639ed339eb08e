"""One agent that learns from the environments of several devices."""

from collections.abc import Hashable
from typing import Any, NamedTuple

import jax
from jax import Array

from jsarsa._xla.backend import varies_by_type
from jsarsa.agents.pooling import averages_steps, pooled_update
from jsarsa.agents.wrapper import Wrapper
from jsarsa.core.checks import check_count
from jsarsa.core.module import static
from jsarsa.core.pooling import pooling_over
from jsarsa.core.spec import Spec
from jsarsa.core.types import Transition, UpdateInfo


class PooledState(NamedTuple):
    """The state of a `Pooled` agent, which is its inner agent's."""

    inner: Any


class Pooled(Wrapper[PooledState]):
    """Makes copies of `inner` along a named axis learn as one agent, from all their transitions.

    Use it inside `jax.shard_map(..., check_vma=False)`, or a `jax.vmap` with that `axis_name`.
    Each copy feeds it `num_envs` transitions, and all start from the first copy's key.

    Examples:
        >>> agent = jsarsa.Pooled(jsarsa.Sarsa(jsarsa.Table(1.0), jsarsa.EpsilonGreedy()), "copy")
        >>> def learn(reward):
        ...     step = jsarsa.Transition(0, 0, reward, 1, 0)
        ...     state, _ = agent.update(agent.init(key, spec), step)
        ...     return agent.values(state, 0)[0]
        >>> print(jax.vmap(learn, axis_name="copy")(jnp.array([1.0, 3.0])))
        [2. 2.]
    """

    axis_name: Hashable = static()

    def init(self, key: Array, spec: Spec, num_envs: int = 1) -> PooledState:
        self._check_axis()
        first = jax.lax.all_gather(jax.random.key_data(key), self.axis_name)[0]
        key = jax.random.wrap_key_data(first, impl=jax.random.key_impl(key))
        if not averages_steps(self.inner):
            num_envs = check_count("num_envs", num_envs) * jax.lax.axis_size(self.axis_name)
        return PooledState(self.inner.init(key, spec, num_envs))

    def update(self, state: PooledState, transition: Transition) -> tuple[PooledState, UpdateInfo]:
        self._check_axis()
        with pooling_over(self.axis_name):
            inner, info = pooled_update(self.inner, state.inner, transition)
        return PooledState(inner), info

    def restart(self, state: PooledState) -> PooledState:
        self._check_axis()
        with pooling_over(self.axis_name if averages_steps(self.inner) else None):
            return super().restart(state)

    def _check_axis(self) -> None:
        try:
            index = jax.lax.axis_index(self.axis_name)
        except NameError:
            raise ValueError(
                f"Pooled: there is no axis {self.axis_name!r} here; learn inside a jax.shard_map "
                "or jax.vmap that names it"
            ) from None
        if varies_by_type(index):  # Gradients would then be summed twice.
            raise ValueError("Pooled: give jax.shard_map check_vma=False")
