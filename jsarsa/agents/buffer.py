"""A bounded store of transitions, in which s' and the next step's s are one observation."""

from functools import reduce
from itertools import accumulate
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jsarsa._xla.indexing import put_slots, take_slots
from jsarsa.core.batching import or_true, select, zeros
from jsarsa.core.module import PyTree
from jsarsa.core.random import scrambled, words
from jsarsa.core.spec import Spec
from jsarsa.core.types import Transition

TRIES = 4
"""The draws for each sample. At least half of the slots hold a transition, and usually all."""


class Slot(NamedTuple):
    """What followed an observation. Where it is not `used`, that was only some step's s'."""

    used: Array
    action: Array
    reward: Array
    terminated: Array
    next_mask: Array


class Buffer(NamedTuple):
    """A ring for each environment, one after the other. A slot's s' is the next one's `obs`.

    Attributes:
        obs: Each slot's.
        slots: The rest of each transition.
        head: Where each ring holds its newest s'.
        newest: A copy of those, as reading them before a write would make XLA copy the buffer.
        needed: Where that s' is bootstrapped from, and so must not be written over.
        filled: How far any ring has been written.
    """

    obs: PyTree
    slots: Slot
    head: Array
    newest: PyTree
    needed: Array
    filled: Array

    @classmethod
    def empty(cls, spec: Spec, length: int, num_envs: int) -> Buffer:
        no, obs = jnp.bool(False), spec.example()
        slot = Slot(no, jnp.int32(0), jnp.float32(0), no, jnp.zeros(spec.num_actions, bool))
        rings = zeros((length * num_envs,), (obs, slot))
        return cls(*rings, *zeros((num_envs,), (jnp.int32(0), obs, no)), jnp.int32(0))

    @property
    def length(self) -> int:
        return len(self.slots.used) // len(self.head)

    def _index(self, env: Array, position: Array) -> Array:
        """`position` may lie up to one round past the ring's end."""
        return env * self.length + position - jnp.where(position < self.length, 0, self.length)

    def extended(self, t: Transition, used: Array | None) -> Buffer:
        """Add a transition for each environment where it is `used`."""
        used, envs = or_true(used, t.action), jnp.arange(len(self.head), dtype=jnp.int32)
        head = self.head + (self.needed & ~_same(t.obs, self.newest)).astype(jnp.int32)
        at = jnp.concatenate([self._index(envs, head), self._index(envs, head + 1)])
        mask = (
            jnp.ones_like(self.slots.next_mask[: len(envs)]) if t.next_mask is None else t.next_mask
        )
        slot = Slot(used, t.action, t.reward, t.terminated, mask)
        rows = jax.tree.map(
            lambda *both: jnp.concatenate(both), (t.obs, slot), (t.next_obs, zeros((), slot))
        )
        obs, slots = put_slots((self.obs, self.slots), at, rows, jnp.tile(used, 2))
        moved = (head + 1) % self.length, t.next_obs, ~t.terminated
        filled = jnp.clip(jnp.where(used, head + 1, 0).max(), self.filled, self.length)
        head, newest, needed = select(used, moved, (self.head, self.newest, self.needed))
        return Buffer(obs, slots, head, newest, needed, filled)

    def sample(self, key: Array, size: int) -> Transition:
        """Draw uniformly, with replacement. A row that found no transition is not `valid`."""
        slots = jnp.maximum(self.filled, 1) * len(self.head)
        tries = accumulate(
            range(TRIES - 1), lambda bits, _: scrambled(bits), initial=words(key, size)
        )
        drawn = jax.lax.mulhi(jnp.stack(list(tries)), slots.astype(jnp.uint32)).astype(jnp.int32)
        position, env = jnp.divmod(drawn, len(self.head))
        used = take_slots(self.slots.used, self._index(env, position))
        env, position = (reduce(_first_used, zip(used, x, strict=True))[1] for x in (env, position))
        obs, slot = take_slots((self.obs, self.slots), self._index(env, position))
        return Transition(
            obs=obs,
            action=slot.action,
            reward=slot.reward,
            next_obs=take_slots(self.obs, self._index(env, position + 1)),
            terminated=slot.terminated,
            truncated=jnp.zeros(size, bool),
            next_mask=slot.next_mask,
            valid=slot.used,
            probability=jnp.ones(size, jnp.float32),
        )


def _first_used(first: tuple[Array, Array], second: tuple[Array, Array]) -> Any:
    return select(first[0], first, second)


def _same(first: PyTree, second: PyTree) -> Array:
    equal = jax.tree.map(lambda a, b: (a == b).reshape(len(a), -1).all(1), first, second)
    return reduce(jnp.logical_and, jax.tree.leaves(equal))
