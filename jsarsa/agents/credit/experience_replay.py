"""Learning again from stored transitions (Lin 1992)."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jsarsa.agents.buffer import Buffer
from jsarsa.agents.credit.base import Credit, OneStep, Revalue
from jsarsa.agents.td import Step
from jsarsa.core.batching import both, count_valid, in_turns, select, some, when
from jsarsa.core.checks import check_count, check_number
from jsarsa.core.fields import checked, count
from jsarsa.core.random import as_key, key_words, split
from jsarsa.core.spec import Spec
from jsarsa.core.trust import INDICES
from jsarsa.values.base import HasWeights, Q, learn_returns


class ReplayMemory(NamedTuple):
    """`target` is an older state of q, or None; `age` is the steps since it was copied.

    `waited` counts the batches since the last update, where not every batch makes one.
    """

    buffer: Buffer
    key: Array
    waited: Array
    target: Any
    age: Array


class ExperienceReplay(Credit[ReplayMemory]):
    """Learns from random stored transitions, valued under today's weights and policy.

    a' is drawn afresh each time. With `Greedy` on a network this is DQN (Mnih et al. 2015). A
    table or tiles also learn from each step as it comes, which makes it Dyna's planning.

    Attributes:
        capacity: The observations that are kept, over all environments. A step adds one, or two
            where s is not the s' before it, as after a truncation.
        batch: The transitions in each update.
        updates: The updates for each transition, whatever `num_envs` is. 0.25 is one in four.
        target_period: If given, s' is valued by a copy of q that is renewed after so many steps.

    Examples:
        >>> agent = agent.replace(credit=jsarsa.ExperienceReplay(capacity=10, batch=1, updates=50))
        >>> walk = [jsarsa.Transition(0, 0, 0, 1), jsarsa.Transition(1, 0, 8, 0, terminated=True)]
        >>> agent = agent.replace(target=jsarsa.Greedy())
        >>> print(jsarsa.replay(agent, agent.init(key, spec), walk).values[-1, :, 0].round(1))
        [8. 8.]
    """

    capacity: int = count(100_000, high=2**30)
    batch: int = count(64, high=2**24)
    updates: float = checked(1.0, lambda name, x: check_number(name, x, 2**-24, 2**24), static=True)
    target_period: Any = checked(None, lambda name, x: check_count(name, x, high=2**30))

    def check(self, q: Q[Any]) -> None:
        if q.has_memory:
            raise ValueError(
                "ExperienceReplay stores observations, and not a q's own contexts; put History "
                "around the agent, or use LambdaReturn"
            )

    def init[State: HasWeights](
        self, key: Array, q: Q[State], q_state: State, spec: Spec, num_envs: int
    ) -> ReplayMemory:
        if self.capacity < 3 * num_envs:
            raise ValueError(
                f"ExperienceReplay: capacity={self.capacity} must be at least 3 for each of "
                f"num_envs={num_envs}"
            )
        buffer, zero = Buffer.empty(spec, self.capacity // num_envs, num_envs), jnp.int32(0)
        target = None if self.target_period is None else q_state
        return ReplayMemory(buffer, key_words(key), zero, target, zero)

    def kept(self, memory: ReplayMemory, new: ReplayMemory) -> ReplayMemory:
        return memory

    def update[State: HasWeights](
        self, q: Q[State], q_state: State, memory: ReplayMemory, step: Step
    ) -> tuple[State, ReplayMemory]:
        if q.sparse:
            q_state, _ = OneStep().update(q, q_state, None, step)
        transition: Any = step.transition
        return q_state, memory._replace(buffer=memory.buffer.extended(transition, step.updates))

    def revisit[State: HasWeights](
        self, q: Q[State], q_state: State, memory: ReplayMemory, step: Step, revalue: Revalue
    ) -> tuple[State, ReplayMemory]:
        num_envs, moved = len(step.action), some(step.valid)
        turns, period = (max(1, round((self.updates * num_envs) ** power)) for power in (1, -1))
        waited = (memory.waited + 1) % period
        due = both(moved, None if period == 1 else waited == 0)
        key, own = split(as_key(memory.key), 2)

        @INDICES.given(False)  # The buffer may have been filled elsewhere.
        def learn(q_state: State, keys: Array) -> State:
            batch = memory.buffer.sample(keys[0], self.batch)
            again = revalue(keys[1], q_state, batch, bootstrap_from=memory.target)
            valid = both(again.valid, due)
            return learn_returns(q, q_state, again.obs, again.action, again.target, valid)

        def learn_all(q_state: State) -> State:
            return in_turns(learn, q_state, split(own, 2 * turns).reshape(turns, 2))

        q_state = (
            learn_all(q_state)
            if due is None
            else when(due, learn_all, q_state, rewrites=not q.sparse)
        )
        later = jax.random.key_data(key), waited
        words, waited = select(moved, later, (memory.key, memory.waited))
        return q_state, self._aged(memory._replace(key=words, waited=waited), q_state, step)

    def _aged[State: HasWeights](
        self, memory: ReplayMemory, q_state: State, step: Step
    ) -> ReplayMemory:
        if memory.target is None:
            return memory
        age = memory.age + count_valid(step.action, step.valid)
        due = age >= self.target_period
        target = when(due, lambda old: select(due, q_state, old), memory.target, rewrites=True)
        return memory._replace(target=target, age=age % self.target_period)
