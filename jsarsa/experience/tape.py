"""A log as one array of words, of which a compiled loop reads a whole row at once."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jsarsa._xla.indexing import take
from jsarsa._xla.words import aligned_zeros, length_of, read_as
from jsarsa.core.module import Module, static
from jsarsa.core.spec import Spec
from jsarsa.core.types import Transition
from jsarsa.experience.log import Experience, is_in_range

_CHUNK_BYTES = 2**19
"""Rows are put together so many bytes at a time, which stay in the cache."""


class Ending(NamedTuple):
    """An episode's totals in its last row, and zeros in the others."""

    returns: Any
    length: Any


class Tape(Module):
    """A row holds some `columns` of a `Transition`, then an `Ending`.

    Its length stands for both flags: it has a minus sign where the episode was truncated.
    """

    words: Any
    spec: Spec = static()
    columns: tuple[str, ...] = static()
    in_range: bool = static()

    @classmethod
    def of(cls, log: Experience, steps: Transition, episodes: np.ndarray) -> Tape:
        """Write the columns that `steps` has of a log, with its `episodes` in that order."""
        steps = steps._replace(terminated=None, truncated=None)
        columns = tuple(name for name, x in steps._asdict().items() if x is not None)
        like = _row_like(log.spec, columns)
        shape = padded(len(log)), length_of(like)
        if shape[0] * shape[1] >= 2**31:
            raise ValueError(f"the log takes {shape[0] * shape[1] / 2**28:.1f} GiB; the limit is 8")
        words, lengths = aligned_zeros(shape), log.lengths[episodes]
        rows, ending = read_as(like, words)
        last = lengths.cumsum() - 1
        source = np.repeat(log.starts[episodes] + lengths - 1 - last, lengths)
        source += np.arange(len(log))
        _copy_rows(steps, source, rows, -(-_CHUNK_BYTES // (4 * shape[1])))
        ending.returns[last] = log.returns[episodes]
        ending.length[last] = np.where(log.transitions.terminated[source[last]], lengths, -lengths)
        return cls(words.ravel(), log.spec, columns, is_in_range(log))

    def row(self, place: Array) -> tuple[Transition, Ending]:
        like = _row_like(self.spec, self.columns)
        row, ending = read_as(like, take(jnp.asarray(self.words), place, length_of(like)))
        row = row._replace(terminated=ending.length > 0, truncated=ending.length < 0)
        return row, ending._replace(length=abs(ending.length).astype(jnp.float32))


def padded(size: int) -> int:
    """Round a length up, so that logs of about one size share a compile."""
    unit = max(1024, 1 << max(0, size.bit_length() - 3))
    return -(-size // unit) * unit


def _copy_rows(steps: Transition, source: np.ndarray, rows: Transition, at_once: int) -> None:
    pairs = list(zip(jax.tree.leaves(steps), jax.tree.leaves(rows), strict=True))

    def copy(first: int) -> None:
        chunk = source[first : first + at_once]
        for column, target in pairs:
            target[first : first + len(chunk)] = column.take(chunk, 0)

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(copy, range(0, len(source), at_once)))


def _row_like(spec: Spec, columns: tuple[str, ...]) -> tuple[Transition, Ending]:
    obs = jax.tree.map(lambda space: jax.ShapeDtypeStruct(space.shape, space.dtype), spec.obs)
    whole, real = (jax.ShapeDtypeStruct((), dtype) for dtype in (np.int32, np.float32))
    mask = jax.ShapeDtypeStruct((spec.num_actions,), bool)
    row = Transition(obs, whole, real, obs, whole, None, None, mask, mask, None, real)
    return row._replace(**dict.fromkeys(set(row._fields) - set(columns))), Ending(real, whole)
