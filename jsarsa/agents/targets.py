"""Targets: what a state is taken to be worth when an update bootstraps from it."""

from abc import abstractmethod
from dataclasses import KW_ONLY
from typing import Any, ClassVar, NamedTuple

import jax.numpy as jnp
from jax import Array

from jsarsa.core import actions
from jsarsa.core.arithmetic import times
from jsarsa.core.fields import flag, number
from jsarsa.core.module import Module, Number


class Outlook(NamedTuple):
    """One state as a target sees it.

    Attributes:
        values: `[actions]` action values; with `double=True`, the other estimator's.
        probabilities: `[actions]` probabilities under the agent's policy.
        greedy: `[actions]`, true for the best legal actions.
        best: The value of the best legal action.
        action: The action taken there. In `bootstrap` it is None unless `uses_next_action`.
        taken_with: In `continuation`, the probability with which `action` was taken, if the
            target `uses_probability`.
    """

    values: Array
    probabilities: Array
    greedy: Array
    best: Array
    action: Any
    taken_with: Any = None


class Target(Module):
    """A bootstrap value v, and a continuation weight c for multi-step rules.

    Returns follow G = r + γ (v' + c' (G' − q(s', a'))). With `corrected=False` they follow
    the actions taken whatever those were: c = 1, and v' stands in for q(s', a').

    Attributes:
        uses_next_action: Set to true in a class whose `bootstrap` reads `outlook.action`.
        uses_probability: Set to true in one whose `continuation` reads `outlook.taken_with`.
    """

    uses_next_action: ClassVar[bool] = False
    uses_probability: ClassVar[bool] = False

    _: KW_ONLY
    corrected: bool = flag(True)

    @abstractmethod
    def bootstrap(self, outlook: Outlook) -> Array:
        """Return v, what the state is worth."""

    @abstractmethod
    def continuation(self, outlook: Outlook) -> Array:
        """Return c, the weight of the return that follows `outlook.action`."""


class Sampled(Target):
    """Sarsa: v = q(s', a') and c = 1.

    Examples:
        >>> q = jsarsa.Table(initial=[[0, 0], [2, 4]])
        >>> agent = agent.replace(q=q, target=jsarsa.Sampled())
        >>> step = jsarsa.Transition(0, 0, reward=0, next_obs=1, next_action=0)
        >>> print(f"{agent.update(agent.init(key, spec), step)[1].target:g}")
        2
    """

    uses_next_action: ClassVar[bool] = True

    def bootstrap(self, outlook: Outlook) -> Array:
        return actions.pick(outlook.values, outlook.action)

    def continuation(self, outlook: Outlook) -> Array:
        return jnp.float32(1)


class Expected(Target):
    """Expected Sarsa: v = Σ π(a) q(s', a) and c = π(a'), which is tree backup.

    Examples:
        >>> q = jsarsa.Table(initial=[[0, 0], [2, 4]])
        >>> agent = agent.replace(q=q, target=jsarsa.Expected())
        >>> step = jsarsa.Transition(0, 0, reward=0, next_obs=1, next_action=0)
        >>> print(f"{agent.update(agent.init(key, spec), step)[1].target:g}")
        3.9
    """

    def bootstrap(self, outlook: Outlook) -> Array:
        return actions.expectation(outlook.probabilities, outlook.values)

    def continuation(self, outlook: Outlook) -> Array:
        return actions.pick(outlook.probabilities, outlook.action)


class Sigma(Target):
    """Q(σ): `sigma` parts of `Sampled` to 1 − `sigma` of `Expected` (De Asis et al. 2018).

    Examples:
        >>> q = jsarsa.Table(initial=[[0, 0], [2, 4]])
        >>> agent = agent.replace(q=q, target=jsarsa.Sigma(0.5))
        >>> step = jsarsa.Transition(0, 0, reward=0, next_obs=1, next_action=0)
        >>> print(f"{agent.update(agent.init(key, spec), step)[1].target:g}")
        2.95
    """

    uses_next_action: ClassVar[bool] = True

    sigma: Number = number(0.5, 0, 1, schedule=True)

    def _mix(self, sampled: Array, expected: Array) -> Array:
        return times(self.sigma, sampled) + times(1 - self.sigma, expected)

    def bootstrap(self, outlook: Outlook) -> Array:
        return self._mix(Sampled().bootstrap(outlook), Expected().bootstrap(outlook))

    def continuation(self, outlook: Outlook) -> Array:
        return self._mix(Sampled().continuation(outlook), Expected().continuation(outlook))


class Greedy(Target):
    """Q-learning: v = max q(s', a), and c = 1 if a' is greedy, else 0 (Watkins's cut).

    Examples:
        >>> q = jsarsa.Table(initial=[[0, 0], [2, 4]])
        >>> agent = agent.replace(q=q, target=jsarsa.Greedy())
        >>> step = jsarsa.Transition(0, 0, reward=0, next_obs=1, next_action=0)
        >>> print(f"{agent.update(agent.init(key, spec), step)[1].target:g}")
        4
    """

    def bootstrap(self, outlook: Outlook) -> Array:
        return outlook.best

    def continuation(self, outlook: Outlook) -> Array:
        return actions.pick(outlook.greedy.astype(jnp.float32), outlook.action)
