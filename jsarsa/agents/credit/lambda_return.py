"""The forward view: λ-returns over short rollouts, learned in minibatches."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jsarsa._xla.hints import after
from jsarsa.agents.credit.base import Credit, Step, learn_returns
from jsarsa.core.arithmetic import times
from jsarsa.core.batching import each, or_true, select, some, when, zeros
from jsarsa.core.fields import count, number
from jsarsa.core.module import Number, PyTree
from jsarsa.core.random import as_key, key_words, shuffled
from jsarsa.core.spec import Spec
from jsarsa.values.base import Q


class Entry(NamedTuple):
    """A step as its return needs it: G = target + reach * (what follows − bootstrap)."""

    obs: PyTree
    action: Array
    target: Array
    reach: Array
    bootstrap: Array
    rest: Array
    continuation: Array
    valid: Array
    updates: Array


class Rollout(NamedTuple):
    """`entries` is `[rollout, num_envs]`, of which `filled` rows are in use."""

    entries: Entry
    filled: Array
    key: Array


class LambdaReturn(Credit):
    """Collects `rollout` steps of every environment, then fits q to their λ-returns.

    G = r + γ ((1 − λ) v' + λ (v' + c' (G' − q(s', a')))), cut at each episode's end and the
    rollout's. There is no replay and no target network; with `Greedy(corrected=False)` this is
    PQN (Gallici et al. 2024). The end of training cuts a last, shorter rollout.

    Attributes:
        lambda_: λ.
        rollout: The steps of each environment between updates.
        minibatches: The shuffled parts of a rollout, each of which makes one update.
        epochs: The passes over a rollout.
    """

    lambda_: Number = number(0.9, 0, 1, schedule=True)
    rollout: int = count(32)
    minibatches: int = count(8)
    epochs: int = count(1)

    def init(self, key: Array, q: Q, q_state: Any, spec: Spec, num_envs: int) -> Rollout:
        if self.rollout * num_envs % self.minibatches:
            raise ValueError(
                f"LambdaReturn: minibatches={self.minibatches} must divide "
                f"rollout × num_envs = {self.rollout} × {num_envs}"
            )
        real, no = jnp.float32(0), jnp.bool(False)
        obs = q.encode(q_state, spec.example())
        entry = Entry(obs, jnp.int32(0), real, real, real, real, real, no, no)
        return Rollout(zeros((self.rollout, num_envs), entry), jnp.int32(0), key_words(key))

    def update(self, q: Q, q_state: Any, memory: Rollout, step: Step) -> tuple[Any, Rollout]:
        entry = Entry(
            obs=step.obs,
            action=step.action,
            target=step.target,
            reach=jnp.where(step.ended, 0, step.discount * self.lambda_),
            bootstrap=step.bootstrap,
            rest=step.rest,
            continuation=step.continuation,
            valid=or_true(step.valid, step.ended),
            updates=or_true(step.updates, step.ended),
        )
        row, used = memory.filled, some(step.valid)
        entry = select(used, entry, jax.tree.map(lambda rows: rows[row], memory.entries))
        entries = jax.tree.map(lambda rows, new: rows.at[row].set(new), memory.entries, entry)

        # The last read of the weights comes first, or XLA would copy them to keep both versions.
        filled = after(step.value, select(used, row + 1, row))
        full = filled == self.rollout

        def fit(carry: tuple[Any, Array]) -> tuple[Any, Array]:
            shuffle, key = jax.random.split(as_key(carry[1]))
            q_state = self._fit(
                q, carry[0], entries._replace(updates=entries.updates & full), shuffle
            )
            return q_state, jnp.where(full, jax.random.key_data(key), carry[1])

        q_state, key = when(full, fit, (q_state, memory.key))
        return q_state, Rollout(entries, jnp.where(full, 0, filled), key)

    def finish(self, q: Q, q_state: Any, memory: Rollout) -> Any:
        used = (jnp.arange(self.rollout, dtype=jnp.int32) < memory.filled)[:, None]
        entries = memory.entries
        entries = entries._replace(valid=entries.valid & used, updates=entries.updates & used)
        return self._fit(q, q_state, entries, jax.random.split(as_key(memory.key))[0])

    def _fit(self, q: Q, q_state: Any, entries: Entry, key: Array) -> Any:
        columns = (entries.obs, entries.action, _returns(entries), entries.updates)
        samples = jax.tree.map(lambda leaf: leaf.reshape(-1, *leaf.shape[2:]), columns)
        size = entries.action.size // self.minibatches
        orders = each(
            lambda one: shuffled(one, self.minibatches, size), jax.random.split(key, self.epochs)
        )

        def learn(q_state: Any, chosen: Array) -> tuple[Any, None]:
            obs, action, returns, updates = jax.tree.map(lambda leaf: leaf[chosen], samples)
            return learn_returns(q, q_state, obs, action, returns, updates), None

        return jax.lax.scan(learn, q_state, orders.reshape(-1, size))[0]


def _returns(entries: Entry) -> Array:
    def earlier(carry: tuple[Array, Array], entry: Entry) -> tuple[tuple[Array, Array], Array]:
        following, known = carry
        value = entry.target + jnp.where(known, times(entry.reach, following - entry.bootstrap), 0)
        through = entry.rest + times(entry.continuation, value)
        return (jnp.where(entry.valid, through, following), known | entry.valid), value

    start = (jnp.zeros_like(entries.target[0]), jnp.zeros_like(entries.valid[0]))
    return jax.lax.scan(earlier, start, entries._replace(obs=None), reverse=True)[1]
