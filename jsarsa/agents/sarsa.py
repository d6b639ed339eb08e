"""The Sarsa agent: a q, a policy, a target and a credit rule."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jsarsa._xla.hints import stored
from jsarsa.agents.base import Agent, Draw, Size, as_mask, check_one_run, for_each_run
from jsarsa.agents.credit.base import Credit, OneStep, Step
from jsarsa.agents.targets import Outlook, Sampled, Target
from jsarsa.core import actions
from jsarsa.core.arithmetic import Sum, times
from jsarsa.core.batching import each, mean_of_valid, or_true, select, some
from jsarsa.core.checks import check_count, check_type
from jsarsa.core.fields import flag, number, part
from jsarsa.core.module import Number, PyTree
from jsarsa.core.random import as_key, key_words
from jsarsa.core.schedules import Clock, at_time, clock_for
from jsarsa.core.spec import Spec
from jsarsa.core.types import AverageReward, Transition, UpdateInfo
from jsarsa.policies import EpsilonGreedy, Policy
from jsarsa.values.base import Q
from jsarsa.values.linear import needs_remainders, with_remainders


class Estimator(NamedTuple):
    """The state of a `Q`, and the memory of the credit rule that trains it."""

    q: Any
    memory: PyTree


class SarsaState(NamedTuple):
    """`estimators` holds one estimator, or two with `double=True`. Unused fields are None."""

    estimators: tuple[Estimator, ...]
    average_reward: Array | None
    average_excess: Array | None
    clock: Clock | None
    key: Array
    spec: Spec
    num_envs: int

    @property
    def runs(self) -> tuple[int, ...]:
        return self.key.shape[:-1]


class Sarsa(Agent):
    """Learns the action values of the policy that it follows.

    Attributes:
        q: `Table`, `Linear` or `Network`.
        policy: `EpsilonGreedy`, `Softmax` or `Fixed`. Left out only in an actor's critic.
        discount: γ, or `AverageReward()` for a continuing task.
        target: `Sampled`, `Expected`, `Sigma` or `Greedy`.
        credit: `OneStep`, `NStep`, `Traces`, `TrueOnline` or `LambdaReturn`.
        double: Keep two estimators and act on their mean. A coin picks the one that learns
            from each pair; it chooses the next actions, and the other values them.
    """

    q: Q = part(Q)
    policy: Any = part(Policy, None)
    discount: Number = number(0.99, 0, 1, also=(AverageReward,))
    target: Target = part(Target, Sampled())
    credit: Credit = part(Credit, OneStep())
    double: bool = flag(False)

    _settings_of_parts = ("q.step_size", "policy.epsilon", "credit.lambda_")

    def __post_init__(self) -> None:
        super().__post_init__()
        self.credit.check(self.q)

    @property
    def uses_next_action(self) -> bool:
        return self.target.uses_next_action

    @property
    def sparse(self) -> bool:
        return self.q.sparse

    def init(self, key: Array, spec: Spec, num_envs: int = 1) -> SarsaState:
        check_type("init(key, spec): spec", spec, Spec)
        num_envs = check_count("num_envs", num_envs)
        clock = clock_for(self)
        now = at_time(self, clock)
        own_key, *keys = jax.random.split(key, 5)

        def estimator(q_key: Array, credit_key: Array) -> Estimator:
            q_state = new_q_state(self.q, clock, q_key, spec, num_envs)
            return Estimator(q_state, now.credit.init(credit_key, now.q, q_state, spec, num_envs))

        rate = jnp.float32(0) if isinstance(self.discount, AverageReward) else None
        return SarsaState(
            estimators=tuple(estimator(keys[i], keys[2 + i]) for i in range(1 + self.double)),
            average_reward=rate,
            average_excess=rate,
            clock=clock,
            key=key_words(own_key),
            spec=spec,
            num_envs=Size(num_envs),
        )

    @for_each_run
    def restart(self, state: SarsaState) -> SarsaState:
        now, key = at_time(self, state.clock), as_key(state.key, drawn=False)
        finished = (now.credit.finish(now.q, *estimator) for estimator in state.estimators)
        estimators = tuple(
            Estimator(q, now.credit.init(key, now.q, q, state.spec, state.num_envs))
            for q in finished
        )
        return state._replace(estimators=estimators)

    @for_each_run
    def weights(self, state: SarsaState) -> PyTree:
        """Return q's weights: `[features, actions]` if it is linear; a pair with `double=True`."""
        now = at_time(self, state.clock)
        found = tuple(now.q.weights(now.credit.settle(now.q, *one)) for one in state.estimators)
        return found if self.double else found[0]

    @for_each_run
    def values(self, state: SarsaState, obs: PyTree) -> Array:
        return _mean(at_time(self, state.clock)._estimates(state, state.spec.cast(obs))[1])

    def _estimates(self, state: SarsaState, obs: PyTree) -> tuple[PyTree, list[Array]]:
        """Return the encoded observation, and each estimator's values of it."""
        x = self.q.encode(state.estimators[0].q, obs)
        return x, [self.credit.values(self.q, *estimator, x) for estimator in state.estimators]

    @for_each_run
    def probabilities(self, state: SarsaState, obs: PyTree, mask: Any = None) -> Array:
        return self._policy(state).probabilities(*self._situation(state, obs, mask))

    def act(self, key: Array, state: SarsaState, obs: PyTree, mask: Any = None) -> Array:
        check_one_run(state, "act(key, state, obs)")
        return self._policy(state).sample(key, *self._situation(state, obs, mask))

    @for_each_run
    def epsilon(self, state: SarsaState) -> Array:
        policy = self._policy(state)
        return policy.epsilon if isinstance(policy, EpsilonGreedy) else super().epsilon(state)

    def _policy(self, state: SarsaState) -> Policy:
        if self.policy is None:
            raise ValueError("Sarsa: give a policy, such as policy=jsarsa.EpsilonGreedy(0.1)")
        return at_time(self.policy, state.clock)

    def _situation(self, state: SarsaState, obs: PyTree, mask: Any) -> tuple[Any, Any, Any, Spec]:
        spec = state.spec
        return self.values(state, obs), as_mask(mask, spec), spec.cast(obs), spec

    def _update(self, state: SarsaState, batch: Transition) -> tuple[SarsaState, UpdateInfo]:
        now = at_time(self, state.clock)
        coins = ties = None
        if self.double:
            words = jax.random.bits(as_key(state.key), (2, state.num_envs + 1), jnp.uint32)
            coins, ties = words[:, 1:]
            state = state._replace(key=select(some(batch.valid), words[:, 0], state.key))
        steps, next_action = each(lambda *one: now._steps(state, *one), batch, ties)
        infos = [UpdateInfo(step.error, step.value, step.target, next_action) for step in steps]
        if coins is not None:
            heads = coins & 1 == 1
            steps = [steps[0]._replace(learns=heads), steps[1]._replace(learns=~heads)]
            infos = [select(heads, *infos)]
        estimators = tuple(
            Estimator(*now.credit.update(now.q, *estimator, step))
            for estimator, step in zip(state.estimators, steps, strict=True)
        )
        if state.average_reward is not None:
            change = times(now.discount.step_size, mean_of_valid(infos[0].td_error, batch.valid))
            rate = Sum(state.average_reward, state.average_excess)  # type: ignore[arg-type]
            rate = select(some(batch.valid), rate.add(change), rate)
            state = state._replace(average_reward=rate.total, average_excess=rate.excess)
        return state._replace(estimators=estimators, clock=tick(state.clock, batch)), infos[0]

    def _steps(self, state: SarsaState, t: Transition, tie: Any) -> tuple[list[Step], Array | None]:
        """Work out one transition for each estimator, and return a' too.

        With two estimators it matters which of the best actions is valued, and the random word
        `tie` decides.
        """
        policy = self._policy(state)
        x, now = self._estimates(state, t.obs)
        _, later = self._estimates(state, t.next_obs)
        next_action = t.next_action if self.uses_next_action else None
        if isinstance(next_action, Draw):
            key = as_key(jnp.stack(next_action.words))
            next_action = policy.sample(key, _mean(later), t.next_mask, t.next_obs, state.spec)

        def outlook(estimates: list[Array], obs: PyTree, mask: Any, action: Any) -> Outlook:
            own, other = estimates[0], estimates[-1]
            greedy, best = actions.greedy(own, mask), actions.best(own, mask)
            if self.double:
                best = actions.pick(other, actions.draw_marked(greedy, tie))
            probabilities = policy.probabilities(own, mask, obs, state.spec)
            return Outlook(other, probabilities, greedy, best, action)

        steps = []
        for estimator, own_first in zip(state.estimators, (1, -1), strict=False):
            here = outlook(now[::own_first], t.obs, t.mask, t.action)
            there = outlook(later[::own_first], t.next_obs, t.next_mask, next_action)
            value = self.credit.value(self.q, *estimator, x, t.action)
            steps.append(self._step(state, t._replace(obs=x), value, here, there))
        return steps, next_action

    def _step(
        self, state: SarsaState, t: Transition, value: Array, here: Outlook, there: Outlook
    ) -> Step:
        worth = self.target.bootstrap(here)
        if self.target.corrected:
            continuation = self.target.continuation(here)
            baseline = actions.pick(here.values, t.action)
        else:
            continuation, baseline = jnp.float32(1), worth
        continuing = state.average_reward is not None
        return Step(
            obs=t.obs,
            action=t.action,
            reward=t.reward - state.average_reward if continuing else t.reward,
            discount=jnp.where(t.terminated, 0, jnp.float32(1) if continuing else self.discount),
            value=value,
            bootstrap=stored(jnp.where(t.terminated, 0, self.target.bootstrap(there))),
            continuation=continuation,
            rest=worth - times(continuation, baseline),
            baseline=baseline if self.double or not self.target.corrected else None,
            ended=t.terminated | t.truncated,
            valid=t.valid,
            learns=None,
        )


def new_q_state(q: Q, clock: Clock | None, key: Array, spec: Spec, num_envs: int) -> Any:
    state = at_time(q, clock).init(key, spec, num_envs)
    return with_remainders(state) if needs_remainders(q) else state


def _mean(estimates: list[Array]) -> Array:
    return estimates[0] if len(estimates) == 1 else (estimates[0] + estimates[1]) / 2


def tick(clock: Clock | None, batch: Transition) -> Clock | None:
    if clock is None:
        return None
    valid = or_true(batch.valid, batch.action)
    ticked = clock.tick(valid, batch.terminated | batch.truncated)
    return select(some(batch.valid), ticked, clock)
