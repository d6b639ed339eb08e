"""What `train` keeps of each run, in memory that does not grow with its steps.

A recorder folds steps into a cheap tally, and a segment's tally into its log.
"""

from dataclasses import field
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jsarsa.core.arithmetic import Sum, summed, times
from jsarsa.core.indexing import put
from jsarsa.core.module import Module, static
from jsarsa.training.interaction import StepLog

WINDOW_CURVES = ("returns", "lengths", "reward_rate", "td_error", "mean_q", "epsilon")


class Recorder(Module):
    capacity: int = static()
    num_envs: int = static()

    def init(self, numpy: Any = jnp) -> Any:
        """Return an empty log; with NumPy itself as `numpy`, without compiling anything."""
        raise NotImplementedError

    def begin(self, log: Any) -> Any:
        """Return the tally at the start of a segment."""
        raise NotImplementedError

    def record(self, tally: Any, step: StepLog) -> Any:
        raise NotImplementedError

    def end(self, log: Any, tally: Any, transitions: Array) -> Any:
        """Return the log after a segment."""
        raise NotImplementedError

    def active(self, tally: Any) -> Array | None:
        """Mark the environments that still have work; None if all always do."""
        return None

    def close(self, log: Any, point: Array, closes: Array, epsilon: Array) -> Any:
        """Write the window at `point`, if it `closes` here."""
        return log

    def curves(self, logs: Any, points: int) -> dict[str, np.ndarray]:
        """Return `[runs, points]` arrays, given NumPy logs with a leading axis of runs."""
        raise NotImplementedError


class WindowTally(NamedTuple):
    returns: Array
    lengths: Array
    episodes: Array
    reward: Array
    squared_error: Array
    value: Array


class WindowLog(NamedTuple):
    """`sums` holds the open window's `WindowTally` and then its transitions."""

    means: Array
    sums: Sum
    diverged: Array


class WindowRecorder(Recorder):
    """Keeps means over windows of steps."""

    def init(self, numpy: Any = jnp) -> WindowLog:
        means = numpy.full((len(WINDOW_CURVES), self.capacity), np.nan, np.float32)
        nothing = numpy.zeros(len(WindowTally._fields) + 1, np.float32)
        return WindowLog(means, Sum(nothing, nothing), numpy.zeros((), bool))

    def begin(self, log: WindowLog) -> WindowTally:
        return WindowTally(*[jnp.zeros(self.num_envs, jnp.float32)] * len(WindowTally._fields))

    def record(self, tally: WindowTally, step: StepLog) -> WindowTally:
        finished = (
            jnp.where(step.ended, x, 0) for x in (step.returns, step.lengths, jnp.float32(1))
        )
        news = (*finished, step.reward, times(step.td_error, step.td_error), step.value)
        return WindowTally(*map(jnp.add, tally, news))

    def end(self, log: WindowLog, tally: WindowTally, transitions: Array) -> WindowLog:
        totals = WindowTally(*summed(jnp.stack(tally, axis=1)))
        sums = log.sums.add(jnp.stack([*totals, transitions.astype(jnp.float32)]))
        return WindowLog(log.means, sums, log.diverged | ~jnp.isfinite(totals.squared_error))

    def close(self, log: WindowLog, point: Array, closes: Array, epsilon: Array) -> WindowLog:
        returns, lengths, episodes, reward, squared_error, value, steps = log.sums.total
        per_step = (reward / steps, jnp.sqrt(squared_error / steps), value / steps)
        row = jnp.stack([returns / episodes, lengths / episodes, *per_step, epsilon])
        row = jnp.where(closes, row, jnp.nan)
        means = jax.lax.dynamic_update_index_in_dim(log.means, row, point, 1)
        return log._replace(means=means, sums=log.sums.cleared(closes))

    def curves(self, logs: WindowLog, points: int) -> dict[str, np.ndarray]:
        return {name: np.asarray(logs.means[:, i, :points]) for i, name in enumerate(WINDOW_CURVES)}


class EpisodeLog(NamedTuple):
    """`episodes` is `[num_envs, capacity, 2]`, flattened: each episode's return and length."""

    episodes: Array
    finished: Array
    squared_error: Array
    diverged: Array


class EpisodeRecorder(Recorder):
    """Keeps every episode. Each environment has a fixed `quota`, so short ones are not favored."""

    quota: Any = field()

    def init(self, numpy: Any = jnp) -> EpisodeLog:
        return EpisodeLog(
            episodes=numpy.zeros(self.num_envs * self.capacity * 2, np.float32),
            finished=numpy.zeros(self.num_envs, np.int32),
            squared_error=numpy.zeros(self.num_envs, np.float32),
            diverged=numpy.zeros((), bool),
        )

    def begin(self, log: EpisodeLog) -> EpisodeLog:
        return log

    def active(self, tally: EpisodeLog) -> Array:
        return (tally.finished < self.quota) & ~tally.diverged

    def record(self, tally: EpisodeLog, step: StepLog) -> EpisodeLog:
        # Written in every step: the last write to a slot is the one that ends its episode.
        slots = jnp.arange(self.num_envs, dtype=jnp.int32) * self.capacity + tally.finished
        so_far = jnp.stack([step.returns, step.lengths], axis=1)
        return tally._replace(
            episodes=put("set", tally.episodes, slots, so_far, unread=True),
            finished=tally.finished + step.ended.astype(jnp.int32),
            squared_error=tally.squared_error + step.td_error**2,
        )

    def end(self, log: EpisodeLog, tally: EpisodeLog, transitions: Array) -> EpisodeLog:
        diverged = tally.diverged | ~jnp.isfinite(tally.squared_error).all()
        return tally._replace(squared_error=jnp.zeros_like(tally.squared_error), diverged=diverged)

    def curves(self, logs: EpisodeLog, points: int) -> dict[str, np.ndarray]:
        slot, env = np.divmod(np.arange(points), self.num_envs)
        done = slot < logs.finished[:, env]
        columns = (
            np.where(done, logs.episodes[:, 2 * (env * self.capacity + slot) + i], np.nan)
            for i in range(2)
        )
        return dict(zip(("returns", "lengths"), columns, strict=True))
