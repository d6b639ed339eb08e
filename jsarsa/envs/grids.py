"""Grid worlds. States number the cells row by row from 0."""

from dataclasses import KW_ONLY
from os import PathLike
from typing import Any, Self

import numpy as np

from jsarsa.core.checks import check_count
from jsarsa.core.fields import checked, flag, number
from jsarsa.core.graphs import distances_from
from jsarsa.core.module import Number, static
from jsarsa.core.spec import check_size
from jsarsa.core.text import read_text
from jsarsa.envs.finite import Finite
from jsarsa.envs.maps import GOALS, MAX_MAP_CHARACTERS, cells, parse_map
from jsarsa.envs.outcomes import Outcomes, build_outcomes, decode

UP_RIGHT_DOWN_LEFT = ((-1, 0), (0, 1), (1, 0), (0, -1))
DIAGONALS = ((-1, 1), (1, 1), (1, -1), (-1, -1))
MOVE_NAMES = ("up", "right", "down", "left", "up-right", "down-right", "down-left", "up-left")


def _layout(*rows: str) -> Any:
    return static("\n".join(rows))


class GridWorld(Finite):
    """A grid with the actions up, right, down and left. The default is 6 x 6, corner to corner.

    Attributes:
        layout: Rows of `S` start, `G` goal, `1` to `9` a goal that pays so much, `.` or `F`
            floor, `#` wall, `H` pit (ends the episode) and `C` cliff (back to a start).
            It is text, or a list of rows.
        step_reward: Paid by every move that does not enter a goal, pit or cliff.
        goal_reward: Paid on entering a `G`.
        pit_reward: Paid on entering a pit.
        cliff_reward: Paid on entering a cliff.
        slip: The chance that a move goes sideways instead, to either side alike.
        mask_blocked: Do not offer moves into a wall or off the grid; otherwise they stay put.
        legend: What other characters in `layout` mean, such as `{"%": "wall", " ": "floor"}`.

    Examples:
        >>> print(jsarsa.expected_return(jsarsa.envs.GridWorld("S..G", step_reward=-1)))
        0.0
    """

    layout: str = _layout("S.....", *["......"] * 4, ".....G")
    step_reward: Number = number(0.0)
    goal_reward: Number = number(2.0)
    pit_reward: Number = number(0.0)
    cliff_reward: Number = number(-100.0)
    slip: Number = number(0.0, 0, 1)
    mask_blocked: bool = flag(True)
    _: KW_ONLY
    legend: Any = checked(None, lambda _, value: value, static=True, told_if_true=True)

    def __post_init__(self) -> None:
        layout, settings = parse_map(self.layout, self.legend)
        if settings:
            raise ValueError("GridWorld: layout holds settings; read such a map with from_text")
        self._set(layout=layout, legend=None)  # From here on it has the usual characters.
        super().__post_init__()

    @classmethod
    def from_text(cls, text: str, legend: Any = None, **options: Any) -> Self:
        """Read a map. Its `name = value` lines set fields, and `options` override them."""
        layout, settings = parse_map(text, legend)
        return cls(layout, **(settings | options))

    @classmethod
    def from_file(cls, path: str | PathLike[str], **options: Any) -> Self:
        """Read a map from a UTF-8 file, as `from_text` does."""
        try:
            return cls.from_text(read_text(path, MAX_MAP_CHARACTERS), **options)
        except ValueError as error:
            raise ValueError(f"{path}: {error}") from None

    @property
    def cells(self) -> np.ndarray:
        """The layout as a `[rows, columns]` array of characters."""
        return cells(self.layout)

    @property
    def moves(self) -> tuple[tuple[int, int], ...]:
        """The (row, column) offset of each action."""
        return UP_RIGHT_DOWN_LEFT

    def _drifts(self, columns: np.ndarray) -> list[Any]:
        """Return the equally likely numbers of rows that a move from each column is blown up."""
        return [0]

    def _tabulate(self) -> Outcomes:
        grid, moves = self.cells, np.array(self.moves, np.int32)
        kind, starts = grid.ravel(), np.flatnonzero(grid == "S")
        rows, columns = np.indices(grid.shape, np.int32).reshape(2, -1, 1)
        here = np.arange(grid.size, dtype=np.int32)[:, None]

        def arrival(offsets: np.ndarray, drift: Any) -> np.ndarray:
            row = np.clip(rows + offsets[:, 0] - drift, 0, grid.shape[0] - 1)
            there = row * grid.shape[1] + np.clip(columns + offsets[:, 1], 0, grid.shape[1] - 1)
            return np.where(kind[there] == "#", here, there)

        sideways = moves[:, ::-1] * np.array([1, -1], np.int32)
        turns = [(moves, 1 - self.slip), (sideways, self.slip / 2), (-sideways, self.slip / 2)]
        turns, drifts = turns[: 3 if self.slip else 1], self._drifts(columns)
        restarts = starts if "C" in self.layout else starts[:1]
        check_size("this grid", grid.size * len(moves) * len(turns) * len(drifts) * len(restarts))
        arrivals = [arrival(offsets, drift) for offsets, _ in turns for drift in drifts]
        entered = np.repeat(np.stack(arrivals, -1), len(restarts), axis=-1)
        chances = np.repeat([chance for _, chance in turns], len(drifts) * len(restarts))

        goal = np.isin(kind, list(GOALS))
        ends = goal | (kind == "H")
        unused = (ends | (kind == "#") | (kind == "C"))[:, None, None]
        restart = np.tile(restarts.astype(np.int32), len(arrivals))
        offered = arrival(moves, 0) != here
        outcomes = build_outcomes(
            next_state=np.where(
                unused, here[..., None], np.where((kind == "C")[entered], restart, entered)
            ),
            probability=np.broadcast_to(chances / chances.sum(), entered.shape),
            reward=np.where(unused, 0, self._entry_rewards(kind)[entered]),
            terminated=unused | ends[entered],
            start=(kind == "S") / len(starts),
            mask=offered | ~offered.any(1, keepdims=True) if self.mask_blocked else None,
        )
        _check_goals_are_reachable(outcomes, goal, grid.shape[1])
        return outcomes

    def _entry_rewards(self, kind: np.ndarray) -> np.ndarray:
        special = {"G": self.goal_reward, "H": self.pit_reward, "C": self.cliff_reward}
        special |= {digit: float(digit) for digit in GOALS[1:]}
        return np.select(
            [kind == cell for cell in special], list(special.values()), self.step_reward
        )


