"""How long a run lasts, and how that time is cut into calls."""

import dataclasses
from typing import Any, NamedTuple

import numpy as np

from jsarsa.core.checks import check_count
from jsarsa.training.recorders import EpisodeRecorder, Recorder, WindowRecorder

DEFAULT_POINTS = 100
MAX_POINTS = 10**8
PIECES_PER_CALL = 128
LONGEST_PIECE = 2**30


def segment_length(num_envs: int) -> int:
    """The batches that are tallied in plain float32 before they join the exact sums.

    Calls stop only between segments, so where they stop never shows in a result.
    """
    return max(4, 256 // num_envs)


class Plan(NamedTuple):
    """One call's work: `pieces` stretches of batches, each inside one window."""

    pieces: Any
    batches: Any
    point: Any
    closes: Any

    @classmethod
    def empty(cls) -> "Plan":
        return cls(
            np.int32(0), *(np.zeros(PIECES_PER_CALL, kind) for kind in (np.int32, np.int32, bool))
        )


@dataclasses.dataclass(frozen=True)
class Budget:
    """`ends` holds the batch at which each window ends; with `episodes`, the step cap alone."""

    num_envs: int
    ends: np.ndarray
    episodes: int | None

    @classmethod
    def of_steps(cls, steps: Any, num_envs: int, window: Any = None) -> "Budget":
        batches = -(-check_count("steps", steps, high=2**55) // num_envs)
        if window is None:
            points = min(DEFAULT_POINTS, batches)
            return cls(num_envs, -(-np.arange(1, points + 1) * batches // points), None)
        size = -(-check_count("window", window) // num_envs)
        points = check_count("steps / window", -(-batches // size), high=MAX_POINTS)
        return cls(num_envs, np.minimum(np.arange(1, points + 1) * size, batches), None)

    @classmethod
    def of_episodes(cls, episodes: Any, num_envs: int, max_steps: Any) -> "Budget":
        episodes = check_count("episodes", episodes, high=MAX_POINTS)
        cap = -(-check_count("max_steps", max_steps, high=2**62) // num_envs)
        return cls(num_envs, np.array([cap]), episodes)

    @property
    def batches(self) -> int:
        return int(self.ends[-1])

    @property
    def points(self) -> int:
        return self.episodes or len(self.ends)

    def recorder(self) -> Recorder:
        if self.episodes is None:
            return WindowRecorder(_capacity(self.points, DEFAULT_POINTS), self.num_envs)
        whole, extra = divmod(self.episodes, self.num_envs)
        quota = (whole + (np.arange(self.num_envs) < extra)).astype(np.int32)
        smallest = max(1, 128 // self.num_envs)
        return EpisodeRecorder(_capacity(int(quota[0]) + 1, smallest), self.num_envs, quota)

    def plan(self, position: int, goal: int) -> tuple[Plan, int]:
        """Return a call from `position` towards `goal`, and the position at which it stops."""
        segment, plan = segment_length(self.num_envs), Plan.empty()
        point, pieces = int(np.searchsorted(self.ends, position, side="right")), 0
        while position < min(goal, self.batches) and pieces < PIECES_PER_CALL:
            left = int(self.ends[point]) - position
            size = min(left, -(-min(goal - position, LONGEST_PIECE) // segment) * segment)
            plan.batches[pieces], plan.point[pieces], plan.closes[pieces] = (
                size,
                point,
                size == left,
            )
            position, point, pieces = position + size, point + (size == left), pieces + 1
        return plan._replace(pieces=np.int32(pieces)), position


def _capacity(needed: int, smallest: int) -> int:
    """Round a buffer's size up, so that most changes to it compile nothing."""
    return smallest if needed <= smallest else 1 << (needed - 1).bit_length()
