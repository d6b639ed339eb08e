"""Turning typed or logged transitions into checked arrays along time."""

from typing import Any

import jax
import numpy as np

from jsarsa.core.spec import Discrete, Spec
from jsarsa.core.types import Transition

_MISSING = np.iinfo(np.int32).min


def as_columns(transitions: Any, spec: Spec) -> Transition:
    if not isinstance(transitions, Transition):
        if not len(transitions):
            raise ValueError("replay needs at least one transition")
        legal = np.ones(spec.num_actions, bool)
        usual = {"next_action": _MISSING, "mask": legal, "next_mask": legal, "valid": True}
        columns = {}
        for name, column in zip(Transition._fields, zip(*transitions, strict=True), strict=True):
            if name.endswith("obs"):
                columns[name] = jax.tree.map(lambda _, *rows: np.array(rows), spec.obs, *column)
            elif name == "probability" and len({value is None for value in column}) > 1:
                raise ValueError(f"transition {column.index(None)} has no probability")
            elif any(value is not None for value in column):
                columns[name] = np.array([usual[name] if x is None else x for x in column])
        return Transition(**columns)
    steps = len(np.atleast_1d(transitions.action))

    def as_column(name: str, value: Any) -> Any:
        if name.endswith("obs"):
            return jax.tree.map(lambda _, leaf: np.asarray(leaf), spec.obs, value)
        array = np.asarray(value)
        return None if value is None else array if array.ndim else np.full(steps, value)

    return Transition(*map(as_column, Transition._fields, transitions, strict=True))


def check_ranges(batch: Transition, spec: Spec) -> None:
    valid = np.asarray(True if batch.valid is None else batch.valid, bool)
    used = {"reward": valid, "obs": valid, "next_obs": valid & ~np.asarray(batch.terminated, bool)}
    for name, matters in used.items():
        for leaf in jax.tree.leaves(getattr(batch, name)):
            real = np.asarray(np.atleast_1d(leaf), float)
            unusable = ~np.isfinite(real) if name == "reward" else np.isnan(real)
            if (bad := np.flatnonzero(matters & unusable.reshape(len(real), -1).any(1))).size:
                raise ValueError(f"transition {bad[0]} has {name} = {np.atleast_1d(leaf)[bad[0]]}")
    if batch.probability is not None:
        possible = (batch.probability > 0) & (batch.probability <= 1)
        if (bad := np.flatnonzero(valid & ~possible)).size:
            raise ValueError(f"transition {bad[0]} has probability = {batch.probability[bad[0]]}")
    columns = [("action", batch.action, spec.num_actions)]
    if batch.next_action is not None:
        given = np.where(batch.next_action == _MISSING, 0, batch.next_action)
        columns.append(("next_action", given, spec.num_actions))
    for name in ("obs", "next_obs"):
        for space, leaf in zip(spec.spaces, jax.tree.leaves(getattr(batch, name)), strict=True):
            if isinstance(space, Discrete):
                columns.append((name, leaf, np.array(space.size)))  # type: ignore[arg-type]
    for name, values, size in columns:
        if (wrong := np.argwhere(np.atleast_1d((values < 0) | (values >= size)))).size:
            step = wrong[0][0]
            raise ValueError(
                f"transition {step} has {name} = {np.atleast_1d(values)[step]}, but the spec "
                f"allows 0 to {size - 1}"
            )


def with_next_actions(batch: Transition) -> Transition:
    given = np.full(len(batch.action), _MISSING) if batch.next_action is None else batch.next_action
    following = np.where(batch.truncated, _MISSING, np.append(batch.action[1:], [_MISSING]))
    for now, then in zip(*map(jax.tree.leaves, (batch.obs, batch.next_obs)), strict=True):
        following[:-1][(now[1:] != then[:-1]).any(tuple(range(1, now.ndim)))] = _MISSING
    actions = np.where(given != _MISSING, given, np.where(batch.terminated, 0, following))
    if (actions == _MISSING).any():
        step = (actions == _MISSING).argmax()
        raise ValueError(f"transition {step} needs a next_action: nothing that follows it shows a'")
    return batch._replace(next_action=actions)
