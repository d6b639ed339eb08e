"""The protocol of a credit rule, and the simplest one."""

from abc import abstractmethod
from typing import Any, ClassVar, Protocol

from jax import Array

from jsarsa.agents.td import Step
from jsarsa.core.module import Module, PyTree
from jsarsa.core.spec import Spec
from jsarsa.core.types import Transition
from jsarsa.values.base import HasWeights, Q


class Revalue(Protocol):
    def __call__(
        self, key: Array, q_state: Any, batch: Transition, *, bootstrap_from: Any = None
    ) -> Step: ...


class Credit[Memory](Module):
    """Turns steps into changes of a `Q`, keeping what it needs in a memory of its own.

    A new rule defines `update`, and `init` if it keeps a memory.

    Examples:
        >>> class SignOnly(jsarsa.Credit):
        ...     def update(self, q, q_state, memory, step):
        ...         error = jnp.sign(step.error)
        ...         return q.learn(q_state, step.obs, step.action, error, step.updates), memory
        >>> agent = jsarsa.Sarsa(jsarsa.Table(0.5), jsarsa.EpsilonGreedy(), credit=SignOnly())
        >>> state, _ = agent.update(agent.init(key, spec), jsarsa.Transition(0, 1, 9.0, 1, 0))
        >>> print(agent.values(state, 0))
        [0.  0.5]
    """

    through_time: ClassVar[bool] = False
    """Whether it can train a recurrent q."""
    dense: ClassVar[bool] = False
    """Whether each step goes over all the weights of a sparse q too."""

    @abstractmethod
    def update[State: HasWeights](
        self, q: Q[State], q_state: State, memory: Memory, step: Step
    ) -> tuple[State, Memory]:
        """Return the new state of `q` and the new memory. `step` has an axis of environments."""

    def check(self, q: Q[Any]) -> None:
        """Raise ValueError, with the reason, if this rule has no meaning on `q`."""

    def prepare[State: HasWeights](
        self, q: Q[State], q_state: State, spec: Spec, num_envs: int
    ) -> State:
        """Return a new state of `q`, stored as suits this rule."""
        return q_state

    def init[State: HasWeights](
        self, key: Array, q: Q[State], q_state: State, spec: Spec, num_envs: int
    ) -> Memory:
        """Return the memory at the start of an episode."""
        return None  # type: ignore[return-value]

    def kept(self, memory: Memory, new: Memory) -> Memory:
        """Return the memory when the episodes under way are dropped: by default a `new` one."""
        return new

    def revisit[State: HasWeights](
        self, q: Q[State], q_state: State, memory: Memory, step: Step, revalue: Revalue
    ) -> tuple[State, Memory]:
        """Learn again from stored transitions. It is called after each `update`.

        `revalue(key, q_state, transitions)` returns their `Step`s under the weights in `q_state`
        and today's policy, with a' drawn afresh. Its `bootstrap_from=` takes another state of
        `q` to value s' with, such as a target network's.
        """
        return q_state, memory

    def values[State: HasWeights](
        self, q: Q[State], q_state: State, memory: Memory, obs: PyTree
    ) -> Array:
        """Return one state's values. A rule that holds changes back in `memory` counts them in."""
        return q.values(q_state, obs)

    def value[State: HasWeights](
        self, q: Q[State], q_state: State, memory: Memory, obs: PyTree, action: Array
    ) -> Array:
        """Return one of those values."""
        return q.value(q_state, obs, action)

    def settle[State: HasWeights](self, q: Q[State], q_state: State, memory: Memory) -> State:
        """Return the state of `q` with every change that was held back."""
        return q_state

    def finish[State: HasWeights](self, q: Q[State], q_state: State, memory: Memory) -> State:
        """Return the settled state of `q`, having learned from the steps that wait in `memory`."""
        return self.settle(q, q_state, memory)


class OneStep(Credit[None]):
    """Updates only the pair just left, by its one-step error: w += α δ ∇q(s, a). The default."""

    def update[State: HasWeights](
        self, q: Q[State], q_state: State, memory: None, step: Step
    ) -> tuple[State, None]:
        return q.learn(q_state, step.obs, step.action, step.error, step.updates), None
