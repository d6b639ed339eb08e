"""A study: what an experiment file describes."""

import dataclasses
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import jax

from jsarsa.agents.base import Agent
from jsarsa.cli.objects import Builder, canonical
from jsarsa.cli.sweeps import build_sweep
from jsarsa.core.checks import check_count, check_type
from jsarsa.core.names import matching
from jsarsa.core.text import read_text
from jsarsa.envs.grids import GridWorld
from jsarsa.envs.maps import MAX_MAP_CHARACTERS
from jsarsa.execution.job import make_budget, make_loop
from jsarsa.studies.paths import at_point
from jsarsa.studies.points import expand

SECTIONS = ("description", "seed", "env", "agent", "train", "sweep")
TRAIN_OPTIONS = (
    *("episodes", "steps", "runs", "num_envs", "window", "max_steps"),
    *("evaluate_every", "evaluate_episodes", "checkpoint_seconds"),
)
EVALUATED_EPISODES = 2000
"""Enough for a setting's mean. With many runs, more would cost more than the training."""


@dataclasses.dataclass(frozen=True)
class Study:
    """`resolved` is the file again, with defaults written out and a map's text in place."""

    agent: Agent
    env: Any
    options: dict[str, Any]
    sweep: Any
    resolved: dict[str, Any]

    @property
    def key(self) -> jax.Array:
        return jax.random.key(self.resolved["seed"])

    @classmethod
    def build(
        cls, settings: Mapping[str, Any], folder: Path, modules: Collection[str] | None
    ) -> Study:
        """Check and build everything. Maps are found in `folder`, and modules as `Builder` says."""
        given, builder = canonical(settings, SECTIONS, "the file"), Builder(modules, folder)
        if missing := [name for name in ("env", "agent", "train") if name not in given]:
            raise ValueError(f"the file has no [{missing[0]}] section")
        env, env_table = builder.build(_with_map_text(given["env"], folder), "env")
        outside = [f"train.{name}" for name in TRAIN_OPTIONS]
        outside += [f"env.{name}" for name in env_table if name != "type"]
        agent, agent_table = builder.build(given["agent"], "agent", "Sarsa", outside)
        check_type("agent", agent, Agent)
        options = {"runs": 1} | canonical(given["train"], TRAIN_OPTIONS, "[train]")
        share = EVALUATED_EPISODES // check_count("runs", options["runs"])
        options.setdefault("evaluate_episodes", min(max(share, 1), 100))
        resolved = {
            "description": str(given.get("description", "")),
            "seed": check_count("seed", given.get("seed", 0), 0, 2**31 - 1),
            **{"env": env_table, "agent": agent_table, "train": options},
        }
        sweep = None
        if "sweep" in given:
            if "evaluate_every" in options:
                raise ValueError("evaluate_every is for a single setting, and not for a sweep")
            sweep, resolved["sweep"] = build_sweep(given["sweep"], agent, env, builder)
        for point in [{}] if sweep is None else expand(sweep):
            _check_point(*at_point(agent, env, point), options)
        return cls(agent, env, options, sweep, resolved)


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
