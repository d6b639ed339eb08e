"""Applying one point of a sweep."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from jsarsa.core.checks import check_type
from jsarsa.core.module import fields
from jsarsa.core.names import matching
from jsarsa.core.paths import changed
from jsarsa.studies.points import Settings, expand


def at_point(agent: Any, env: Any, point: Mapping[str, Any]) -> tuple[Any, Any]:
    """Apply one point. Paths start in the agent, unless they are `env` or start with `env.`."""
    of_agent, of_env = {}, {}
    for path, value in point.items():
        head, _, rest = path.partition(".")
        if head.lower() != "env":
            of_agent[path] = value
        elif rest:
            of_env[rest] = value
        else:
            env = value
    if of_env and (recipe := getattr(env, "recipe", None)) is not None:
        own = [field.name for field in fields(env)] if dataclasses.is_dataclass(env) else []
        arguments = {name: of_env.pop(name) for name in list(of_env) if not matching(name, own)}
        env = recipe.made(**arguments) if arguments else env
    return changed(agent, of_agent), changed(env, of_env)


def check_contender(name: Any, settings: Settings) -> None:
    if not check_type("an agent's name", name, str).strip():
        raise ValueError("each agent needs a name")
    if any(path.lower().partition(".")[0] == "env" for path in expand(settings)[0]):
        raise ValueError(f"{name} sweeps the environment, which must be the same for all agents")
