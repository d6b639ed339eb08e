"""Running a loop for a traced number of steps, in memory that does not grow with them."""

from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jax import Array

from jsarsa.loops.logs import StepLog
from jsarsa.loops.loop import Draws, Loop, LoopState, take_step

T = TypeVar("T")


def fold(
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
    `active(tally)` is false for it; it must then stay so. `lookahead` steps are drawn at a time,
    which changes the speed and nothing else.
    """

    def stretch(carry: tuple[LoopState, T, Array]) -> tuple[LoopState, T, Array]:
        state, tally, left = carry
        draws, size = Draws.ahead(state.stream, lookahead), jnp.minimum(left, lookahead)

        def advance(index: Array, carry: Any) -> Any:
            state, tally, taken = carry
            now, valid = jax.tree.map(lambda words: _row(words, index), draws), active(tally)
            state, log = take_step(loop, state, now, valid)
            taken = None if valid is None else taken + valid.astype(jnp.int32)
            return state, record(tally, log, state.agent), taken

        taken = None if active(tally) is None else jnp.zeros(loop.num_envs, jnp.int32)
        state, tally, taken = jax.lax.fori_loop(jnp.int32(0), size, advance, (state, tally, taken))
        stream = state.stream.advance(size if taken is None else taken)
        return state._replace(stream=stream), tally, left - size

    return jax.lax.while_loop(lambda carry: carry[2] > 0, stretch, (state, tally, batches))[:2]


def _row(array: Array, index: Array) -> Array:
    return jax.lax.dynamic_index_in_dim(array, index, keepdims=False, allow_negative_indices=False)