def _check_goals_are_reachable(outcomes: Outcomes, goal: np.ndarray, width: int) -> None:
    possible = outcomes.probability > 0
    source, target = np.nonzero(possible)[0], decode(outcomes.successor)[0][possible.ravel()]
    starts = np.isin(np.arange(len(goal)), outcomes.start_state)
    for wrong, problem in (
        (
            starts & np.isinf(distances_from(goal, target, source)),
            "no goal can be reached from the start",
        ),
        (goal & np.isinf(distances_from(starts, source, target)), "no start can reach the goal"),
    ):
        if wrong.any():
            row, column = divmod(int(wrong.argmax()), width)
            raise ValueError(f"{problem} in row {row + 1}, column {column + 1} of the map")


class CliffWalking(GridWorld):
    """The 4 x 12 cliff (Sutton and Barto, example 6.6). A step costs 1 and a fall 100."""

    layout: str = _layout(*["." * 12] * 3, "S" + "C" * 10 + "G")
    step_reward: Number = number(-1.0)
    goal_reward: Number = number(-1.0)
    mask_blocked: bool = flag(False)


class WindyGridWorld(CliffWalking):
    """The 7 x 10 grid with an upward wind (Sutton and Barto, example 6.5). A step costs 1.

    Attributes:
        wind: The rows that a move out of each column is blown upwards.
        king_moves: Add the four diagonal actions.
        stochastic_wind: Where there is wind, it is one stronger or one weaker a third of the
            time each.
    """

    layout: str = _layout(*["." * 10] * 3, "S......G..", *["." * 10] * 3)
    wind: Any = checked(
        (0, 0, 0, 1, 1, 1, 2, 2, 1, 0),
        lambda label, value: tuple(check_count(label, rows, 0) for rows in value),
        static=True,
    )
    king_moves: bool = flag(False)
    stochastic_wind: bool = flag(False)

    @property
    def moves(self) -> tuple[tuple[int, int], ...]:
        return UP_RIGHT_DOWN_LEFT + (DIAGONALS if self.king_moves else ())

    def _drifts(self, columns: np.ndarray) -> list[Any]:
        if len(self.wind) != columns.max() + 1:
            raise ValueError(f"WindyGridWorld: wind needs {columns.max() + 1} columns: {self.wind}")
        wind = np.array(self.wind, np.int32)[columns]
        return [wind + gust * (wind > 0) for gust in ((-1, 0, 1) if self.stochastic_wind else (0,))]
