"""A study: what an experiment file describes."""

import dataclasses
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import jax

from jsarsa.agents.base import Agent
from jsarsa.cli.contenders import spread
from jsarsa.cli.objects import Builder, canonical
from jsarsa.cli.sweeps import build_sweep
from jsarsa.core.checks import check_count, check_type
from jsarsa.core.names import matching
from jsarsa.core.text import read_text
from jsarsa.envs.finite import Finite
from jsarsa.envs.grids import GridWorld
from jsarsa.envs.maps import MAX_MAP_CHARACTERS
from jsarsa.execution.job import make_budget, make_loop
from jsarsa.studies.paths import at_point, check_contender
from jsarsa.studies.points import expand, labelled_points

SECTIONS = ("description", "seed", "env", "agent", "agents", "train", "sweep")
TRAIN_OPTIONS = (
    *("episodes", "steps", "runs", "num_envs", "window", "max_steps"),
    *("evaluate_every", "evaluate_episodes", "checkpoint_seconds"),
)
EVALUATED_EPISODES = 2000
"""Enough for a setting's mean. With many runs, more would cost more than the training."""
UNNAMED = ""
"""The name of the agent in a file with no `[agents]`."""


class Entry(NamedTuple):
    """An agent and its sweep, which may be None; then both as resolved tables."""

    agent: Agent
    sweep: Any
    table: dict[str, Any]
    sweep_table: Any

    @property
    def settings(self) -> Any:
        return self.sweep or [{}]


@dataclasses.dataclass(frozen=True)
class Study:
    """`resolved` is the file again, with defaults written out and a map's text in place."""

    entries: dict[str, Entry]
    env: Any
    options: dict[str, Any]
    resolved: dict[str, Any]

    @property
    def key(self) -> jax.Array:
        return jax.random.key(self.resolved["seed"])

    @property
    def compares(self) -> bool:
        return UNNAMED not in self.entries

    @property
    def is_single(self) -> bool:
        return not self.compares and self.sweep is None

    @property
    def agent(self) -> Agent:
        return self.entries[UNNAMED].agent

    @property
    def sweep(self) -> Any:
        return self.entries[UNNAMED].sweep

    @property
    def has_episodes(self) -> bool:
        entry = next(iter(self.entries.values()))
        envs = (at_point(entry.agent, self.env, point)[1] for point in expand(entry.settings))
        return not all(map(is_continuing, envs))

    @classmethod
    def build(
        cls, settings: Mapping[str, Any], folder: Path, modules: Collection[str] | None
    ) -> Study:
        """Check and build everything. Maps are found in `folder`, and modules as `Builder` says."""
        given, builder = spread(canonical(settings, SECTIONS, "the file")), Builder(modules, folder)
        needed = ("env", "agents" if "agents" in given else "agent", "train")
        if missing := [name for name in needed if name not in given]:
            raise ValueError(f"the file has no [{missing[0]}] section")
        env, env_table = builder.build(_with_map_text(given["env"], folder), "env")
        outside = [f"train.{name}" for name in TRAIN_OPTIONS]
        outside += [f"env.{name}" for name in env_table if name != "type"]

        def entry(where: str, table: Any, grid: Any) -> Entry:
            agent, table = builder.build(table, where, "Sarsa", outside)
            check_type(where, agent, Agent)
            sweep, grid = (None, None) if grid is None else build_sweep(grid, agent, env, builder)
            return Entry(agent, sweep, table, grid)

        entries: dict[str, Entry] = {}
        for name, table in given.get("agents", {}).items():
            grid = table.pop("sweep", None)
            entries[name] = entry(f"agents.{name}", table, grid)
            check_contender(name, entries[name].settings)
        entries = entries or {UNNAMED: entry("agent", given["agent"], given.get("sweep"))}

        train = {"runs": 1} | canonical(given["train"], TRAIN_OPTIONS, "[train]")
        train["runs"] = check_count("runs", train["runs"])
        options = {
            "evaluate_episodes": min(max(EVALUATED_EPISODES // train["runs"], 1), 100)
        } | train
        resolved = {
            "description": str(given.get("description", "")),
            "seed": check_count("seed", given.get("seed", 0), 0, 2**31 - 1),
            "env": env_table,
            # Left out, `evaluate_episodes` follows the runs as they are added.
            "train": options if "evaluate_every" in train else train,
        }
        study = cls(entries, env, options, resolved | _agent_tables(entries))
        if "evaluate_every" in options and not study.is_single:
            raise ValueError("evaluate_every is for a single setting, and not for a sweep")
        for one in entries.values():
            for point in labelled_points(one.settings)[0]:
                _check_point(*at_point(one.agent, env, point), options)
        return study


def is_continuing(env: Any) -> bool:
    return isinstance(env, Finite) and not env.truncates and (env.outcomes.successor >= 0).all()


def _agent_tables(entries: dict[str, Entry]) -> dict[str, Any]:
    def sweep(entry: Entry) -> dict[str, Any]:
        return {} if entry.sweep is None else {"sweep": entry.sweep_table}

    if UNNAMED in entries:
        return {"agent": entries[UNNAMED].table} | sweep(entries[UNNAMED])
    return {"agents": {name: entry.table | sweep(entry) for name, entry in entries.items()}}


def _check_point(agent: Agent, env: Any, options: Mapping[str, Any]) -> None:
    """Raise now what training would, so that a faulty study leaves no folder behind."""
    loop = make_loop(agent, env, options.get("num_envs"))
    make_budget(loop, *map(options.get, ("steps", "episodes", "window", "max_steps")))
    for name in ("evaluate_episodes", "evaluate_every"):
        check_count(name, options.get(name, 1))
    with jax.disable_jit(False):
        _first_state.eval_shape(loop)


@jax.jit
def _first_state(loop: Any) -> Any:
    return loop.agent.epsilon(loop.init(jax.random.key(0), steps=1).agent)


def _with_map_text(table: Any, folder: Path) -> Any:
    """Replace a map's path by its text, so that a stored study needs no other file."""
    if not isinstance(table, Mapping):
        return table
    table = canonical(table, ["type", "path"], "env", others=True)
    if not (matching(str(table.get("type")), ["GridWorld.from_file"]) and "path" in table):
        return table
    path = folder / str(table.pop("path"))
    GridWorld.from_file(path)  # So that an error names the file.
    return table | {"type": "GridWorld.from_text", "text": read_text(path, MAX_MAP_CHARACTERS)}
