"""The sparse table that describes a finite MDP, and its checks."""

from typing import Any, NamedTuple

import numpy as np

from jsarsa.core.checks import LARGEST_FLOAT
from jsarsa.core.spec import check_size

TOLERANCE = 1e-5
"""How far from 1 probabilities may sum. They are then rescaled to sum to 1."""


class Outcomes(NamedTuple):
    """What each action can lead to: `[states, actions, outcomes]` arrays, and the start.

    All but `probability` are flattened, as steps read them.

    Attributes:
        probability: In float64, for the solver.
        threshold: The running sum of `probability` in units of 2⁻³², less the last, for drawing.
        successor: The next state, bitwise inverted where the outcome terminates.
        reward: The outcome's reward.
        start_state: The states that an episode can start in.
        start_probability: Their probabilities.
        start_threshold: Their running sum, as in `threshold`.
        mask: `[states, actions]`, or None where every action is legal.
    """

    probability: Any
    threshold: Any
    successor: Any
    reward: Any
    start_state: Any
    start_probability: Any
    start_threshold: Any
    mask: Any


def decode(successor: Any) -> tuple[Any, Any]:
    """Return the next state and whether the outcome terminates."""
    return successor ^ (successor >> 31), successor < 0


def build_outcomes(
    next_state: Any, probability: Any, reward: Any, terminated: Any, start: Any, mask: Any
) -> Outcomes:
    """Check `[states, actions, outcomes]` arrays, or anything that broadcasts to `next_state`."""
    next_state = np.asarray(next_state)
    if next_state.ndim != 3 or not next_state.size or next_state.dtype.kind not in "iu":
        raise ValueError(
            "next_state must be integers of shape [states, actions, outcomes], "
            f"got {next_state.dtype} of shape {next_state.shape}"
        )
    check_size("this MDP", next_state.size)
    shape, states = next_state.shape, len(next_state)
    probability = shaped("probability", probability, float, shape)
    reward = shaped("reward", reward, float, shape)
    terminated = shaped("terminated", terminated, bool, shape)
    legal = shaped("mask", True if mask is None else mask, bool, shape[:2])

    if not legal.all():  # An illegal action's row may be empty, or junk such as a reward of −∞.
        sound = (abs(probability.sum(-1) - 1) <= TOLERANCE) & (probability >= 0).all(-1)
        unused = (~legal & ~sound)[..., None]
        probability = np.where(unused, 1 / shape[2], probability)
        next_state = np.where(unused, np.arange(states)[:, None, None], next_state)
        reward = np.where(legal[..., None] | (abs(reward) <= LARGEST_FLOAT), reward, 0)
    possible = probability > 0
    _refuse(~(probability >= 0), probability, "has a probability of {}")
    sums = probability.sum(-1, keepdims=True)
    _refuse(~(abs(sums - 1) <= TOLERANCE), sums, "has probabilities that sum to {}, not 1")
    outside = possible & ((next_state < 0) | (next_state >= states))
    _refuse(outside, next_state, f"leads to state {{}}, but the states are 0 to {states - 1}")
    _refuse(possible & (reward == -np.inf), reward, "has a reward of {}; forbid it with mask=")
    _refuse(possible & ~(abs(reward) <= LARGEST_FLOAT), reward, "has a reward of {}")

    start_state, start_probability = _start(start, states)
    entered = np.concatenate([start_state, next_state[possible & ~terminated & legal[..., None]]])
    if (stuck := entered[~legal[entered].any(1)]).size:
        raise ValueError(f"state {stuck[0]} has no legal action, yet an episode can go on there")

    probability = probability / sums
    next_state = np.where(possible, next_state, 0).astype(np.int32)
    successor = np.where(terminated, ~next_state, next_state)
    reward = np.where(possible, reward, 0)
    if not possible.all():  # The last outcome takes the rounding, so it must be a possible one.
        order = np.argsort(possible, axis=-1, kind="stable")
        probability, successor, reward = (
            np.take_along_axis(array, order, -1) for array in (probability, successor, reward)
        )
    return Outcomes(
        probability=probability,
        threshold=_thresholds(probability).ravel(),
        successor=successor.ravel(),
        reward=reward.ravel(),
        start_state=start_state,
        start_probability=start_probability,
        start_threshold=_thresholds(start_probability),
        mask=None if mask is None else legal.flatten(),
    )


def shaped(name: str, value: Any, dtype: type, shape: tuple[int, ...]) -> np.ndarray:
    """Broadcast along trailing axes, so that `[states, actions]` holds for each outcome."""
    array: np.ndarray = np.asarray(value, dtype)
    if array.shape != shape[: array.ndim]:
        raise ValueError(f"{name} has shape {array.shape}, which does not fit {shape}")
    return np.broadcast_to(array.reshape(array.shape + (1,) * (len(shape) - array.ndim)), shape)


def _refuse(wrong: np.ndarray, values: np.ndarray, problem: str) -> None:
    if wrong.any():
        where = np.unravel_index(wrong.argmax(), wrong.shape)
        raise ValueError(f"state {where[0]}, action {where[1]} {problem.format(values[where])}")


def _start(start: Any, states: int) -> tuple[np.ndarray, np.ndarray]:
    given = np.asarray(start)
    if given.ndim == 0 and given.dtype.kind in "iu" and 0 <= given < states:
        return given.astype(np.int32)[None], np.ones(1)
    if given.shape == (states,) and (given >= 0).all() and abs(given.sum() - 1) <= TOLERANCE:
        (support,) = np.nonzero(given)
        return support.astype(np.int32), given[support] / given.sum(dtype=float)
    raise ValueError(
        f"start must be a state from 0 to {states - 1}, or {states} probabilities that sum to 1; "
        f"got {np.array2string(given, threshold=8)}"
    )


def _thresholds(probability: np.ndarray) -> np.ndarray:
    running = np.cumsum(probability[..., :-1], axis=-1) * 2**32
    return np.minimum(running.round(), 2**32 - 1).astype(np.uint32)
