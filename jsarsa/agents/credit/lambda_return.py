"""The forward view: λ-returns over short rollouts, learned in minibatches."""

import math
from functools import partial
from typing import Any, ClassVar, NamedTuple

import jax.numpy as jnp
from jax import Array

from jsarsa.agents.credit.base import Credit
from jsarsa.agents.rollouts import Rollout, by_environments, in_minibatches
from jsarsa.agents.td import Step
from jsarsa.core.arithmetic import times
from jsarsa.core.batching import backwards, flattened, or_true, some, zeros
from jsarsa.core.fields import count, number
from jsarsa.core.module import Number, PyTree
from jsarsa.core.pooling import devices
from jsarsa.core.random import key_words
from jsarsa.core.spec import Spec
from jsarsa.values.base import HasWeights, Q, Sequences, blank_input, learn_returns

MINIBATCH = 32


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
        rollout: The steps of each environment between fits; 8, or 32 for a sparse or recurrent q.
        minibatches: The shuffled parts of a rollout, each of which makes one update. By default
            each has at most 32 transitions, so that more environments never mean fewer updates;
            a sparse q, whose weights learn apart, has up to 8. For a recurrent q they divide the
            environments, and never time.
        epochs: The passes over a rollout; 1, or 2 for a dense q with `minibatches` left out.

    Examples:
        >>> agent = agent.replace(credit=jsarsa.LambdaReturn(0.5, rollout=2, minibatches=1))
        >>> walk = [jsarsa.Transition(0, 0, 0, 1), jsarsa.Transition(1, 0, 8, 0, terminated=True)]
        >>> print(jsarsa.replay(agent, agent.init(key, spec), walk).values[-1, :, 0])
        [2. 4.]
    """

    lambda_: Number = number(0.9, 0, 1, schedule=True)
    rollout: Any = count(None)
    minibatches: Any = count(None)
    epochs: Any = count(None)

    through_time: ClassVar[bool] = True

    def sizes(self, q: Q[Any], num_envs: int) -> tuple[int, int, int]:
        """Return `rollout`, `minibatches` and `epochs`, with any that were left out."""
        rollout = self.rollout or (32 if q.sparse or q.recurrent else 8)
        if q.sparse or self.minibatches:
            return rollout, self.minibatches or math.gcd(8, rollout * num_envs), self.epochs or 1
        units, unit = (num_envs, rollout) if q.recurrent else (rollout * num_envs, 1)
        size = max(n for n in range(1, max(1, MINIBATCH // unit) + 1) if units % n == 0)
        return rollout, units // size, self.epochs or 2

    def init[State: HasWeights](
        self, key: Array, q: Q[State], q_state: State, spec: Spec, num_envs: int
    ) -> Rollout:
        rollout, minibatches, _ = self.sizes(q, num_envs)
        if q.recurrent and num_envs % minibatches:
            raise ValueError(
                f"LambdaReturn: a recurrent q keeps each environment's steps together, so "
                f"minibatches={minibatches} must divide num_envs={num_envs}"
            )
        if rollout * num_envs % minibatches:
            raise ValueError(
                f"LambdaReturn: minibatches={minibatches} must divide "
                f"rollout × num_envs = {rollout} × {num_envs}"
            )
        real, no = jnp.float32(0), jnp.bool(False)
        obs = blank_input(q, q_state, spec)
        entry = Entry(obs, jnp.int32(0), real, real, real, real, real, no, no)
        return Rollout(zeros((rollout, num_envs), entry), jnp.int32(0), key_words(key))

    def update[State: HasWeights](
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

    def finish[State: HasWeights](self, q: Q[State], q_state: State, memory: Rollout) -> State:
        return memory.fit_so_far(partial(self._fit, q, memory.entries), q_state)

    def _fit[State: HasWeights](
        self, q: Q[State], entries: Entry, q_state: State, used: Array, key: Array
    ) -> State:
        valid = entries.valid & used
        returns = _returns(entries._replace(valid=valid))
        columns = entries.obs, entries.action, returns, entries.updates & used
        passes = self.sizes(q, valid.shape[1] * devices())[1:]
        if not q.recurrent:
            return in_minibatches(partial(learn_returns, q), q_state, columns, key, *passes)

        def learn(q_state: State, valid: Array, obs: PyTree, *rest: Array) -> State:
            return learn_returns(q, q_state, Sequences(obs, valid), *flattened(rest))

        return by_environments(learn, q_state, (valid, *columns), key, *passes)


def _returns(entries: Entry) -> Array:
    def earlier(carry: tuple[Array, Array], entry: Entry) -> tuple[tuple[Array, Array], Array]:
        following, known = carry
        value = entry.target + jnp.where(known, times(entry.decay, following - entry.bootstrap), 0)
        through = entry.rest + times(entry.continuation, value)
        return (jnp.where(entry.valid, through, following), known | entry.valid), value

    start = (jnp.zeros_like(entries.target[0]), jnp.zeros_like(entries.valid[0]))
    return backwards(earlier, start, entries._replace(obs=None))
