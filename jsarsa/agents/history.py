"""A memory of the last few observations, around any agent."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jsarsa.agents.inputs import Context, Valued, memory_of
from jsarsa.agents.wrapper import Wrapper
from jsarsa.core.checks import check_type
from jsarsa.core.fields import count
from jsarsa.core.module import PyTree
from jsarsa.core.spec import Box, Discrete, Spec
from jsarsa.core.types import Transition, UpdateInfo
from jsarsa.values.convolutions import looks_channels_first


class HistoryState(NamedTuple):
    """The state of a `History` agent: its inner agent's, and the environment's spec."""

    inner: Any
    spec: Spec


class Window(NamedTuple):
    """The joined observations, and the context of an inner agent that has a memory too."""

    obs: PyTree
    context: PyTree


class History(Wrapper[HistoryState]):
    """Shows the `inner` agent the last `length` observations as one, oldest first.

    Numbers and vectors are joined end to end, and images along their channels. An episode's
    first observation also stands for those before it.

    Examples:
        >>> agent = jsarsa.History(agent, length=3)
        >>> state = agent.init(key, spec)
        >>> context = agent.observe(state, agent.begin(state, 0), action=0, reward=0, obs=1)
        >>> print(agent.inner_obs(state, context), agent.weights(state).shape)
        [0 0 1] (8, 2)
    """

    length: int = count(4, high=10_000)

    def init(self, key: Array, spec: Spec, num_envs: int = 1) -> HistoryState:
        check_type("init(key, spec): spec", spec, Spec)
        return HistoryState(self.inner.init(key, self.inner_spec(spec), num_envs), spec)

    def inner_spec(self, spec: Spec) -> Spec:
        def inner(space: Any) -> Discrete | Box:
            if isinstance(space, Discrete):
                return Discrete(space.sizes * self.length)
            low, high = (self._repeated(np, end.reshape(space.shape)) for end in space.bounds)
            return Box(low, high, dtype=space.dtype, whole=space.whole)

        return Spec(jax.tree.map(inner, spec.obs), spec.num_actions)

    def _repeated(self, library: Any, leaf: Any) -> Any:
        frame, axis = _as_frame(leaf)
        return library.concatenate([frame] * self.length, axis)

    def inner_obs(self, state: HistoryState, obs: PyTree) -> PyTree:
        if isinstance(obs, Valued):
            return obs._replace(obs=self.inner_obs(state, obs.obs))
        return memory_of(obs).context if self.inner.has_memory else memory_of(obs).obs

    @property
    def has_memory(self) -> bool:
        return True

    def begin(self, state: HistoryState, obs: PyTree) -> Context:
        obs = state.spec.cast(obs)
        joined = jax.tree.map(lambda leaf: self._repeated(jnp, leaf), obs)
        inner = self.inner.begin(state.inner, joined) if self.inner.has_memory else None
        return Context(obs, Window(joined, inner))

    def observe(
        self, state: HistoryState, context: PyTree, action: Array, reward: Array, obs: PyTree
    ) -> Context:
        obs, (joined, inner) = state.spec.cast(obs), memory_of(context)
        joined = jax.tree.map(_shifted, joined, obs)
        if self.inner.has_memory:
            inner = self.inner.observe(state.inner, inner, action, reward, joined)
        return Context(obs, Window(joined, inner))

    def update(
        self, state: HistoryState, transition: Transition
    ) -> tuple[HistoryState, UpdateInfo]:
        obs, next_obs = (self.inner_obs(state, x) for x in (transition.obs, transition.next_obs))
        inner, info = self.inner.update(
            state.inner, transition._replace(obs=obs, next_obs=next_obs)
        )
        return state._replace(inner=inner), info


def _as_frame(leaf: Any) -> tuple[Any, int]:
    """Return an observation with the axis along which it is joined, and that axis."""
    if leaf.ndim in (0, 2):
        return leaf[..., None], -1
    return leaf, 0 if leaf.ndim != 3 or looks_channels_first(leaf.shape) else -1


def _shifted(joined: Array, newest: Array) -> Array:
    frame, axis = _as_frame(newest)
    return jnp.concatenate([jnp.split(joined, [frame.shape[axis]], axis)[1], frame], axis)
