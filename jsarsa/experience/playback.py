"""A log in the place of an environment. It makes the choices too."""

from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jsarsa._xla.indexing import take
from jsarsa._xla.words import aligned_zeros, length_of, read_as
from jsarsa.core.batching import each
from jsarsa.core.environment import Environment
from jsarsa.core.module import static
from jsarsa.core.random import scrambled
from jsarsa.core.spec import Spec
from jsarsa.core.types import TimeStep, Transition

_CHUNK_BYTES = 2**19
"""Rows are put together so many bytes at a time, which stay in the cache."""


class Draw(NamedTuple):
    """A run's resample is decided by `word`. It is at that resample's episode numbered `turn`."""

    word: Any
    turn: Any


class Cursor(NamedTuple):
    """The row that is to be played next, and its place. `draw` is None without resampling."""

    place: Array
    row: Transition
    draw: Draw | None


class Playback(Environment):
    """Goes round the `rows` of a `tape`, or round a resample of its `episodes`.

    `starts` holds their first rows, and is None without resampling. It and the tape are padded,
    so that logs of about one size share a compile.
    """

    verified: ClassVar[bool] = True

    tape: Any
    rows: Any
    starts: Any
    episodes: Any
    shown: Spec = static()
    columns: tuple[str, ...] = static()

    @classmethod
    def of(cls, spec: Spec, steps: Transition, order: np.ndarray, starts: Any) -> Playback:
        """Put the rows of `steps` on a tape in some `order`."""
        columns = tuple(name for name, x in steps._asdict().items() if x is not None)
        like = _row_like(spec, columns)
        shape = _padded(len(order)), length_of(like)
        if shape[0] * shape[1] >= 2**31:
            raise ValueError(f"the log takes {shape[0] * shape[1] / 2**28:.1f} GiB; the limit is 8")
        tape, size = aligned_zeros(shape), -(-_CHUNK_BYTES // (4 * shape[1]))
        pairs = list(zip(*map(jax.tree.leaves, (read_as(like, tape), steps)), strict=True))
        for first in range(0, len(order), size):
            rows = order[first : first + size]
            for target, column in pairs:
                target[first : first + len(rows)] = column.take(rows, 0)
        episodes = None if starts is None else len(starts)
        if starts is not None:
            starts = np.resize(starts.astype(np.int32), _padded(len(starts)))
        return cls(tape.ravel(), len(order), starts, episodes, spec, columns)

    @property
    def spec(self) -> Spec:
        return self.shown

    def begin(self, words: Array) -> Cursor:
        """Spread environments evenly over the log, given a random word for each."""
        number = jnp.arange(len(words), dtype=jnp.int32)
        share, extra = jnp.divmod(self.rows if self.starts is None else self.episodes, len(words))
        place = number * share + jnp.minimum(number, extra)
        if self.starts is None:
            return each(lambda index: self._at(index % self.rows, None), place)
        draws = Draw(jnp.broadcast_to(words[0], words.shape), place % self.episodes)
        return each(lambda draw: self._at(self._first_row(draw), draw), draws)

    def reset(self, key: Array) -> tuple[Cursor, TimeStep]:
        raise TypeError("a log cannot be played")

    def step(self, key: Any, state: Cursor, action: Any) -> tuple[Cursor, TimeStep]:
        """Go on to the next row, whatever the action."""
        row, index, draw = state.row, state.place + 1, state.draw
        outcome = TimeStep(row.next_obs, row.reward, row.terminated, row.truncated, row.next_mask)
        if draw is None:
            return self._at(jnp.where(index < self.rows, index, 0), None), outcome
        ended = row.terminated | row.truncated
        turn = draw.turn + ended.astype(jnp.int32)
        draw = draw._replace(turn=jnp.where(turn < self.episodes, turn, 0))
        return self._at(jnp.where(ended, self._first_row(draw), index), draw), outcome

    def showing(self, state: Cursor) -> TimeStep:
        return TimeStep(state.row.obs, mask=state.row.mask)

    def _at(self, index: Array, draw: Draw | None) -> Cursor:
        like = _row_like(self.spec, self.columns)
        row = read_as(like, take(jnp.asarray(self.tape), index, length_of(like)))
        ends = {"terminated": row.terminated != 0, "truncated": row.truncated != 0}
        return Cursor(index, row._replace(**ends), draw)

    def _first_row(self, draw: Draw) -> Array:
        return take(jnp.asarray(self.starts), drawn(draw, jnp.asarray(self.episodes)))


def drawn(draw: Draw, episodes: Any) -> Any:
    """Return the episode that a resample has at some turn. It takes NumPy arrays too."""
    bits = scrambled(draw.word + scrambled(draw.turn.astype(np.uint32)))
    return (bits % episodes.astype(np.uint32)).astype(np.int32)


def _padded(size: int) -> int:
    unit = max(1024, 1 << max(0, size.bit_length() - 3))
    return -(-size // unit) * unit


def _row_like(spec: Spec, columns: tuple[str, ...]) -> Transition:
    obs = jax.tree.map(lambda space: jax.ShapeDtypeStruct(space.shape, space.dtype), spec.obs)
    whole, real = (jax.ShapeDtypeStruct((), dtype) for dtype in (np.int32, np.float32))
    mask = jax.ShapeDtypeStruct((spec.num_actions,), bool)
    row = Transition(obs, whole, real, obs, whole, whole, whole, mask, mask, None, real)
    return row._replace(**dict.fromkeys(set(row._fields) - set(columns)))
