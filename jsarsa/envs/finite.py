"""Environments that are a table of outcomes."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from jsarsa._xla.hints import stored
from jsarsa._xla.indexing import take
from jsarsa.core.actions import UNROLL_UP_TO
from jsarsa.core.module import derived
from jsarsa.core.random import word
from jsarsa.core.spec import Discrete, Spec, check_size
from jsarsa.core.trust import clamped
from jsarsa.envs.outcomes import Outcomes, build_outcomes, decode, shaped
from jsarsa.envs.task import Task


class Finite(Task):
    """A task with a known table of outcomes, which `solve` can work from."""

    outcomes: Outcomes = derived()

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set(outcomes=self._tabulate())

    @abstractmethod
    def _tabulate(self) -> Outcomes: ...

    @property
    def spec(self) -> Spec:
        states, actions, _ = self.outcomes.probability.shape
        return Spec(Discrete(states), actions)

    def _start(self, key: Array) -> Array:
        table = self.outcomes
        return jnp.asarray(table.start_state)[_draw(key, jnp.asarray(table.start_threshold))]

    def _move(self, key: Array, world: Array, action: Array) -> tuple[Array, Array, Array]:
        table, (states, actions, width) = self.outcomes, self.outcomes.probability.shape
        outcome = stored(clamped(world * actions + action, states * actions))
        if width > 1:
            thresholds = take(jnp.asarray(table.threshold), outcome, width - 1)
            outcome = stored(outcome * width + _draw(key, thresholds))
        next_state, terminated = decode(take(jnp.asarray(table.successor), outcome))
        return next_state, take(jnp.asarray(table.reward), outcome), terminated

    def _mask(self, world: Array) -> Array | None:
        mask, (states, actions, _) = self.outcomes.mask, self.outcomes.probability.shape
        return None if mask is None else take(jnp.asarray(mask), clamped(world, states), actions)


def _draw(key: Array, thresholds: Array) -> Any:
    """Return the number of thresholds at or below a random word; 0, with no draw, if none."""
    if len(thresholds) > UNROLL_UP_TO:
        return jnp.searchsorted(thresholds, word(key), side="right", method="scan_unrolled")
    return sum((threshold <= word(key)).astype(jnp.int32) for threshold in thresholds)


class FiniteMDP(Finite):
    """A finite MDP from `[states, actions, outcomes]` arrays.

    `probability`, `reward` and `terminated` may leave out trailing axes.

    Attributes:
        next_state: The state that each outcome leads to. One may appear more than once.
        probability: Sums to 1 over the outcomes of each legal action.
        reward: The reward of each outcome.
        terminated: Whether each outcome ends the episode.
        start: A state, or `[states]` probabilities.
        mask: `[states, actions]`, true where an action is legal.

    Examples:
        >>> env = jsarsa.envs.FiniteMDP([[[0], [0]]], 1, reward=[[1, 2]], terminated=True)
        >>> print(jsarsa.solve(env))
        [[1. 2.]]
    """

    next_state: Any
    probability: Any
    reward: Any
    terminated: Any = False
    start: Any = 0
    mask: Any = None

    def _tabulate(self) -> Outcomes:
        names = ("next_state", "probability", "reward", "terminated", "start", "mask")
        given = {name: getattr(self, name) for name in names}
        outcomes = build_outcomes(**given)
        self._set(**{name: np.array(value) for name, value in given.items() if value is not None})
        return outcomes

    @classmethod
    def from_dense(
        cls, transitions: Any, rewards: Any, terminal: Sequence[int] = (), **options: Any
    ) -> FiniteMDP:
        """Build from `[states, actions, states]` probabilities.

        `rewards` has that shape too, or is `[states, actions]`. Entering one of the `terminal`
        states ends the episode, and their own rows are ignored. `options` are `start`, `mask`
        and `time_limit`.
        """
        shape = _dense_shape(transitions)
        check_size("this MDP", int(np.prod(shape)))
        ends = np.isin(np.arange(shape[0]), terminal)
        if np.asarray(terminal).dtype == bool or ends.sum() != len(np.unique(terminal)):
            raise ValueError(f"terminal must list states from 0 to {shape[0] - 1}, got {terminal}")
        probability = np.array(transitions, float)
        reward = shaped("rewards", rewards, float, shape).copy()
        probability[ends], reward[ends] = 0, 0
        probability[ends, :, ends] = 1
        width = max(1, (probability != 0).sum(-1).max())
        next_state = np.argsort(probability == 0, axis=-1, kind="stable")[..., :width]
        probability, reward = (
            np.take_along_axis(array, next_state, -1) for array in (probability, reward)
        )
        return cls(next_state, probability, reward, ends[next_state], **options)

    @classmethod
    def from_lists(cls, outcomes: Sequence[Any] | Mapping[int, Any], **options: Any) -> FiniteMDP:
        """Build from `outcomes[state][action]`, laid out like Gymnasium's `P`.

        Each is a list of `(probability, next_state, reward, terminated)`. `options` are `start`,
        `mask` and `time_limit`.
        """
        rows = [
            _in_order(row, f"state {s}") for s, row in enumerate(_in_order(outcomes, "the MDP"))
        ]
        if not rows or not rows[0]:
            raise ValueError("outcomes must hold at least one state and one action")
        shape = (len(rows), len(rows[0]), max(len(cell) for row in rows for cell in row) or 1)
        check_size("this MDP", int(np.prod(shape)))
        table = np.zeros((*shape, 4))
        for s, row in enumerate(rows):
            if len(row) != shape[1]:
                raise ValueError(f"state {s} has {len(row)} actions, but state 0 has {shape[1]}")
            for a, cell in enumerate(row):
                for k, outcome in enumerate(cell):
                    if np.shape(outcome) != (4,) or outcome[1] % 1 != 0:
                        raise ValueError(
                            f"state {s}, action {a} has the outcome {outcome!r}, which is not "
                            "(probability, next_state, reward, terminated)"
                        )
                    table[s, a, k] = outcome
        probability, next_state, reward, terminated = np.moveaxis(table, -1, 0)
        return cls(next_state.astype(int), probability, reward, terminated != 0, **options)


def _dense_shape(transitions: Any) -> tuple[int, ...]:
    needed = "transitions must be [states, actions, states]"
    listed = isinstance(transitions, list | tuple) or getattr(transitions, "dtype", None) == "O"
    if listed and any(hasattr(matrix, "toarray") for matrix in transitions):
        raise ValueError(
            f"{needed}; for one sparse matrix for each action, pass "
            "np.stack([matrix.toarray() for matrix in transitions], axis=1)"
        )
    if len(shape := np.shape(transitions)) != 3 or shape[0] != shape[2]:
        swapped = len(shape) == 3 and shape[1] == shape[2]
        advice = "; for [actions, states, states], pass np.swapaxes(transitions, 0, 1)" * swapped
        raise ValueError(f"{needed}, got shape {shape}{advice}")
    return shape


def _in_order(items: Any, owner: str) -> list[Any]:
    if not isinstance(items, Mapping):
        return list(items)
    if missing := set(range(len(items))) - set(items):
        raise ValueError(f"{owner} has no entry {min(missing)}; number them from 0 without gaps")
    return [items[index] for index in range(len(items))]
