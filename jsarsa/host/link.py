"""The compiled end of a loop's calls to a host environment."""

from collections.abc import Callable
from dataclasses import field
from functools import cache
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jsarsa._xla.host_calls import overwritten
from jsarsa._xla.words import length_of, read_as
from jsarsa.core.batching import or_true
from jsarsa.core.module import Module, static
from jsarsa.core.spec import Spec
from jsarsa.core.types import TimeStep
from jsarsa.host.line import answerer
from jsarsa.host.messages import IDLE, LAST, Reply, Sight, reply_like


class Progress(NamedTuple):
    """What a loop holds in place of host environments' states. The counts wrap around.

    Attributes:
        batches: The steps that the host has answered.
        transitions: Each environment's real ones among them.
        halted: The last step was not answered.
    """

    batches: Array
    transitions: Array
    halted: Array


class Link(Module):
    """Stands for open copies of a host environment, in a `Loop`.

    `host` is that environment. It is no field, so that programs neither hold it nor differ by it.
    """

    ticket: Any = field()
    spec: Spec = static()
    masked: bool = static()

    host: ClassVar[Any] = None
    truncates: ClassVar[bool] = True
    verified: ClassVar[bool] = False

    def reset(self, words: Array) -> tuple[Progress, TimeStep]:
        """Seed every copy. Some libraries count up from a seed, in an int32."""
        reply = _exchange(self.spec, self.masked, True)(self.ticket, words >> 2)
        zero, no = jnp.zeros(len(words), jnp.int32), jnp.zeros(len(words), bool)
        progress = Progress(jnp.int32(0), zero, reply.answered[0] == 0)
        return progress, self._shown(reply.first, zero.astype(jnp.float32), no, no)

    def step(
        self, progress: Progress, action: Array, wanted: Array | None, last: Array | None
    ) -> tuple[Progress, TimeStep, TimeStep, Array]:
        """Return the progress, the outcomes, the next episodes' starts, and which steps were real.

        A dummy step looks terminated, as it too leads to a start.
        """
        command = action if last is None else jnp.where(last, action + LAST, action)
        # Reading `halted` also keeps the calls in their order.
        wanted = or_true(wanted, action) & ~progress.halted
        command = jnp.where(wanted, command, action + IDLE)
        reply = _exchange(self.spec, self.masked, False)(self.ticket, command)
        answered, dummy = reply.answered != 0, reply.dummy != 0
        real, no = wanted & answered & ~dummy, jnp.zeros_like(dummy)
        terminated, truncated = (reply.terminated != 0) | dummy, reply.truncated != 0
        progress = Progress(
            progress.batches + answered[0].astype(jnp.int32),
            progress.transitions + real.astype(jnp.int32),
            ~answered[0],
        )
        outcome = self._shown(reply.outcome, reply.reward, terminated, truncated)
        first = self._shown(reply.first, jnp.zeros_like(reply.reward), no, no)
        return progress, outcome, first, real

    def _shown(self, sight: Sight, reward: Array, terminated: Array, truncated: Array) -> TimeStep:
        obs = jax.tree.unflatten(jax.tree.structure(self.spec.obs), sight.obs)
        return TimeStep(obs, reward, terminated, truncated, sight.mask)


@cache
def _exchange(spec: Spec, masked: bool, resets: bool) -> Callable[[Any, Array], Reply]:
    """Return a call to the host, of which all the runs under a `vmap` make just one."""
    answer = answerer(resets)

    @jax.custom_batching.custom_vmap
    def exchange(ticket: Array, numbers: Array) -> Reply:
        like = reply_like(spec, masked, len(numbers))
        rest = jnp.zeros(length_of(like) - len(numbers) - 1, jnp.int32)
        parts = jnp.asarray(ticket, jnp.int32)[None], numbers.astype(jnp.int32), rest
        return read_as(like, overwritten(answer, jnp.concatenate(parts)))

    @exchange.def_vmap
    def for_runs(runs: int, batched: list[bool], ticket: Array, numbers: Array) -> tuple[Any, Any]:
        if batched[0]:
            raise ValueError("runs under vmap must share one open environment")
        reply = exchange(ticket, numbers.ravel())
        reply = jax.tree.map(lambda x: x.reshape(numbers.shape + x.shape[1:]), reply)
        return reply, jax.tree.map(lambda _: True, reply)

    return exchange
