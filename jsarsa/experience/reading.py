"""From users' columns to checked transitions, episode after episode."""

from collections.abc import Mapping
from typing import Any

import jax
import numpy as np
import pandas as pd

from jsarsa.core.spec import Spec
from jsarsa.core.types import Transition
from jsarsa.experience import coding
from jsarsa.experience.names import UNKNOWN, Names
from jsarsa.experience.sheet import Column, Sheet

_OUT_OF_ORDER = "the rows are out of order; sort them by episode, and within each by time"


def read(data: Any, spec: Spec | None, given: Mapping[str, Any]) -> tuple[Spec, Transition, Names]:
    """`given` holds each role's column names, or None to look for one of the role's own name."""
    sheet = Sheet(data)
    names = {role: sheet.find(role) if name is None else name for role, name in given.items()}

    def optional(role: str) -> Column | None:
        name = names[role]
        return None if name is None or isinstance(name, bool) else sheet.column(role, name)

    here = sheet.columns("obs", names["obs"])
    action, reward = (sheet.column(role, names[role]) for role in ("action", "reward"))
    terminated, last = _ends(sheet, names, *map(optional, ("episode", "truncated", "step")))

    # Nothing is ever read from where an episode terminated, so those cells may be empty.
    there = [] if names["next_obs"] is None else sheet.columns("next_obs", names["next_obs"])
    if there and len(there) != len(here):
        raise ValueError(f"obs has {len(here)} columns, but next_obs has {len(there)}")
    there = [column.only(~terminated) for column in there]
    parts = list(zip(here, there, strict=True) if there else zip(here, strict=True))
    labels = [coding.labels_in(part, spec) for part in parts]
    numbers = [
        [coding.as_numbers(column, own) for column in part]
        for part, own in zip(parts, labels, strict=True)
    ]

    choices, next_action = [action], optional("next_action")
    if next_action is not None:
        known = ~terminated & ~(last & pd.isna(next_action.values))
        choices.append(next_action.only(known))
    action_labels = coding.action_labels(choices, spec)
    taken = [coding.as_numbers(column, action_labels) for column in choices]
    if spec is None:
        count = len(action_labels or ()) or 1 + int(max(x.max(initial=0) for x in taken))
        spec = Spec(coding.inferred_obs(numbers, labels), count)
    taken = [coding.checked_indices(*x, spec.num_actions) for x in zip(choices, taken, strict=True)]

    obs = coding.as_obs(here, [part[0] for part in numbers], spec)
    steps = Transition(
        obs=obs,
        action=taken[0],
        reward=reward.numbers().astype(np.float32),
        next_obs=jax.tree.map(lambda leaf: _following(leaf, last, leaf), obs),
        next_action=_following(taken[0], last, UNKNOWN),
        terminated=terminated,
        truncated=last & ~terminated,
        probability=_probabilities(optional("probability")),
    )
    if next_action is not None:
        steps.next_action[known] = taken[1]
    if there:
        shown = coding.as_obs(there, [part[1] for part in numbers], spec)
        _use_next_obs(steps, shown, there, by_episode=names["episode"] is not None)
    steps = _with_masks(steps, sheet, names, action, spec)
    obs_names = tuple(column.name for column in here)
    found = Names(obs_names, tuple(labels), action.name, action_labels)
    return spec, steps if there else _without_open_ends(steps), found


