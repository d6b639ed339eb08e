"""Targets: what a state is taken to be worth when an update bootstraps from it."""

from abc import abstractmethod
from dataclasses import KW_ONLY
from math import inf
from typing import Any, ClassVar, NamedTuple

import jax.numpy as jnp
from jax import Array

from jsarsa.core import actions
from jsarsa.core.arithmetic import times
from jsarsa.core.checks import check_number
from jsarsa.core.fields import checked, flag, number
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
        ratio: ρ = π / b of `action`, if the agent has a `behavior` b and the target
            `uses_next_action`.
    """

    values: Array
    probabilities: Array
    greedy: Array
    best: Array
    action: Any
    taken_with: Any = None
    ratio: Any = None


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

    Off-policy, v = ρ q(s', a') + (1 − ρ) Σ π(a) q(s', a) and c = ρ (Sutton and Barto, 7.4).

    Examples:
        >>> q = jsarsa.Table(initial=[[0, 0], [2, 4]])
        >>> agent = agent.replace(q=q, target=jsarsa.Sampled())
        >>> step = jsarsa.Transition(0, 0, reward=0, next_obs=1, next_action=0)
        >>> print(f"{agent.update(agent.init(key, spec), step)[1].target:g}")
        2
    """

    uses_next_action: ClassVar[bool] = True

    def bootstrap(self, outlook: Outlook) -> Array:
        value, ratio = actions.pick(outlook.values, outlook.action), outlook.ratio
        if ratio is None:
            return value
        return times(ratio, value) + times(1 - ratio, Expected().bootstrap(outlook))

    def continuation(self, outlook: Outlook) -> Array:
        return jnp.float32(1) if outlook.ratio is None else outlook.ratio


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


def _check_clip(label: str, value: Any) -> Any:
    return inf if isinstance(value, float) and value == inf else check_number(label, value, 0)


class Retrace(Expected):
    """v = Σ π(a) q(s', a) and c = min(`clip`, π / b), where b chose a' (Munos et al. 2016).

    With `clip=math.inf` it is importance sampling, decision by decision.

    Examples:
        >>> agent = agent.replace(policy=jsarsa.Fixed([0.25, 0.75]), credit=jsarsa.NStep(2))
        >>> agent = agent.replace(target=jsarsa.Retrace())
        >>> first = jsarsa.Transition(0, 0, 0, 1, probability=0.5)
        >>> last = jsarsa.Transition(1, 0, 8, 0, terminated=True, probability=0.5)
        >>> print(jsarsa.replay(agent, agent.init(key, spec), [first, last]).values[-1, :, 0])
        [2. 4.]
    """

    uses_probability: ClassVar[bool] = True

    clip: Number = checked(1.0, _check_clip)

    def continuation(self, outlook: Outlook) -> Array:
        chance = actions.pick(outlook.probabilities, outlook.action)
        return jnp.minimum(self.clip, importance(chance, outlook.taken_with))


def importance(target: Array, behavior: Array) -> Array:
    """Return ρ = π / b. It is 1 for an action that b has ruled out since it was drawn."""
    return jnp.where(behavior > 0, target, 1) / jnp.where(behavior > 0, behavior, 1)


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
