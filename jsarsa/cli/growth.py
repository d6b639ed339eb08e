"""Telling whether one study holds all of another."""

from collections.abc import Hashable, Mapping
from typing import Any

from jsarsa.cli.study import Study
from jsarsa.studies.points import expand

_FREE = ("runs", "checkpoint_seconds", "evaluate_episodes")


def marks(study: Study, name: str) -> list[Hashable]:
    """Return each point's whole agent and environment, however the file came to name them."""
    entry, found = study.entries[name], []
    for point in expand(entry.sweep_table or [{}]):
        tables = {"agent": entry.table, "env": study.resolved["env"]}
        for path in sorted(point, key=len):
            names = path.split(".")
            tables = _with(tables, names if names[0] == "env" else ["agent", *names], point[path])
        found.append(_frozen(tables))
    return found


def _with(table: Any, names: list[str], value: Any) -> Any:
    if not names:
        return value
    table = table if isinstance(table, Mapping) else {"": table}
    return {**table, names[0]: _with(table.get(names[0]), names[1:], value)}


def _frozen(value: Any) -> Hashable:
    if isinstance(value, Mapping):
        return frozenset((name, _frozen(inner)) for name, inner in value.items())
    return tuple(map(_frozen, value)) if isinstance(value, list) else value


def check_growth(old: Study, new: Study, *, started: bool) -> None:
    def refuse(problem: str) -> None:
        raise ValueError(f"resume can only add runs, settings and agents, but {problem}")

    before, after = (study.options | {"seed": study.resolved["seed"]} for study in (old, new))
    free = _FREE[:2] if "evaluate_every" in before else _FREE
    for name in before | after:
        if name not in free and before.get(name) != after.get(name):
            refuse(f"{name} would change from {before.get(name)} to {after.get(name)}")
    if after["runs"] < before["runs"]:
        refuse(f"the study has {before['runs']:,} runs already; --runs gives the new total")
    if old.compares != new.compares:
        refuse("only one of the two studies has [agents]")
    for name, entry in old.entries.items():
        if name not in new.entries:
            refuse(f"the agent {name!r} would be dropped")
        kept = set(marks(new, name))
        for point, mark in zip(expand(entry.sweep_table or [{}]), marks(old, name), strict=True):
            if mark not in kept:
                what = " ".join([name, *(f"{path}={x}" for path, x in point.items())]).strip()
                refuse(f"the stored setting {what} would be changed or dropped".replace("  ", " "))
    if started:
        refuse("this study began from another's agents, and there are no more of those")
    if "evaluate_every" in before and "episodes" in before:
        refuse("with evaluate_every and episodes, the slowest run decides every run's evaluations")
