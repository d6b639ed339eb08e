"""The Sarsa agent: a q, a policy, a target and a credit rule."""

import copy
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jsarsa.agents.average_reward import updated_rate
from jsarsa.agents.base import Agent
from jsarsa.agents.credit.base import Credit, OneStep
from jsarsa.agents.double import toss
from jsarsa.agents.estimators import Estimator, Estimators
from jsarsa.agents.inputs import Context, as_mask, as_obs, batched, latest, memory_of
from jsarsa.agents.populations import in_each_environment
from jsarsa.agents.rollouts import Rollout
from jsarsa.agents.states import Size, check_one_run, for_each_run
from jsarsa.agents.targets import Sampled, Target
from jsarsa.core.arithmetic import Sum
from jsarsa.core.arrays import dotted
from jsarsa.core.batching import select, some
from jsarsa.core.checks import check_count, check_type
from jsarsa.core.fields import flag, number, part
from jsarsa.core.module import Number, PyTree, replaces
from jsarsa.core.random import as_key, key_words
from jsarsa.core.schedules import Clock, at_time, clock_for, ticked
from jsarsa.core.spec import Spec
from jsarsa.core.types import AverageReward, Transition, UpdateInfo
from jsarsa.policies import EpsilonGreedy, Policy
from jsarsa.values.base import Q
from jsarsa.values.linear import needs_remainders
from jsarsa.values.linear_state import with_remainders


class SarsaState(NamedTuple):
    """The state of a `Sarsa` agent. Read it with `agent.values` and `agent.weights`.

    Attributes:
        estimators: The states of q and of the credit rule; a second pair with `double=True`.
        average_reward: r̄, or None with a discount.
        average_excess: Its rounding error.
        clock: The steps and episodes that schedules read, or None if there is no schedule.
        key: Random words for the coin of `double=True`.
        spec: The environment's.
        num_envs: The transitions that each update takes.
    """

    estimators: tuple[Estimator, ...]
    average_reward: Array | None
    average_excess: Array | None
    clock: Clock | None
    key: Array
    spec: Spec
    num_envs: int

    @property
    def runs(self) -> tuple[int, ...]:
        """The leading axes, if it holds several runs."""
        return self.key.shape[:-1]


