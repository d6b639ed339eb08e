"""A study: what an experiment file describes."""

import dataclasses
import tomllib
from collections.abc import Collection, Mapping, Sequence
from importlib import resources
from pathlib import Path
from typing import Any

import jax

from jsarsa.agents.base import Agent
from jsarsa.cli.objects import Builder, canonical
from jsarsa.core.checks import check_count, check_type, suggestion
from jsarsa.envs.grids import GridWorld
from jsarsa.envs.maps import MAX_MAP_CHARACTERS, read_text
from jsarsa.training.job import make_budget, make_loop
from jsarsa.training.points import at_point, field_named, matching
from jsarsa.training.sweep import expand

SECTIONS = ("description", "seed", "env", "agent", "train", "sweep")
TRAIN_OPTIONS = (
    *("episodes", "steps", "runs", "num_envs", "window", "max_steps"),
    *("evaluate_every", "evaluate_episodes", "checkpoint_seconds"),
)
MAP_STEPS_PER_CELL = 20_000


def presets() -> dict[str, str]:
    """Return the text of each preset, by name."""
    files = sorted((resources.files("jsarsa.cli") / "presets").iterdir(), key=lambda f: f.name[:-5])
    return {file.name.removesuffix(".toml"): file.read_text("utf-8") for file in files}


def preset(name: str) -> str:
    known = presets()
    if (found := matching(name, known)) is None:
        raise ValueError(f"{name!r} is neither a file nor a preset; {suggestion(name, known)}")
    return known[found]


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(read_text(path, 2 * MAX_MAP_CHARACTERS))
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{path}: {error}") from None


def read_source(source: str) -> dict[str, Any]:
    """Return the settings of an experiment file, of a text map, or of a preset."""
    path = Path(source)
    if not path.is_file():
        return tomllib.loads(preset(source))
    if path.suffix.lower() == ".toml":
        return read_toml(path)
    grid, settings = GridWorld.from_file(path), tomllib.loads(preset("maze"))
    settings["description"] = path.name
    settings["env"] = {"type": "GridWorld.from_file", "path": path.name}
    # Starting above every return makes the agent try everything.
    settings["agent"]["q"]["initial"] = max(0.0, float(grid.outcomes.reward.max()))
    settings["train"]["steps"] = MAP_STEPS_PER_CELL * min(max(grid.cells.size, 50), 50_000)
    return settings


def override(settings: dict[str, Any], assignment: str) -> None:
    """Apply one `path=value`. A path starts in the agent unless it names a section."""
    path, equals, text = (part.strip() for part in assignment.partition("="))
    if not (path and equals):
        raise ValueError(f"--set takes path=value, such as q.step_size=0.2; got {assignment!r}")
    try:
        value = tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        value = text
    *outer, last = path.split(".")
    if not matching([*outer, last][0], SECTIONS):
        outer.insert(0, "train" if matching(path, TRAIN_OPTIONS) else "agent")
    if outer and outer[0].lower() == "sweep":
        outer, last = outer[:1], path.partition(".")[2]
    table = settings
    for name in outer:
        name = matching(name, table) or name
        if isinstance(table.setdefault(name, {}), str):
            table[name] = {"type": table[name]}
        if not isinstance(table := table[name], dict):
            raise ValueError(f"--set {path}: {name} is {table!r}, which has no settings inside it")
    if rival := {"steps": "episodes", "episodes": "steps"}.get(last.lower()):
        table.pop(matching(rival, table), None)  # type: ignore[arg-type]
    table[matching(last, table) or last] = value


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
    ) -> "Study":
        """Check and build everything. Maps are found in `folder`, and modules as `Builder` says."""
        given, builder = canonical(settings, SECTIONS, "the file"), Builder(modules, folder)
        if missing := [name for name in ("env", "agent", "train") if name not in given]:
            raise ValueError(f"the file has no [{missing[0]}] section")
        env, env_table = builder.build(_with_map_text(given["env"], folder), "env")
        agent, agent_table = builder.build(given["agent"], "agent", "Sarsa")
        check_type("agent", agent, Agent)
        options = {"runs": 1, "evaluate_episodes": 100} | canonical(
            given["train"], TRAIN_OPTIONS, "[train]"
        )
        resolved = {
            "description": str(given.get("description", "")),
            "seed": check_count("seed", given.get("seed", 0), 0, 2**31 - 1),
            **{"env": env_table, "agent": agent_table, "train": options},
        }
        sweep = None
        if "sweep" in given:
            if "evaluate_every" in options:
                raise ValueError("evaluate_every is for a single setting, and not for a sweep")
            sweep, resolved["sweep"] = _build_sweep(given["sweep"], agent, env, builder)
        for point in [{}] if sweep is None else expand(sweep):
            _check_point(*at_point(agent, env, point), options)
        return cls(agent, env, options, sweep, resolved)


def _check_point(agent: Agent, env: Any, options: Mapping[str, Any]) -> None:
    """Raise now what training would, so that a faulty study leaves no folder behind."""
    loop = make_loop(agent, env, options.get("num_envs"))
    make_budget(loop, *map(options.get, ("steps", "episodes", "window", "max_steps")))
    for name in ("runs", "evaluate_episodes", "evaluate_every"):
        check_count(name, options.get(name, 1))
    _first_state.eval_shape(loop)


@jax.jit
def _first_state(loop: Any) -> Any:
    return loop.agent.epsilon(loop.init(jax.random.key(0)).agent)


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


def _paths(table: Any, prefix: str = "") -> dict[str, Any]:
    """Undo the nesting that TOML makes of an unquoted `q.step_size = ...`."""
    if not isinstance(table, Mapping):
        raise ValueError(f"[sweep] must be a table of paths, got {table!r}")
    flat: dict[str, Any] = {}
    for key, value in table.items():
        nested = isinstance(value, Mapping) and not matching("type", value)
        flat |= _paths(value, f"{prefix}{key}.") if nested else {prefix + key: value}
    return flat


def _build_sweep(given: Any, agent: Agent, env: Any, builder: Builder) -> tuple[Any, Any]:
    """Build a `[sweep]` grid or `[[sweep]]` points; return them and their resolved form."""

    def owner_of(path: str) -> tuple[Any, str, str]:
        *outer, last = path.split(".")
        in_env = outer[:1] and outer[0].lower() == "env"
        owner, names = (env, ["env"]) if in_env else (agent, [])
        for name in outer[len(names) :]:
            names.append(matching(name, dir(owner)) or name.lower())
            owner = getattr(owner, names[-1], None)
        known = dataclasses.is_dataclass(owner) and matching(last, dir(owner))
        last = field_named(owner, last) if known else last.lower()
        return owner, last, ".".join([*names, last])

    def build(table: Any, grid: bool) -> tuple[dict[str, Any], dict[str, Any]]:
        built, resolved = {}, {}
        for written, values in _paths(table).items():
            owner, last, path = owner_of(written)
            if path in built:
                raise ValueError(f"[sweep] sets {path} twice")
            if grid and not (isinstance(values, list) and values):
                raise ValueError(f"[sweep] {path} needs a list of values to try, got {values!r}")
            pairs = [
                builder.value(owner, last, one, path) for one in (values if grid else [values])
            ]
            built[path], resolved[path] = (
                list(c) if grid else c[0] for c in zip(*pairs, strict=True)
            )
        return built, resolved

    if isinstance(given, Sequence) and not isinstance(given, str) and given:
        points, resolved = zip(*(build(point, False) for point in given), strict=True)
        return list(points), list(resolved)
    return build(given, True)
