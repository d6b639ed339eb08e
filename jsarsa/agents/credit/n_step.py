"""n-step returns."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jsarsa.agents.credit.base import Credit, Step, learn_returns
from jsarsa.core.arithmetic import times
from jsarsa.core.batching import both, in_any_run, or_true, select, zeros
from jsarsa.core.fields import count
from jsarsa.core.module import PyTree
from jsarsa.core.spec import Spec
from jsarsa.values.base import Q


class Tail(NamedTuple):
    """The last n pairs of each environment, `[num_envs, n]`, oldest first.

    The return of a pair so far is `earned + weight * (the newest bootstrap)`.
    """

    obs: PyTree
    action: Array
    earned: Array
    weight: Array
    waiting: Array


class NStep(Credit):
    """Updates each pair `n` steps later, towards its n-step return (Sutton and Barto, chapter 7).

    At an episode's end the waiting pairs are updated oldest first, each from the weights that
    the one before it left.
    """

    n: int = count(4, high=10_000)

    def init(self, key: Array, q: Q, q_state: Any, spec: Spec, num_envs: int) -> Tail:
        obs = q.encode(q_state, spec.example())
        entry = Tail(obs, jnp.int32(0), jnp.float32(0), jnp.float32(0), jnp.bool(False))
        return zeros((num_envs, self.n), entry)

    def update(self, q: Q, q_state: Any, memory: Tail, step: Step) -> tuple[Any, Tail]:
        tail = _extend(memory, step)
        returns = tail.earned + times(tail.weight, step.bootstrap[:, None])

        def learn(q_state: Any, slot: Any, where: Array | None) -> Any:
            entry, target = jax.tree.map(lambda leaf: leaf[:, slot], (tail, returns))
            due = both(entry.waiting, where)
            return learn_returns(q, q_state, entry.obs, entry.action, target, due)

        q_state = learn(q_state, 0, step.valid)
        ended = both(step.ended, step.valid)
        slots = jnp.where(in_any_run(ended), self.n, 1)
        q_state = jax.lax.fori_loop(1, slots, lambda slot, s: learn(s, slot, ended), q_state)
        tail = tail._replace(waiting=tail.waiting & ~ended[:, None])
        return q_state, select(step.valid, tail, memory)


def _extend(tail: Tail, step: Step) -> Tail:
    """Let every waiting pair take in `step`, which then replaces the oldest."""
    gain = step.rest + times(step.continuation, step.reward)
    earned = tail.earned + times(tail.weight, gain[:, None])
    weight = tail.weight * (step.continuation * step.discount)[:, None]
    newest = Tail(
        step.obs, step.action, step.reward, step.discount, or_true(step.learns, step.ended)
    )
    return jax.tree.map(
        lambda old, new: jnp.concatenate([old[:, 1:], new[:, None]], axis=1),
        tail._replace(earned=earned, weight=weight),
        newest,
    )
