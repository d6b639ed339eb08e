"""Running a loop for a traced number of steps, in memory that does not grow with them."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jsarsa._xla.backend import compiling_for
from jsarsa._xla.looping import in_stretches, steps_at_once
from jsarsa._xla.one_kernel import in_one_kernel
from jsarsa.core.batching import both
from jsarsa.core.settings import is_all_built_in
from jsarsa.core.trust import INDICES
from jsarsa.host.link import Link
from jsarsa.loops.logs import StepLog
from jsarsa.loops.loop import Draws, Loop, LoopState, take_step


def fold[T](
    loop: Loop,
    state: LoopState,
    tally: T,
    batches: Array,
    *,
    record: Callable[[T, StepLog, Any], T],
    active: Callable[[T], Array | None],
    lookahead: int,
) -> tuple[LoopState, T]:
    """Take a traced number of batches, folding their logs into `tally` as they come.

    `record` also gets the agent's state after each step. An environment waits, unchanged, while
    `active(tally)` is false for it; it must then stay so. A CPU draws `lookahead` steps at a
    time, which changes the speed and nothing else. Steps that a host does not answer are not taken.
    """
    on_host = isinstance(loop.env, Link)
    # An accelerator's checks cost no kernel.
    trusted = compiling_for.value == "cpu" and loop.env.verified and is_all_built_in(loop)

    def begin(carry: tuple[LoopState, T], most: int) -> tuple[Draws, Any]:
        state, tally = carry
        always = active(tally) is None and not on_host
        taken = None if always else jnp.zeros(loop.num_envs, jnp.int32)
        return Draws.ahead(state.stream, most), (state, tally, taken)

    def advance(draws: Draws, index: Array, carry: Any) -> Any:
        state, tally, taken = carry
        now, valid = jax.tree.map(lambda words: _row(words, index), draws), active(tally)
        with INDICES.given(trusted):
            state, log = take_step(loop, state, now, valid)
        valid = both(valid, ~state.env.halted) if on_host else valid
        taken = None if valid is None else taken + valid.astype(jnp.int32)
        return state, record(tally, log, state.agent), taken

    def end(carry: Any, size: Array) -> tuple[LoopState, T]:
        state, tally, taken = carry
        return state._replace(stream=state.stream.advance(size if taken is None else taken)), tally

    shape: Any = {
        "longest": lookahead,
        "unroll": steps_at_once(loop.agent.sparse),
        "waits": on_host,
    }

    def steps(batches: Array, carry: tuple[LoopState, T]) -> tuple[LoopState, T]:
        return in_stretches(batches, begin, advance, end, carry, **shape)

    light = loop.agent.sparse and not on_host
    return in_one_kernel(light, steps, batches, (state, tally))


def _row(array: Array, index: Array) -> Array:
    return jax.lax.dynamic_index_in_dim(array, index, keepdims=False, allow_negative_indices=False)
