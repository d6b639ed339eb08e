"""Saving and loading agents."""

from os import PathLike
from pathlib import Path
from typing import Any

import jax

from jsarsa.agents.base import Agent
from jsarsa.core.spec import Spec
from jsarsa.training import archive
from jsarsa.training.description import check_matches, describe


def save(path: str | PathLike[str], state: Any, *, overwrite: bool = False) -> None:
    """Write an agent's state, or `result.state` with its axis of runs, to one file."""
    if not hasattr(state, "num_envs"):
        raise TypeError(f"save takes an agent's state, such as result.state; got {type(state)}")
    if Path(path).exists() and not overwrite:
        raise FileExistsError(f"{path} exists; pass overwrite=True to replace it")
    manifest = {"kind": "agent", "spec": describe(state.spec), "num_envs": state.num_envs}
    archive.write(Path(path), manifest, state)


def load(path: str | PathLike[str], agent: Agent, spec: Spec) -> Any:
    """Read a state that `save` wrote for an agent of the same structure. No code is run."""
    manifest, arrays = archive.read(Path(path), "agent")
    check_matches(Path(path), manifest["spec"], describe(spec))
    like = jax.eval_shape(lambda: agent.init(jax.random.key(0), spec, manifest["num_envs"]))
    name, model = next(iter(archive.named(like).items()))
    stored = arrays.get(name, model)
    batch = stored.shape[: max(0, stored.ndim - model.ndim)]
    return jax.device_put(archive.from_numpy(archive.fill(Path(path), arrays, like, batch), like))
