"""What `train` keeps of each run, in memory that does not grow with its steps.

A recorder folds steps into a cheap tally, and a segment's tally into its log.
"""

from abc import abstractmethod
from dataclasses import field
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jsarsa._xla.indexing import put
from jsarsa._xla.short_axes import untiled
from jsarsa.core.arithmetic import Sum, summed, times
from jsarsa.core.batching import select, zero_unless
from jsarsa.core.module import Module, static
from jsarsa.loops.logs import StepLog

WINDOW_CURVES = ("returns", "lengths", "reward_rate", "td_error", "mean_q", "epsilon")
_STAND_INS = np.array([0, 0, 0, -1, 0, -1], np.float32)
"""Stand-ins for NaN, which `jax.debug_nans` would stop at: no length, error or ε can be these."""
_MARKERS = [1, 1, 3, 3, 3, 5]
"""The curve whose stand-in tells that each is missing."""


class Recorder(Module):
    @abstractmethod
    def init(self, numpy: Any = jnp) -> Any:
        """Return an empty log; with NumPy itself as `numpy`, without compiling anything."""

    @abstractmethod
    def begin(self, log: Any) -> Any:
        """Return the tally so far of the segment under way."""

    @abstractmethod
    def record(self, tally: Any, step: StepLog, agent: Any, state: Any) -> Any:
        """Take in a step, after which `agent` is in `state`."""

    @abstractmethod
    def end(self, log: Any, tally: Any, transitions: Array, complete: Array) -> Any:
        """Return the log after a segment, or after a part of one unless `complete`."""

    def active(self, tally: Any) -> Array | None:
        """Mark the environments that still have work; None if all always do."""
        return None

    def close(self, log: Any, window: Array, closes: Array, agent: Any, state: Any) -> Any:
        """Write the means so far of the window at `window`, and start another if it `closes`."""
        return log

    @abstractmethod
    def curves(self, logs: Any, points: int) -> dict[str, np.ndarray]:
        """Return `[runs, points]` arrays, given NumPy logs with a leading axis of runs."""

    @abstractmethod
    def diverged(self, logs: Any) -> np.ndarray:
        """Mark the runs in which an error has not been finite."""

    def stored(self, logs: Any, points: int) -> dict[str, np.ndarray]:
        """Return all that `logs` hold, in a form that does not depend on their layout."""
        return self.curves(logs, points) | {"diverged": self.diverged(logs)}

    @abstractmethod
    def restored(self, stored: dict[str, np.ndarray]) -> Any:
        """Undo `stored`."""

    def empty(self, runs: int) -> Any:
        return jax.tree.map(lambda leaf: np.repeat(leaf[None], runs, 0), self.init(np))


class WindowTally(NamedTuple):
    returns: Array
    lengths: Array
    episodes: Array
    reward: Array
    squared_error: Array
    value: Array


class WindowLog(NamedTuple):
    """`sums` holds the open window's `WindowTally` and then its transitions.

    They leave out the segment under way, which is in `tally` and `transitions`.
    """

    means: Array
    sums: Sum
    tally: WindowTally
    transitions: Array
    diverged: Array


class WindowRecorder(Recorder):
    """Keeps means over windows of steps. A missing one is NaN, unless there are `stand_ins`."""

    capacity: int = static()
    num_envs: int = static()
    stand_ins: bool = static(False)

    @property
    def _missing(self) -> np.ndarray:
        return _STAND_INS if self.stand_ins else np.full_like(_STAND_INS, np.nan)

    def init(self, numpy: Any = jnp) -> WindowLog:
        means = numpy.broadcast_to(self._missing[:, None], (len(WINDOW_CURVES), self.capacity))
        nothing = numpy.zeros(len(WindowTally._fields) + 1, np.float32)
        tally = WindowTally(*[numpy.zeros(self.num_envs, np.float32)] * len(WindowTally._fields))
        count, no = numpy.zeros((), np.int32), numpy.zeros((), bool)
        return WindowLog(means, Sum(nothing, nothing), tally, count, no)

    def places(self, points: int) -> np.ndarray:
        return np.arange(points)

    def begin(self, log: WindowLog) -> WindowTally:
        return log.tally

    def record(self, tally: WindowTally, step: StepLog, agent: Any, state: Any) -> WindowTally:
        finished = (
            jnp.where(step.ended, x, 0) for x in (step.returns, step.lengths, jnp.float32(1))
        )
        news = (
            *finished,
            untiled(step.reward),
            times(step.td_error, step.td_error),
            untiled(step.value),
        )
        return WindowTally(*map(jnp.add, tally, news, strict=True))

    def end(
        self, log: WindowLog, tally: WindowTally, transitions: Array, complete: Array
    ) -> WindowLog:
        log = log._replace(tally=tally, transitions=log.transitions + transitions)
        totals = _totals(log)
        diverged = log.diverged | ~jnp.isfinite(WindowTally(*totals[:-1]).squared_error)
        open_ = zero_unless(~complete, (log.tally, log.transitions))
        sums = select(complete, log.sums.add(totals), log.sums)
        return WindowLog(log.means, sums, *open_, diverged)

    def close(
        self, log: WindowLog, window: Array, closes: Array, agent: Any, state: Any
    ) -> WindowLog:
        so_far = log.sums.total + _totals(log)
        returns, lengths, episodes, reward, squared_error, value, steps = so_far

        def mean(total: Array, count: Array) -> Array:
            return total / (jnp.maximum(count, 1) if self.stand_ins else count)

        per_step = mean(reward, steps), jnp.sqrt(mean(squared_error, steps)), mean(value, steps)
        with jax.debug_nans(False):
            epsilon = jnp.fmax(jnp.asarray(agent.epsilon(state), jnp.float32), -1)
        epsilon = jnp.where(epsilon < 0, self._missing[-1], epsilon)
        row = jnp.stack([mean(returns, episodes), mean(lengths, episodes), *per_step, epsilon])
        if self.stand_ins:
            row = jnp.where(steps > 0, row, self._missing)
        written = jax.lax.dynamic_update_index_in_dim(log.means, row, window, 1)
        return log._replace(means=written, sums=log.sums.cleared(closes))

    def curves(self, logs: WindowLog, points: int) -> dict[str, np.ndarray]:
        means = np.moveaxis(np.asarray(logs.means)[..., :points], 1, 0)
        if self.stand_ins:
            marked = means[_MARKERS] == _STAND_INS[_MARKERS, None, None]
            means = np.where(marked, np.float32(np.nan), means)
        return dict(zip(WINDOW_CURVES, means, strict=True))

    def diverged(self, logs: WindowLog) -> np.ndarray:
        return np.array(logs.diverged)

    def stored(self, logs: WindowLog, points: int) -> dict[str, np.ndarray]:
        return super().stored(logs, points) | _open_window(logs)

    def restored(self, stored: dict[str, np.ndarray]) -> WindowLog:
        logs = self.empty(len(stored["diverged"]))._replace(diverged=stored["diverged"])
        for row, name in enumerate(WINDOW_CURVES):
            values = np.where(np.isnan(stored[name]), self._missing[row], stored[name])
            logs.means[:, row, : values.shape[1]] = values
        for name, array in _open_window(logs).items():
            array[:] = stored.get(name, 0)
        return logs


