"""Where a study's settings come from: presets, files, maps, Gymnasium ids and `--set`."""

import re
import tomllib
from collections.abc import Sequence
from importlib import resources
from pathlib import Path
from typing import Any

from jsarsa.agents.defaults import default_agent
from jsarsa.cli.contenders import spread
from jsarsa.cli.objects import Builder, as_table
from jsarsa.cli.study import SECTIONS, TRAIN_OPTIONS
from jsarsa.core.names import matching, suggestion
from jsarsa.core.text import read_text
from jsarsa.envs.grids import GridWorld
from jsarsa.envs.maps import MAX_MAP_CHARACTERS
from jsarsa.host.environment import HostEnvironment

MAP_STEPS_PER_CELL = 20_000
_RIVALS = {"steps": ["episodes"], "episodes": ["steps", "window"]}


def presets() -> dict[str, str]:
    """Return the text of each preset, by name."""
    files = sorted((resources.files("jsarsa.cli") / "presets").iterdir(), key=lambda f: f.name[:-5])
    return {file.name.removesuffix(".toml"): file.read_text("utf-8") for file in files}


def preset(name: str) -> str:
    known = presets()
    if (found := matching(name, known)) is None:
        raise ValueError(
            f"{name!r} is neither a file nor a preset, nor a Gymnasium id like Taxi-v4; "
            f"{suggestion(name, known)}"
        )
    return known[found]


def is_gymnasium_id(source: str) -> bool:
    return re.search(r"-v\d+$", source) is not None


def first_guess(name: str, changes: Sequence[str] = ()) -> dict[str, Any]:
    """Return a study of the default agent, for the environment as `changes` leave it."""
    settings: dict[str, Any] = {"env": {"type": "from_gymnasium", "env": name}}
    for change in changes:
        if matching(change.partition(".")[0].strip(), ["env"]):
            override(settings, change)
    env = Builder(None).build(settings["env"], "env")[0]
    agent, on_host = default_agent(env), isinstance(env, HostEnvironment)
    train = {
        "steps": 1_000_000,
        "num_envs": 1 if agent.sparse else 32,
        "runs": 1 if on_host else 10,
    }
    description = f"The default agent on {name}"
    return {"description": description, **settings, "agent": as_table(agent), "train": train}


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(read_text(path, 2 * MAX_MAP_CHARACTERS))
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{path}: {error}") from None


def read_source(source: str, changes: Sequence[str] = ()) -> dict[str, Any]:
    """Return the settings of an experiment file, a text map, a preset or a Gymnasium id."""
    if Path(source).is_file():
        settings = _read_file(Path(source))
    elif is_gymnasium_id(source):
        settings = first_guess(source, changes)
    else:
        settings = tomllib.loads(preset(source))
    return with_changes(settings, changes)


def with_changes(settings: dict[str, Any], changes: Sequence[str]) -> dict[str, Any]:
    settings = spread(settings)
    for change in changes:
        override(settings, change)
    return settings


def _read_file(path: Path) -> dict[str, Any]:
    if path.suffix.lower() == ".toml":
        return read_toml(path)
    grid, settings = GridWorld.from_file(path), tomllib.loads(preset("maze"))
    settings["description"] = path.name
    settings["env"] = {"type": "GridWorld.from_file", "path": path.name}
    # Starting above every return makes the agent try everything.
    settings["agent"]["q"]["initial"] = max(0.0, float(grid.outcomes.reward.max()))
    settings["train"]["steps"] = MAP_STEPS_PER_CELL * min(max(grid.cells.size, 50), 50_000)
    return settings


def parsed(assignment: str, option: str) -> tuple[str, Any]:
    """Read `path=value`. A value that is not TOML is text."""
    path, equals, text = (part.strip() for part in assignment.partition("="))
    if not (path and equals):
        raise ValueError(f"{option} takes path=value, such as q.step_size=0.2; got {assignment!r}")
    try:
        return path, tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        return path, text


def override(settings: dict[str, Any], assignment: str) -> None:
    """Apply one `path=value`. A path starts in the agent, or in each, unless it names a section."""
    path, value = parsed(assignment, "--set")
    names = path.split(".")
    if not matching(names[0], SECTIONS):
        names.insert(0, "train" if matching(path, TRAIN_OPTIONS) else "agent")
    section, places = names[0].lower(), [names]
    if section in ("agent", "sweep") and "agents" in settings:
        places = [["agents", name, *names[section == "agent" :]] for name in settings["agents"]]
    elif section == "agents" and len(names) > 2:
        known = settings.get("agents", ())
        if not matching(names[1], known):
            raise ValueError(f"no agent is called {names[1]!r}; {suggestion(names[1], known)}")
    for place in places:
        depth = 3 if place[0].lower() == "agents" else 1
        if len(place) > depth and place[depth - 1].lower() == "sweep":  # Its keys are paths.
            place = [*place[:depth], ".".join(place[depth:])]
        _assign(settings, place, value, path)


def _assign(settings: dict[str, Any], names: list[str], value: Any, path: str) -> None:
    *outer, last = names
    table = settings
    for name in outer:
        name = name if name in table else matching(name, table) or name
        if isinstance(table.setdefault(name, {}), str):
            table[name] = {"type": table[name]}
        if not isinstance(table := table[name], dict):
            raise ValueError(f"--set {path}: {name} is {table!r}, which has no settings inside it")
    for rival in _RIVALS.get(last.lower(), ()):
        table.pop(matching(rival, table), None)  # type: ignore[arg-type]
    table[matching(last, table) or last] = value
