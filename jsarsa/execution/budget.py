"""How long a run lasts, and how that time is cut into calls."""

import dataclasses
from typing import Any, NamedTuple

import jax
import numpy as np

from jsarsa.core.checks import check_count
from jsarsa.execution.recorders import EpisodeRecorder, Recorder, WindowRecorder

DEFAULT_POINTS = 100
MAX_POINTS = 10**8
PIECES_PER_CALL = 128
LONGEST_PIECE = 2**30


def segment_length(num_envs: int, platform: str) -> int:
    """The batches that are tallied in plain float32 before they join the exact sums.

    Segments are counted from a window's start, so where a call stops never shows in a result.
    An accelerator reports back after each, so there they are never short.
    """
    return max(4, 256 // num_envs) if platform == "cpu" else 256


class Plan(NamedTuple):
    """One call's work: `pieces` stretches of batches, each inside one window.

    A piece starts `offset` batches into a segment of the window `window`, and `closes` it or not.
    """

    pieces: Any
    batches: Any
    offset: Any
    window: Any
    closes: Any

    @property
    def length(self) -> int:
        return int(self.batches.sum(dtype=np.int64))

    @classmethod
    def empty(cls) -> Plan:
        kinds = np.int32, np.int32, np.int32, bool
        return cls(np.int32(0), *(np.zeros(PIECES_PER_CALL, kind) for kind in kinds))


@dataclasses.dataclass(frozen=True)
class Budget:
    """`ends` holds the batch at which each window ends; with `episodes`, the step cap alone."""

    num_envs: int
    ends: np.ndarray
    episodes: int | None
    debugging_nans: bool = dataclasses.field(default_factory=lambda: jax.debug_nans.value)

    @classmethod
    def of_steps(cls, steps: Any, num_envs: int, window: Any = None) -> Budget:
        batches = -(-check_count("steps", steps, high=2**55) // num_envs)
        if window is None:
            points = min(DEFAULT_POINTS, batches)
            return cls(num_envs, -(-np.arange(1, points + 1) * batches // points), None)
        size = -(-check_count("window", window) // num_envs)
        points = check_count("steps / window", -(-batches // size), high=MAX_POINTS)
        return cls(num_envs, np.minimum(np.arange(1, points + 1) * size, batches), None)

    @classmethod
    def of_episodes(cls, episodes: Any, num_envs: int, max_steps: Any) -> Budget:
        episodes = check_count("episodes", episodes, high=MAX_POINTS)
        cap = -(-check_count("max_steps", max_steps, high=2**62) // num_envs)
        return cls(num_envs, np.array([cap]), episodes)

    @property
    def batches(self) -> int:
        return int(self.ends[-1])

    @property
    def points(self) -> int:
        return self.episodes or len(self.ends)

    @property
    def counts(self) -> dict[str, np.float32]:
        """The `steps` and `episodes` that schedules span. The one that was not given is 0."""
        steps = 0 if self.episodes else self.batches * self.num_envs
        return {"steps": np.float32(steps), "episodes": np.float32(self.episodes or 0)}

    def window_ends(self, position: int) -> np.ndarray:
        """Return the last step so far of each window that `position` batches have begun."""
        begun = int(np.searchsorted(self.ends, position)) + (position > 0)
        return np.minimum(self.ends[:begun], position) * self.num_envs

    def recorder(self) -> Recorder:
        if self.episodes is None:
            capacity = _capacity(self.points, DEFAULT_POINTS)
            return WindowRecorder(capacity, self.num_envs, self.debugging_nans)
        whole, extra = divmod(self.episodes, self.num_envs)
        quota = (whole + (np.arange(self.num_envs) < extra)).astype(np.int32)
        smallest = max(1, 128 // self.num_envs)
        return EpisodeRecorder(_capacity(int(quota[0]) + 1, smallest), self.num_envs, quota)

    def aligned(self, position: int, goal: int, segment: int, block: int) -> int:
        """Round `goal` up to where a call from `position` would finish a block of steps anyway."""
        if goal >= self.batches:
            return goal
        window = int(np.searchsorted(self.ends, goal, side="right"))
        start = goal - (goal - self._start_of(window)) % segment
        return min(
            goal + (max(start, position) - goal) % block, start + segment, int(self.ends[window])
        )

    def _start_of(self, window: int) -> int:
        return int(self.ends[window - 1]) if window else 0

    def plan(self, position: int, goal: int, segment: int) -> Plan:
        """Return a call from `position` to `goal`, or as far towards it as one call goes."""
        plan = Plan.empty()
        window, pieces = int(np.searchsorted(self.ends, position, side="right")), 0
        while position < min(goal, self.batches) and pieces < PIECES_PER_CALL:
            left = int(self.ends[window]) - position
            size = min(left, goal - position, LONGEST_PIECE)
            offset = (position - self._start_of(window)) % segment
            for column, value in zip(plan[1:], (size, offset, window, size == left), strict=True):
                column[pieces] = value
            position, window, pieces = position + size, window + (size == left), pieces + 1
        return plan._replace(pieces=np.int32(pieces))


def _capacity(needed: int, smallest: int) -> int:
    """Round a buffer's size up, so that most changes to it compile nothing."""
    return smallest if needed <= smallest else 1 << (needed - 1).bit_length()
