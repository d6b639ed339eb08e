"""The base of agents that add something to another."""

from typing import Any, Protocol, Self

from jax import Array

from jsarsa.agents.base import Agent
from jsarsa.agents.states import not_a_state
from jsarsa.core.fields import part
from jsarsa.core.module import PyTree, replaced_code
from jsarsa.core.spec import Spec


class HasInner(Protocol):
    @property
    def inner(self) -> Any: ...

    def _replace(self, *, inner: Any) -> Self: ...


class Wrapper[State: HasInner](Agent[State]):
    """An agent around an `inner` one, to which it leaves all that it does not define.

    Define `init` and `update`, with a named tuple as the state that has the inner agent's
    under `inner`.

    Examples:
        >>> class Scaled(NamedTuple):
        ...     inner: object
        >>> class HalfRewards(jsarsa.Wrapper):
        ...     def init(self, key, spec, num_envs=1):
        ...         return Scaled(self.inner.init(key, spec, num_envs))
        ...     def update(self, state, transition):
        ...         halved = transition._replace(reward=transition.reward / 2)
        ...         inner, info = self.inner.update(state.inner, halved)
        ...         return Scaled(inner), info
        >>> agent = HalfRewards(jsarsa.Sarsa(jsarsa.Table(1.0), jsarsa.EpsilonGreedy()))
        >>> state, _ = agent.update(agent.init(key, spec), jsarsa.Transition(0, 1, 4.0, 1, 0))
        >>> print(agent.values(state, 0))
        [0. 2.]
    """

    inner: Agent[Any] = part(Agent)

    @property
    def uses_next_action(self) -> bool:
        return self.inner.uses_next_action

    @property
    def uses_probability(self) -> bool:
        return self.inner.uses_probability

    @property
    def has_memory(self) -> bool:
        return self.inner.has_memory or bool({"begin", "observe"} & self._replaced())

    @property
    def sparse(self) -> bool:
        return self.inner.sparse

    def _replaced(self) -> set[str]:
        return replaced_code(type(self), Wrapper)

    def inner_spec(self, spec: Spec) -> Spec:
        """Return the spec that the inner agent sees."""
        return spec

    def inner_obs(self, state: State, obs: PyTree) -> PyTree:
        """Return what the inner agent is to act on, given one observation or context."""
        return obs

    def begin(self, state: State, obs: PyTree) -> PyTree:
        return self.inner.begin(state.inner, obs)

    def observe(
        self, state: State, context: PyTree, action: Array, reward: Array, obs: PyTree
    ) -> PyTree:
        return self.inner.observe(state.inner, context, action, reward, obs)

    def values(self, state: State, obs: PyTree) -> Array:
        return self.inner.values(state.inner, self.inner_obs(state, obs))

    def preferences(self, state: State, obs: PyTree) -> Array:
        return self.inner.preferences(state.inner, self.inner_obs(state, obs))

    def probabilities(self, state: State, obs: PyTree, mask: Any = None) -> Array:
        return self.inner.probabilities(state.inner, self.inner_obs(state, obs), mask)

    def act(self, key: Array, state: State, obs: PyTree, mask: Any = None) -> Array:
        if "probabilities" in self._replaced():
            return super().act(key, state, obs, mask)
        if not hasattr(state, "inner"):
            raise not_a_state(state, "act(key, state, obs)")
        return self.inner.act(key, state.inner, self.inner_obs(state, obs), mask)

    def weights(self, state: State) -> PyTree:
        """Return the inner agent's weights."""
        return self.inner.weights(state.inner)

    def epsilon(self, state: State) -> Array:
        return self.inner.epsilon(state.inner)

    def restart(self, state: State) -> State:
        return state._replace(inner=self.inner.restart(state.inner))
