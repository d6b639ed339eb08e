"""A log in the place of an environment. It makes the choices too."""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jsarsa._xla.indexing import take
from jsarsa.core.batching import each
from jsarsa.core.environment import Environment
from jsarsa.core.random import scrambled
from jsarsa.core.spec import Spec
from jsarsa.core.types import TimeStep, Transition
from jsarsa.experience.log import Experience
from jsarsa.experience.tape import Ending, Tape, padded


class Draw(NamedTuple):
    """A run's resample is decided by `word`. It is at that resample's episode numbered `turn`."""

    word: Any
    turn: Any


class Cursor(NamedTuple):
    """The place of the row that is to be played next. `draw` is None without resampling."""

    place: Array
    draw: Draw | None


class Playback(Environment):
    """Goes round the `rows` of a `tape`, or round a resample of its `episodes`.

    `starts` holds their first rows, and is None without resampling.
    """

    tape: Tape
    rows: Any
    starts: Any = None
    episodes: Any = None

    @classmethod
    def resampling(cls, tape: Tape, log: Experience) -> Playback:
        """Draw from a tape that holds `log` in its own order."""
        starts = np.resize(log.starts.astype(np.int32), padded(len(log.starts)))
        return cls(tape, len(log), starts, len(log.starts))

    @property
    def spec(self) -> Spec:
        return self.tape.spec

    @property
    def verified(self) -> bool:  # type: ignore[override]
        return self.tape.in_range

    def begin(self, words: Array) -> Cursor:
        """Spread environments evenly over the log, given a random word for each."""
        number = jnp.arange(len(words), dtype=jnp.int32)
        share, extra = jnp.divmod(self.rows if self.starts is None else self.episodes, len(words))
        place = number * share + jnp.minimum(number, extra)
        if self.starts is None:
            return Cursor(place % self.rows, None)
        draws = Draw(jnp.broadcast_to(words[0], words.shape), place % self.episodes)
        return Cursor(each(self._first_row, draws), draws)

    def reset(self, key: Array) -> tuple[Cursor, TimeStep]:
        raise TypeError("a log cannot be played")

    def step(self, key: Any, state: Cursor, action: Any) -> tuple[Cursor, TimeStep]:
        """Go on to the next row, whatever the action."""
        row, index, draw = self.row(state)[0], state.place + 1, state.draw
        outcome = TimeStep(row.next_obs, row.reward, row.terminated, row.truncated, row.next_mask)
        if draw is None:
            return Cursor(jnp.where(index < self.rows, index, 0), None), outcome
        ended = row.terminated | row.truncated
        turn = draw.turn + ended.astype(jnp.int32)
        draw = draw._replace(turn=jnp.where(turn < self.episodes, turn, 0))
        return Cursor(jnp.where(ended, self._first_row(draw), index), draw), outcome

    def showing(self, state: Cursor) -> TimeStep:
        row = self.row(state)[0]
        return TimeStep(row.obs, mask=row.mask)

    def row(self, state: Cursor) -> tuple[Transition, Ending]:
        return self.tape.row(state.place)

    def _first_row(self, draw: Draw) -> Array:
        return take(jnp.asarray(self.starts), drawn(draw, jnp.asarray(self.episodes)))


def drawn(draw: Draw, episodes: Any) -> Any:
    """Return the episode that a resample has at some turn. It takes NumPy arrays too."""
    bits = scrambled(draw.word + scrambled(draw.turn.astype(np.uint32)))
    return (bits % episodes.astype(np.uint32)).astype(np.int32)
