"""The protocol of a credit rule, and the simplest one."""

from typing import Any, NamedTuple

from jax import Array

from jsarsa.core.arithmetic import times
from jsarsa.core.batching import both, each
from jsarsa.core.module import Module, PyTree
from jsarsa.core.spec import Spec
from jsarsa.values.base import Q


class Step(NamedTuple):
    """A transition with its values worked out. Every field has a leading axis of environments.

    Attributes:
        obs: s, as `q.encode` gives it.
        action: a.
        reward: r, less the average reward where there is one.
        discount: γ, or 0 where the episode terminated.
        value: q(s, a).
        bootstrap: The target's value v of s', or 0 where the episode terminated.
        continuation: The target's weight c of a in s.
        rest: The part of the target's value of s that does not go through a. If this step's
            return is G, the step before it bootstraps from `rest + continuation * G`.
        baseline: What G replaces in the value of s, or None where that is `value`.
        ended: Terminated or truncated.
        valid: Where false, nothing may change. None means true.
        learns: Where false, this step's pair is left to the other of two estimators, though
            earlier pairs still take its reward. None means true.
    """

    obs: PyTree
    action: Array
    reward: Array
    discount: Array
    value: Array
    bootstrap: Array
    continuation: Array
    rest: Array
    baseline: Array | None
    ended: Array
    valid: Array | None
    learns: Array | None

    @property
    def target(self) -> Array:
        """The one-step target r + γ v."""
        return self.reward + times(self.discount, self.bootstrap)

    @property
    def error(self) -> Array:
        """The one-step error δ."""
        return self.target - self.value

    @property
    def updates(self) -> Array | None:
        """Where this step's own pair is to be updated. None means everywhere."""
        return both(self.valid, self.learns)


class Credit(Module):
    """Turns steps into changes of a `Q`, keeping what it needs in a memory of its own."""

    def check(self, q: Q) -> None:
        """Raise ValueError, with the reason, if this rule has no meaning on `q`."""

    def init(self, key: Array, q: Q, q_state: Any, spec: Spec, num_envs: int) -> PyTree:
        """Return the memory at the start of an episode."""
        return None

    def values(self, q: Q, q_state: Any, memory: PyTree, obs: PyTree) -> Array:
        """Return one state's values. A rule that holds changes back in `memory` counts them in."""
        return q.values(q_state, obs)

    def value(self, q: Q, q_state: Any, memory: PyTree, obs: PyTree, action: Array) -> Array:
        """Return one of those values."""
        return q.value(q_state, obs, action)

    def settle(self, q: Q, q_state: Any, memory: PyTree) -> Any:
        """Return the state of `q` with every change that was held back."""
        return q_state

    def finish(self, q: Q, q_state: Any, memory: PyTree) -> Any:
        """Return the settled state of `q`, having learned from the steps that wait in `memory`."""
        return self.settle(q, q_state, memory)

    def update(self, q: Q, q_state: Any, memory: PyTree, step: Step) -> tuple[Any, PyTree]:
        """Return the new state of `q` and the new memory."""
        raise NotImplementedError


class OneStep(Credit):
    """w += α δ ∇q(s, a)."""

    def update(self, q: Q, q_state: Any, memory: None, step: Step) -> tuple[Any, None]:
        return q.learn(q_state, step.obs, step.action, step.error, step.updates), None


def learn_returns(
    q: Q, q_state: Any, obs: PyTree, action: Array, returns: Array, valid: Array | None
) -> Any:
    """Move a batch of pairs towards `returns`, from their values under the current weights."""
    values = each(lambda s, a: q.value(q_state, s, a), obs, action)
    return q.learn(q_state, obs, action, returns - values, valid)