def _ends(
    sheet: Sheet, names: Mapping[str, Any], episode: Any, truncated: Any, step: Any
) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows that terminate an episode, and those that end one in any way."""
    every, cut = names["terminated"], np.full(len(sheet.rows), names["truncated"] is True)
    flags = {} if truncated is None else {"cut": (truncated, cut := truncated.flags())}
    terminated = np.zeros_like(cut)
    if not isinstance(every, bool):
        try:
            column = sheet.column("terminated", every)
        except ValueError as error:
            error.add_note("Or give true for it, if the last row of each episode terminates it.")
            raise
        flags["terminated"] = column, (terminated := column.flags())
    elif every and episode is None:
        raise ValueError("terminated=True marks each episode's last row, so name their column")
    last = terminated | cut
    last[-1] = True
    if episode is not None:
        number = pd.factorize(episode.values)[0]
        episode.refuse(number < 0, "")
        jump = np.diff(number, prepend=0)
        episode.refuse(jump < 0, f"which has come before: {_OUT_OF_ORDER}")
        changes = np.append(jump[1:] > 0, True)
        for column, ended in flags.values():
            column.refuse(ended & ~changes, f"but its episode goes on: {_OUT_OF_ORDER}")
        last |= changes
    if step is not None:
        time = np.asarray(step.values) if step.has_labels else step.numbers()
        step.refuse(pd.isna(time), "")
        earlier = np.append(False, (time[1:] < time[:-1]) & ~last[:-1])
        step.refuse(earlier, f"which is less than in the row before: {_OUT_OF_ORDER}")
    return last & ~cut if every is True else terminated, last


def _following(column: np.ndarray, last: np.ndarray, otherwise: Any) -> np.ndarray:
    found = np.roll(column, -1, 0)
    found[last] = otherwise[last] if np.ndim(otherwise) else otherwise
    return found


def _use_next_obs(
    steps: Transition, shown: Any, columns: list[Column], *, by_episode: bool
) -> None:
    going_on, inside = ~steps.terminated, ~steps.truncated[~steps.terminated]
    for ours, theirs in zip(*map(jax.tree.leaves, (steps.next_obs, shown)), strict=True):
        expected = ours[going_on]
        if theirs.dtype.kind == "f":  # The two columns may have been rounded apart.
            differs = ~np.isclose(expected, theirs, 1e-3, 1e-5)
        else:
            differs = expected != theirs
        columns[0].refuse(
            inside & differs.any(tuple(range(1, differs.ndim))),
            "but the next row starts from another observation: the rows are out of order"
            + ("" if by_episode else ", or a column of episodes or truncations is not named")
            + ". If they are separate transitions, give true for truncated",
        )
        ours[going_on] = theirs


def _probabilities(column: Column | None) -> np.ndarray | None:
    if column is None:
        return None
    found = column.numbers().astype(np.float32)
    problem = "but the probability of an action that was taken is above 0 and at most 1"
    column.refuse(~((found >= np.finfo(np.float32).tiny) & (found <= 1 + 1e-6)), problem)
    return found


def _with_masks(
    steps: Transition, sheet: Sheet, names: Mapping[str, Any], action: Column, spec: Spec
) -> Transition:
    def legal(role: str, rows: np.ndarray) -> np.ndarray:
        columns = [column.only(rows) for column in sheet.columns(role, names[role])]
        mask = np.column_stack([column.flags() for column in columns])
        if mask.shape[1] != spec.num_actions:
            raise ValueError(f"{role} has {mask.shape[1]} flags, for {spec.num_actions} actions")
        columns[0].refuse(~mask.any(1), "and no action is legal there")
        return mask

    if names["mask"] is None:
        return steps
    mask = legal("mask", np.ones_like(steps.terminated))
    action.refuse(~mask[np.arange(len(mask)), steps.action], "which that row's mask rules out")
    next_mask = _following(mask, steps.terminated | steps.truncated, True)
    if names["next_mask"] is not None:
        next_mask[~steps.terminated] = legal("next_mask", ~steps.terminated)
    return steps._replace(mask=mask, next_mask=next_mask)


def _without_open_ends(steps: Transition) -> Transition:
    """The last row of a cut episode has no s'. It only shows where the row before it led."""
    kept = ~steps.truncated
    if not kept.any():
        raise ValueError("no row is followed by another of its episode; name the next_obs column")
    cut = np.append(steps.truncated[1:], False) & ~steps.terminated
    return jax.tree.map(lambda column: column[kept], steps._replace(truncated=cut))
