"""The forward view: λ-returns over short rollouts, learned in minibatches."""

from functools import partial
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from jsarsa.agents.credit.base import Credit
from jsarsa.agents.rollouts import Rollout, in_minibatches
from jsarsa.agents.td import Step
from jsarsa.core.arithmetic import times
from jsarsa.core.batching import backwards, or_true, some, zeros
from jsarsa.core.fields import count, number
from jsarsa.core.module import Number, PyTree
from jsarsa.core.random import key_words
from jsarsa.core.spec import Spec
from jsarsa.values.base import Q, State, blank_input, learn_returns


class Entry(NamedTuple):
    """A step as its return needs it: G = target + decay * (what follows − bootstrap)."""

    obs: PyTree
    action: Array
    target: Array
    decay: Array
    bootstrap: Array
    rest: Array
    continuation: Array
    valid: Array
    updates: Array


class LambdaReturn(Credit[Rollout]):
    """Collects `rollout` steps of every environment, then fits q to their λ-returns.

    G = r + γ ((1 − λ) v' + λ (v' + c' (G' − q(s', a')))), cut at each episode's end and the
    rollout's. There is no replay and no target network; with `Greedy(corrected=False)` this is
    PQN (Gallici et al. 2024). The end of training cuts a last, shorter rollout.

    Attributes:
        lambda_: λ.
        rollout: The steps of each environment between updates.
        minibatches: The shuffled parts of a rollout, each of which makes one update.
        epochs: The passes over a rollout.

    Examples:
        >>> agent = agent.replace(credit=jsarsa.LambdaReturn(0.5, rollout=2, minibatches=1))
        >>> walk = [jsarsa.Transition(0, 0, 0, 1), jsarsa.Transition(1, 0, 8, 0, terminated=True)]
        >>> print(jsarsa.replay(agent, agent.init(key, spec), walk).values[-1, :, 0])
        [2. 4.]
    """

    lambda_: Number = number(0.9, 0, 1, schedule=True)
    rollout: int = count(32)
    minibatches: int = count(8)
    epochs: int = count(1)

    def init(self, key: Array, q: Q[State], q_state: State, spec: Spec, num_envs: int) -> Rollout:
        if self.rollout * num_envs % self.minibatches:
            raise ValueError(
                f"LambdaReturn: minibatches={self.minibatches} must divide "
                f"rollout × num_envs = {self.rollout} × {num_envs}"
            )
        real, no = jnp.float32(0), jnp.bool(False)
        obs = blank_input(q, q_state, spec)
        entry = Entry(obs, jnp.int32(0), real, real, real, real, real, no, no)
        return Rollout(zeros((self.rollout, num_envs), entry), jnp.int32(0), key_words(key))

    def update(
        self, q: Q[State], q_state: State, memory: Rollout, step: Step
    ) -> tuple[State, Rollout]:
        entry = Entry(
            obs=step.obs,
            action=step.action,
            target=step.target,
            decay=jnp.where(step.ended, 0, step.discount * self.lambda_),
            bootstrap=step.bootstrap,
            rest=step.rest,
            continuation=step.continuation,
            valid=or_true(step.valid, step.ended),
            updates=or_true(step.updates, step.ended),
        )
        memory = memory.extended(entry, some(step.valid), step.value)
        return memory.fit_if_full(partial(self._fit, q, memory.entries), q_state, sparse=q.sparse)

    def finish(self, q: Q[State], q_state: State, memory: Rollout) -> State:
        return memory.fit_so_far(partial(self._fit, q, memory.entries), q_state)

    def _fit(self, q: Q[State], entries: Entry, q_state: State, used: Array, key: Array) -> State:
        returns = _returns(entries._replace(valid=entries.valid & used))
        columns = entries.obs, entries.action, returns, entries.updates & used
        learn = partial(learn_returns, q)
        return in_minibatches(learn, q_state, columns, key, self.minibatches, self.epochs)


def _returns(entries: Entry) -> Array:
    def earlier(carry: tuple[Array, Array], entry: Entry) -> tuple[tuple[Array, Array], Array]:
        following, known = carry
        value = entry.target + jnp.where(known, times(entry.decay, following - entry.bootstrap), 0)
        through = entry.rest + times(entry.continuation, value)
        return (jnp.where(entry.valid, through, following), known | entry.valid), value

    start = (jnp.zeros_like(entries.target[0]), jnp.zeros_like(entries.valid[0]))
    return backwards(earlier, start, entries._replace(obs=None))
