"""The `[agents]` of an experiment file, and what `[agent]` and `[sweep]` give to all of them."""

import copy
from collections.abc import Mapping
from typing import Any

from jsarsa.cli.objects import canonical
from jsarsa.cli.sweeps import flat_paths
from jsarsa.core.names import matching


def spread(settings: dict[str, Any]) -> dict[str, Any]:
    """Return `settings` with the shared tables written into each named agent's."""
    given = canonical(settings, ["agent", "agents", "sweep"], "the file", others=True)
    if "agents" not in given:
        return settings
    named, shared, grid = given["agents"], given.pop("agent", {}), given.pop("sweep", None)
    if not (isinstance(named, Mapping) and named):
        raise ValueError("[agents] must hold a table for each name, such as [agents.Sarsa]")
    agents = {}
    for name, table in named.items():
        own = canonical(table, ["sweep"], f"agents.{name}", others=True)
        sweep = own.pop("sweep", grid)
        if isinstance(sweep, Mapping) and isinstance(grid, Mapping):
            sweep = _overlaid(flat_paths(grid), flat_paths(sweep))
        agents[name] = copy.deepcopy(_overlaid(shared, own) | ({"sweep": sweep} if sweep else {}))
    return given | {"agents": agents}


def _overlaid(shared: Any, own: Any) -> Any:
    """A table that names its own type replaces the shared one. Any other changes it."""
    shared = {"type": shared} if isinstance(shared, str) else shared
    if not (isinstance(own, Mapping) and isinstance(shared, Mapping)) or matching("type", own):
        return own
    merged = dict(shared)
    for name, value in own.items():
        name = matching(name, shared) or name
        merged[name] = _overlaid(shared.get(name), value)
    return merged
