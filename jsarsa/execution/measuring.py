"""A recorder that adds metrics, and the means of the numbers in an info, to another's curves."""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jsarsa.core.arithmetic import Sum, summed
from jsarsa.core.batching import select, when
from jsarsa.core.module import static
from jsarsa.execution.metrics import Metric
from jsarsa.execution.recorders import EpisodeRecorder, Recorder
from jsarsa.loops.logs import StepLog

PREFIX = "metrics."
"""Sets these curves apart from the others, in a snapshot and in a checkpoint."""


class MeasuredLog(NamedTuple):
    """A log, or a tally, of the `base` recorder, and what is measured beside it.

    Attributes:
        base: The other recorder's.
        sums: `[num_envs, 1 + numbers]`: the steps of the open window or episode, and each number.
        curves: By name, a row for each of the other recorder's places.
    """

    base: Any
    sums: Sum
    curves: dict[str, Array]

    @property
    def diverged(self) -> Array:
        return self.base.diverged

    @property
    def finished(self) -> Array:
        return self.base.finished


class Measuring(Recorder):
    """Reads `metrics` at the end of each window or episode, and averages `numbers` over it."""

    base: Any
    metrics: tuple[Metric, ...] = static()
    numbers: tuple[str, ...] = static()

    @property
    def _by_episode(self) -> bool:
        return isinstance(self.base, EpisodeRecorder)

    @property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        """The shape of one point of each curve."""
        return dict.fromkeys(self.numbers, ()) | {one.name: one.shape for one in self.metrics}

    def init(self, numpy: Any = jnp) -> MeasuredLog:
        places = self.base.capacity * (self.base.num_envs if self._by_episode else 1)
        curves = {
            name: numpy.zeros((places, *shape), np.float32) for name, shape in self.shapes.items()
        }
        zero = numpy.zeros((self.base.num_envs, 1 + len(self.numbers)), np.float32)
        return MeasuredLog(self.base.init(numpy), Sum(zero, zero), curves)

    def begin(self, log: MeasuredLog) -> MeasuredLog:
        return log._replace(base=self.base.begin(log.base))

    def active(self, tally: MeasuredLog) -> Array | None:
        return self.base.active(tally.base)

    def record(self, tally: MeasuredLog, step: StepLog, agent: Any, state: Any) -> MeasuredLog:
        sums, curves, taken = tally.sums, tally.curves, step.lengths != 0
        if self.numbers:
            columns = taken, *(step.info[name] for name in self.numbers)
            added = sums.add(jnp.stack([x.astype(jnp.float32) for x in columns], axis=1))
            sums = select(taken, added, sums)
        if self._by_episode:
            # Where no episode ends, this writes to a place that its end will write to again.
            places = self.base.slots(tally.base)
            curves = when(
                step.ended,
                lambda x: self._written(x, places, sums.total, agent, state),
                curves,
                rewrites=False,
            )
            sums = sums.cleared(step.ended[:, None])
        return MeasuredLog(self.base.record(tally.base, step, agent, state), sums, curves)

    def end(
        self, log: MeasuredLog, tally: MeasuredLog, transitions: Array, complete: Array
    ) -> MeasuredLog:
        return tally._replace(base=self.base.end(log.base, tally.base, transitions, complete))

    def close(
        self, log: MeasuredLog, window: Array, closes: Array, agent: Any, state: Any
    ) -> MeasuredLog:
        base = self.base.close(log.base, window, closes, agent, state)
        if self._by_episode:
            return log._replace(base=base)
        curves = self._written(log.curves, window[None], summed(log.sums.total)[None], agent, state)
        return MeasuredLog(base, log.sums.cleared(closes), curves)

    def _written(
        self, curves: dict[str, Array], places: Array, sums: Array, agent: Any, state: Any
    ) -> dict[str, Array]:
        means = sums[:, 1:] / jnp.maximum(sums[:, :1], 1)
        rows = dict(zip(self.numbers, means.T, strict=True))
        rows |= {metric.name: metric(agent, state)[None] for metric in self.metrics}
        return {
            name: curves[name].at[places].set(row, unique_indices=True)
            for name, row in rows.items()
        }

    def curves(self, logs: MeasuredLog, points: int) -> dict[str, np.ndarray]:
        found = self.base.curves(logs.base, points)
        missing = np.isnan(found["lengths" if self._by_episode else "reward_rate"])
        for name, rows in logs.curves.items():
            found[PREFIX + name] = curve = np.asarray(rows)[:, self.base.places(points)]
            curve[missing & (self._by_episode or name in self.numbers)] = np.nan
        return found

    def diverged(self, logs: MeasuredLog) -> np.ndarray:
        return self.base.diverged(logs.base)

    def stored(self, logs: MeasuredLog, points: int) -> dict[str, np.ndarray]:
        return self.curves(logs, points) | self.base.stored(logs.base, points) | self._open(logs)

    def restored(self, stored: dict[str, np.ndarray]) -> MeasuredLog:
        """A curve that the file lacks is NaN up to where the file ends."""
        logs = self.empty(len(stored["diverged"]))._replace(base=self.base.restored(stored))
        places, reached = self.base.places(stored["lengths"].shape[1]), stored["lengths"] > 0
        if not self._by_episode:
            reached = ~np.isnan(stored["reward_rate"])
        for name, rows in logs.curves.items():
            curve = np.array(
                np.broadcast_to(stored.get(PREFIX + name, np.nan), rows[:, places].shape)
            )
            curve[~reached] = 0  # `jax.debug_nans` would stop at a NaN.
            rows[:, places] = curve
        if (sums := self._open(logs)).keys() <= stored.keys():
            for name, array in sums.items():
                array[:] = stored[name]
        return logs

    def _open(self, logs: MeasuredLog) -> dict[str, np.ndarray]:
        names = "open.steps", *(f"open.{PREFIX}{name}" for name in self.numbers)
        return {
            f"{name}.{part}": np.asarray(array)[..., column]
            for part, array in logs.sums._asdict().items()
            for column, name in enumerate(names)
        }