def _totals(log: WindowLog) -> Array:
    """Return the sums of the segment under way."""
    return jnp.append(summed(jnp.stack(log.tally, axis=1)), log.transitions.astype(jnp.float32))


def _open_window(logs: Any) -> dict[str, np.ndarray]:
    sums = {"open.total": logs.sums.total, "open.excess": logs.sums.excess}
    tally = {f"open.segment.{name}": array for name, array in logs.tally._asdict().items()}
    return sums | tally | {"open.segment.transitions": logs.transitions}


class EpisodeLog(NamedTuple):
    """`episodes` is `[num_envs, capacity, 2]`, flattened: each episode's return and length."""

    episodes: Array
    finished: Array
    squared_error: Array
    diverged: Array


class EpisodeRecorder(Recorder):
    """Keeps every episode. Each environment has a fixed `quota`, so short ones are not favored."""

    capacity: int = static()
    num_envs: int = static()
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

    def slots(self, tally: EpisodeLog) -> Array:
        """Return the place of each environment's episode under way."""
        return jnp.arange(self.num_envs, dtype=jnp.int32) * self.capacity + tally.finished

    def places(self, points: int) -> np.ndarray:
        """Return the places of the first episodes, in the order of a curve."""
        slot, env = np.divmod(np.arange(points), self.num_envs)
        return env * self.capacity + slot

    def active(self, tally: EpisodeLog) -> Array:
        return (tally.finished < self.quota) & ~tally.diverged

    def record(self, tally: EpisodeLog, step: StepLog, agent: Any, state: Any) -> EpisodeLog:
        # Written in every step: the last write to a slot is the one that ends its episode.
        so_far = jnp.stack([step.returns, step.lengths], axis=1)
        return tally._replace(
            episodes=put(
                "set", tally.episodes, self.slots(tally), so_far, distinct=True, unread=True
            ),
            finished=tally.finished + step.ended.astype(jnp.int32),
            squared_error=tally.squared_error + step.td_error**2,
        )

    def end(
        self, log: EpisodeLog, tally: EpisodeLog, transitions: Array, complete: Array
    ) -> EpisodeLog:
        diverged = tally.diverged | (complete & ~jnp.isfinite(tally.squared_error).all())
        squared_error = zero_unless(~complete, tally.squared_error)
        return tally._replace(squared_error=squared_error, diverged=diverged)

    def diverged(self, logs: EpisodeLog) -> np.ndarray:
        return np.asarray(logs.diverged) | ~np.isfinite(logs.squared_error).all(1)

    def stored(self, logs: EpisodeLog, points: int) -> dict[str, np.ndarray]:
        stopped = {"open.stopped": np.asarray(logs.diverged)}
        return super().stored(logs, points) | stopped

    def restored(self, stored: dict[str, np.ndarray]) -> EpisodeLog:
        (runs, points), diverged = stored["lengths"].shape, stored["diverged"]
        logs = self.empty(runs)._replace(diverged=stored.get("open.stopped", diverged))
        slot, env = np.divmod(np.arange(points), self.num_envs)
        episodes = logs.episodes.reshape(runs, self.num_envs, self.capacity, 2)
        for column, name in enumerate(("returns", "lengths")):
            episodes[:, env, slot, column] = np.where(np.isnan(stored["lengths"]), 0, stored[name])
        logs.finished[:] = np.count_nonzero(episodes[..., 1], axis=2)
        logs.squared_error[diverged & ~logs.diverged] = np.inf
        return logs

    def curves(self, logs: EpisodeLog, points: int) -> dict[str, np.ndarray]:
        slot, env = np.divmod(np.arange(points), self.num_envs)
        by_env = np.reshape(logs.episodes, (-1, self.num_envs, self.capacity, 2))
        in_turn = by_env[:, :, : -(-points // self.num_envs)].transpose(3, 0, 2, 1)
        both = np.array(in_turn.reshape(2, len(by_env), -1)[..., :points], order="C")
        behind = np.flatnonzero(np.sum(logs.finished, 1) < points)
        both[:, behind] = np.where(slot < logs.finished[behind][:, env], both[:, behind], np.nan)
        return dict(zip(("returns", "lengths"), both, strict=True))