class Sarsa(Agent[SarsaState]):
    """Learns the action values of a policy, which it follows unless it has a `behavior`.

    Attributes:
        q: `Table`, `Linear` or `Network`.
        policy: `EpsilonGreedy`, `Softmax` or `Fixed`. Left out in an actor's critic, and to
            `fit` the values of whoever made a log.
        discount: γ, or `AverageReward()` for a continuing task.
        target: `Sampled`, `Expected`, `Sigma`, `Retrace` or `Greedy`.
        credit: `OneStep`, `NStep`, `Traces`, `TrueOnline`, `Swift`, `LambdaReturn` or
            `ExperienceReplay`.
        double: Keep two estimators and act on their mean. A coin picks the one that learns
            from each pair; it chooses the next actions, and the other values them.
        behavior: Another policy to act by while learning. `act`, `probabilities` and `epsilon`
            are then its; evaluations and exported policies follow `policy`.

    Examples:
        >>> agent = jsarsa.Sarsa(jsarsa.Table(0.5), jsarsa.EpsilonGreedy(0.1), discount=0.9)
        >>> state = agent.init(key, spec)
        >>> step = jsarsa.Transition(obs=0, action=1, reward=4, next_obs=1, next_action=0)
        >>> state, info = agent.update(state, step)
        >>> print(info.td_error, agent.values(state, 0))
        4.0 [0. 2.]
    """

    q: Q[Any] = part(Q)
    policy: Any = part(Policy, None)
    discount: Number = number(0.99, 0, 1, also=(AverageReward,))
    target: Target = part(Target, Sampled())
    credit: Credit[Any] = part(Credit, OneStep())
    double: bool = flag(False)
    behavior: Any = part(Policy, None, told_if_true=True)

    _settings_of_parts = ("q.step_size", "policy.epsilon", "credit.lambda_")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.q.recurrent and not self.credit.through_time:
            raise ValueError(
                f"{type(self.credit).__name__} cannot train a recurrent q, whose gradient must "
                "pass through the steps in their order; use credit=LambdaReturn()"
            )
        self.credit.check(self.q)

    @property
    def uses_next_action(self) -> bool:
        return self.target.uses_next_action

    @property
    def uses_probability(self) -> bool:
        return self.target.uses_probability

    @property
    def has_memory(self) -> bool:
        return self.q.has_memory or replaces(self, Sarsa, "begin", "observe")

    @property
    def sparse(self) -> bool:
        return self.q.sparse and not self.credit.dense

    def init(self, key: Array, spec: Spec, num_envs: int = 1) -> SarsaState:
        check_type("init(key, spec): spec", spec, Spec)
        num_envs = check_count("num_envs", num_envs)
        clock = clock_for(self)
        now = at_time(self, clock)
        own_key, *keys = jax.random.split(key, 5)

        def estimator(q_key: Array, credit_key: Array) -> Estimator:
            q_state = new_q_state(self.q, clock, q_key, spec, num_envs)
            q_state = now.credit.prepare(now.q, q_state, spec, num_envs)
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

    @batched
    def update(self, state: SarsaState, transition: Transition) -> tuple[SarsaState, UpdateInfo]:
        now, valid, ties = estimators_of(self, state), transition.valid, None
        _required(now.policy)
        if self.double:
            key, heads, ties = toss(state.key, state.num_envs)
            state = state._replace(key=select(some(valid), key, state.key))
        steps = in_each_environment(Estimators.steps, now, transition, ties)
        errors = [(step.error, step.value, step.target) for step in steps]
        if self.double:
            steps = [steps[0]._replace(learns=heads), steps[1]._replace(learns=~heads)]
            errors = [select(heads, *errors)]

        estimators: list[Estimator] = []
        extras: dict[str, Array] = {}
        for index, (estimator, step) in enumerate(zip(state.estimators, steps, strict=True)):
            q_state, memory = now.credit.update(now.q, *estimator, step)
            revalue = partial(now.revalue, index)
            q_state, memory = now.credit.revisit(now.q, q_state, memory, step, revalue)
            reported, cleared = now.q.report(q_state)
            # Between the fits of a rollout, the last one's numbers are reported again.
            estimators.append(
                Estimator(q_state if isinstance(memory, Rollout) else cleared, memory)
            )
            extras |= {dotted("second" * index, name): x for name, x in reported.items()}

        info = UpdateInfo(
            *errors[0], transition.next_action if self.uses_next_action else None, extras
        )
        if state.average_reward is not None:
            rate = Sum(state.average_reward, state.average_excess)  # type: ignore[arg-type]
            rate = updated_rate(rate, now.discount.step_size, info.td_error, valid)
            state = state._replace(average_reward=rate.total, average_excess=rate.excess)
        clock = ticked(state.clock, transition)
        return state._replace(estimators=tuple(estimators), clock=clock), info

    def begin(self, state: SarsaState, obs: PyTree) -> PyTree:
        if not self.q.has_memory:
            return obs
        q, obs = at_time(self.q, state.clock), state.spec.cast(obs)
        return Context(obs, tuple(q.begin(one.q, obs) for one in state.estimators))

    def observe(
        self, state: SarsaState, context: PyTree, action: Array, reward: Array, obs: PyTree
    ) -> PyTree:
        if not self.q.has_memory:
            return obs
        q, obs = at_time(self.q, state.clock), state.spec.cast(obs)
        pairs = zip(state.estimators, memory_of(context), strict=True)
        return Context(obs, tuple(q.observe(one.q, old, action, reward, obs) for one, old in pairs))

    @for_each_run
    def restart(self, state: SarsaState) -> SarsaState:
        now, key = at_time(self, state.clock), as_key(state.key, drawn=False)

        def restarted(old: Estimator) -> Estimator:
            q_state = now.credit.finish(now.q, *old)
            new = now.credit.init(key, now.q, q_state, state.spec, state.num_envs)
            return Estimator(q_state, now.credit.kept(old.memory, new))

        return state._replace(estimators=tuple(map(restarted, state.estimators)))

    @for_each_run
    def weights(self, state: SarsaState) -> PyTree:
        """Return q's weights: `[features, actions]` if it is linear; a pair with `double=True`."""
        now = at_time(self, state.clock)
        found = tuple(now.q.weights(now.credit.settle(now.q, *one)) for one in state.estimators)
        return found if self.double else found[0]

    @for_each_run
    def values(self, state: SarsaState, obs: PyTree) -> Array:
        return estimators_of(self, state).read(as_obs(obs, state.spec)).mean

    @for_each_run
    def probabilities(self, state: SarsaState, obs: PyTree, mask: Any = None) -> Array:
        return self._policy(state).probabilities(*self._situation(state, obs, mask))

    def act(self, key: Array, state: SarsaState, obs: PyTree, mask: Any = None) -> Array:
        check_one_run(state, "act(key, state, obs)")
        if replaces(self, Sarsa, "probabilities"):
            return super().act(key, state, obs, mask)
        return self._policy(state).sample(key, *self._situation(state, obs, mask))

    @for_each_run
    def epsilon(self, state: SarsaState) -> Array:
        policy = self._policy(state)
        return policy.mean_epsilon if isinstance(policy, EpsilonGreedy) else super().epsilon(state)

    def _policy(self, state: SarsaState) -> Policy:
        return at_time(self.behavior or _required(self.policy), state.clock)

    def _situation(self, state: SarsaState, obs: PyTree, mask: Any) -> tuple[Any, Any, Any, Spec]:
        spec = state.spec
        return self.values(state, obs), as_mask(mask, spec), latest(as_obs(obs, spec)), spec


def estimators_of(agent: Sarsa, state: SarsaState) -> Estimators:
    parts = agent.q, agent.credit, agent.policy, agent.behavior, agent.target, agent.discount
    now = at_time(parts, state.clock)
    return Estimators(*now, state.average_reward, state.spec, state.estimators)


def with_each_sarsa(agent: Any, change: Callable[[Sarsa], dict[str, Any]]) -> Any:
    """Return `agent` with the fields that `change` gives for each `Sarsa` in it, unchecked."""

    def changed(node: Any) -> Any:
        if not isinstance(node, Sarsa):
            return node
        copied = copy.copy(node)
        vars(copied).update(change(node))
        return copied

    return jax.tree.map(changed, agent, is_leaf=lambda node: isinstance(node, Sarsa))


def _required(policy: Policy | None) -> Policy:
    if policy is None:
        raise ValueError("Sarsa: give a policy, such as policy=jsarsa.EpsilonGreedy(0.1)")
    return policy


def new_q_state(q: Q[Any], clock: Clock | None, key: Array, spec: Spec, num_envs: int) -> Any:
    state = at_time(q, clock).init(key, spec, num_envs)
    return with_remainders(state) if needs_remainders(q) else state
