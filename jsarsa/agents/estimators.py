"""Reading a Sarsa agent's estimators, and bringing their values to the TD step."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jsarsa._xla.hints import stored
from jsarsa.agents.average_reward import differential
from jsarsa.agents.credit.base import Credit
from jsarsa.agents.double import crossed
from jsarsa.agents.inputs import Valued, latest, memory_of, plain
from jsarsa.agents.targets import Outlook, Sampled, Target, importance
from jsarsa.agents.td import Step, StepFunction, td_step
from jsarsa.core import actions
from jsarsa.core.batching import each
from jsarsa.core.module import PyTree, replaces
from jsarsa.core.random import split, word
from jsarsa.core.spec import Spec
from jsarsa.core.types import Transition
from jsarsa.policies import Policy
from jsarsa.values.base import Q


class Estimator(NamedTuple):
    """The state of a `Q`, and the memory of the credit rule that trains it."""

    q: Any
    memory: PyTree


class Reading(NamedTuple):
    """One observation, for each estimator: as its q takes it, and its `[actions]` values."""

    inputs: tuple[PyTree, ...]
    values: tuple[Array, ...]

    @property
    def mean(self) -> Array:
        return self.values[0] if len(self.values) == 1 else (self.values[0] + self.values[1]) / 2


class Estimators(NamedTuple):
    """An agent at one moment, with every schedule read. `rate` is r̄, or None with a discount."""

    q: Q[Any]
    credit: Credit[Any]
    policy: Policy
    behavior: Policy | None
    target: Target
    discount: Any
    rate: Array | None
    spec: Spec
    states: tuple[Estimator, ...]

    def read(self, obs: PyTree) -> Reading:
        q, states = self.q, self.states
        if q.has_memory:
            inputs = tuple(
                map(q.encode, (one.q for one in states), memory_of(plain(obs)), strict=True)
            )
        else:
            inputs = (q.encode(states[0].q, plain(obs)),) * len(states)
        if isinstance(obs, Valued):
            return Reading(inputs, obs.values)
        pairs = zip(states, inputs, strict=True)
        return Reading(inputs, tuple(self.credit.values(q, *one, x) for one, x in pairs))

    def steps(self, t: Transition, tie: Array | None) -> list[Step]:
        """Work out one transition for each estimator."""
        now, later = self.read(t.obs), self.read(t.next_obs)
        direct = self.q.sparse and not replaces(self.credit, Credit, "values")
        if self._samples and direct and not isinstance(t.next_obs, Valued):
            later = self._of_one_action(later, t.next_action)
        return [self.step(index, t, now, later, tie) for index in range(len(self.states))]

    @property
    def _samples(self) -> bool:
        """Whether the target is plain Sarsa's, which looks at no action but the one taken."""
        return type(self.target) is Sampled and self.behavior is None

    def _of_one_action(self, reading: Reading, action: Any) -> Reading:
        """Let one action's value stand for all, so that the others need not be read."""
        pairs = zip(self.states, reading.inputs, strict=True)
        found = (self.credit.value(self.q, *one, x, action) for one, x in pairs)
        return reading._replace(
            values=tuple(map(jnp.full_like, reading.values, found, strict=True))
        )

    def revalue(
        self, index: int, key: Array, q_state: Any, batch: Transition, *, bootstrap_from: Any = None
    ) -> Step:
        """Work out stored transitions again for one estimator, whose q is now in `q_state`."""
        today = self._with(index, q_state)._replace(behavior=None)  # The policy itself draws a'.

        def one(key: Array, t: Transition) -> Step:
            now, later = today.read(t.obs), today.read(t.next_obs)
            if self.target.uses_next_action:
                situation = later.mean, t.next_mask, latest(t.next_obs), self.spec
                t = t._replace(next_action=self.policy.sample(key, *situation))
            if bootstrap_from is not None:
                later = self._with(index, bootstrap_from).read(t.next_obs)
            return today.step(index, t, now, later, word(jax.random.fold_in(key, 1)))

        return each(one, split(key, len(batch.action)), batch)

    def _with(self, index: int, q_state: Any) -> Estimators:
        states = list(self.states)
        states[index] = states[index]._replace(q=q_state)
        return self._replace(states=tuple(states))

    def step(self, own: int, t: Transition, now: Reading, later: Reading, tie: Any) -> Step:
        """Work out one transition for the estimator numbered `own`."""
        discount = self.discount if self.rate is None else jnp.float32(1)
        step: StepFunction = partial(td_step, self.target, discount)
        if self.rate is not None:
            step = differential(step, self.rate)
        if len(self.states) == 2:
            step = crossed(step, now.values[1 - own], later.values[1 - own], tie)
        if isinstance(t.obs, Valued):
            value = actions.pick(now.values[own], t.action)
        else:
            value = self.credit.value(self.q, *self.states[own], now.inputs[own], t.action)
        here = self._outlook(now, own, t.obs, t.mask, t.action, t.probability)
        # A last state may have no legal action. It is worth 0, but a NaN would reach derivatives.
        next_mask = None if t.next_mask is None else t.next_mask | t.terminated
        next_action = t.next_action if self.target.uses_next_action else None
        there = self._outlook(later, own, t.next_obs, next_mask, next_action, None)
        found = step(t._replace(obs=now.inputs[own]), value, here, there)
        if self._samples:
            # q(s, a) − q(s, a), without reading the state's values.
            found = found._replace(rest=jnp.float32(0))
        given = t._replace(obs=plain(t.obs), next_obs=plain(t.next_obs))
        seen = latest(t.obs), t.action, t.reward, latest(t.next_obs)
        obs = self.q.sample(found.obs, Transition(*seen, None, t.terminated, t.truncated))
        return found._replace(obs=obs, bootstrap=stored(found.bootstrap), transition=given)

    def _outlook(
        self, reading: Reading, own: int, obs: PyTree, mask: Any, action: Any, taken_with: Any
    ) -> Outlook:
        values, where, ratio = reading.values[own], (mask, latest(obs), self.spec), None
        if self.behavior is not None and self.target.uses_next_action:
            both = (x.probabilities(reading.mean, *where) for x in (self.policy, self.behavior))
            ratio = importance(*(actions.pick(chances, action) for chances in both))
        probabilities = self.policy.probabilities(values, *where)
        greedy, best = actions.greedy(values, mask), actions.best(values, mask)
        return Outlook(values, probabilities, greedy, best, action, taken_with, ratio)
