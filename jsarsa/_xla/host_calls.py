"""Calling Python from inside a compiled program."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax import Array
from jax.experimental import io_callback

from jsarsa._xla.backend import by_platform
from jsarsa._xla.one_thread import MARK

try:
    from jax.experimental.buffer_callback import buffer_callback
except ImportError:  # It is experimental, and losing it costs speed only.
    buffer_callback = None  # type: ignore[assignment, unused-ignore]


def overwritten(answer: Callable[[Any, Any, Any], None], message: Array) -> Array:
    """Return `message` once `answer(_, buffer, _)` has written over `buffer.__array__()`.

    XLA chooses the thread. A CPU lends its own buffer, which is twenty times as fast as a copy.
    """
    like = jax.ShapeDtypeStruct(message.shape, message.dtype)

    def in_place(message: Array) -> Array:
        options: Any = {"has_side_effect": True, "input_output_aliases": {0: 0}}
        with jax.named_scope(MARK):
            return buffer_callback(answer, like, **options)(message)

    def on_a_copy(message: Any) -> np.ndarray:
        answer(None, copy := np.array(message), None)
        return copy

    def copied(message: Array) -> Array:
        return io_callback(on_a_copy, like, message)

    return by_platform(copied if buffer_callback is None else in_place, copied, message)
