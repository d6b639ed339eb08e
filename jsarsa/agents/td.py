"""The temporal-difference step for one transition (Sutton and Barto, section 6.4).

    δ = r + γ q(s', a') − q(s, a)

A `Target` says what stands in the place of q(s', a'), and a `Credit` which weights δ moves.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from jsarsa.agents.targets import Outlook, Target
from jsarsa.core import actions
from jsarsa.core.arithmetic import times
from jsarsa.core.batching import both
from jsarsa.core.module import PyTree
from jsarsa.core.types import Transition


class Step(NamedTuple):
    """A transition with its values worked out. A credit rule gets one for each environment.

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
        transition: What it was made from, for a rule that is to value it again.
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
    transition: Transition | None = None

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


StepFunction = Callable[[Transition, Array, Outlook, Outlook], Step]
"""`td_step` with its target and discount given. Double learning and average reward wrap one."""


def td_step(
    target: Target, discount: Array, t: Transition, value: Array, here: Outlook, there: Outlook
) -> Step:
    """Work out a transition, given q(s, a) and the outlooks from s and from s'."""
    worth = target.bootstrap(here)
    if target.corrected:
        continuation, baseline = target.continuation(here), actions.pick(here.values, t.action)
    else:
        continuation, baseline = jnp.float32(1), worth
    return Step(
        obs=t.obs,
        action=t.action,
        reward=t.reward,
        discount=jnp.where(t.terminated, 0, discount),
        value=value,
        bootstrap=jnp.where(t.terminated, 0, target.bootstrap(there)),
        continuation=continuation,
        rest=worth - times(continuation, baseline),
        baseline=None if target.corrected else baseline,
        ended=t.terminated | t.truncated,
        valid=t.valid,
        learns=None,
    )
