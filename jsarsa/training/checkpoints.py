"""Saving agents, and the checkpoints from which a job resumes."""

import dataclasses
import hashlib
import json
import time
import warnings
from os import PathLike
from pathlib import Path
from typing import Any

import jax
import numpy as np

from jsarsa.agents.base import Agent
from jsarsa.core.environment import HostEnvironment
from jsarsa.core.module import PyTree, fields
from jsarsa.core.spec import Spec
from jsarsa.training import archive
from jsarsa.training.cluster import wait_for_all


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
    _compare(Path(path), manifest["spec"], describe(spec))
    like = jax.eval_shape(lambda: agent.init(jax.random.key(0), spec, manifest["num_envs"]))
    name, model = next(iter(archive.named(like).items()))
    stored = arrays.get(name, model)
    batch = stored.shape[: max(0, stored.ndim - model.ndim)]
    return jax.device_put(archive.from_numpy(archive.fill(Path(path), arrays, like, batch), like))


def describe(value: Any, path: str = "") -> dict[str, str]:
    """Return settings as text by their dotted names, the same in every process."""
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        found = {path: type(value).__name__}
        for field in fields(value):
            found |= describe(getattr(value, field.name), f"{path}.{field.name}".lstrip("."))
        return found
    if isinstance(value, dict | list | tuple):
        items = value.items() if isinstance(value, dict) else enumerate(value)
        parts = (describe(item, f"{path}.{name}".lstrip(".")) for name, item in items)
        return {name: text for part in parts for name, text in part.items()}
    if isinstance(value, np.ndarray | jax.Array):
        return {path: _digest(archive.to_numpy(value).tobytes())}
    if isinstance(value, HostEnvironment):
        return {path: value.description}
    if isinstance(value, str) and len(value) > 80:
        return {path: _digest(value.encode())}
    if value is None or isinstance(value, str | int | float | np.generic | np.dtype):
        return {path: str(value)}
    return {path: getattr(value, "__name__", type(value).__name__)}


def _digest(data: bytes) -> str:
    return "sha256:" + hashlib.sha256(data).hexdigest()[:16]


def _compare(path: Path, stored: dict[str, str], current: dict[str, str]) -> None:
    # A setting that only `current` has was added by a later release, or follows from another.
    for name, old in stored.items():
        if (new := current.get(name)) != old:
            raise ValueError(
                f"{path} does not match: it was written with {name or 'type'} = "
                f"{json.dumps(old)}, and this has {json.dumps(new)}"
            )


class Checkpoint:
    """A job's file, and the one before it, which has `.previous` added to its name."""

    def __init__(self, path: str | PathLike[str], job: dict[str, str], seconds: float) -> None:
        self.path, self.previous = Path(path), Path(f"{path}.previous")
        self.job, self.seconds = job, seconds
        self.next_time = time.monotonic() + seconds
        self.damaged = False

    def load(self, like: PyTree, runs: int) -> tuple[dict[str, Any], PyTree] | None:
        """Return the progress and runs of the newest good file, or None if there is no file."""
        candidates = [path for path in (self.path, self.previous) if path.exists()]
        for path in candidates:
            try:
                manifest, arrays = archive.read(path, "checkpoint")
            except archive.DamagedFile as error:
                if path == candidates[-1]:
                    raise
                self.damaged = True
                warnings.warn(f"{error}; resuming from {self.previous}", RuntimeWarning, 2)
                continue
            _compare(path, manifest["job"], self.job)
            return manifest["progress"], archive.fill(path, arrays, like, (runs,))
        return None

    @property
    def due(self) -> bool:
        return time.monotonic() >= self.next_time

    def save(self, progress: dict[str, Any], runs: PyTree) -> None:
        if jax.process_index() == 0:
            manifest = {"kind": "checkpoint", "job": self.job, "progress": progress}
            archive.write(self.path, manifest, runs, None if self.damaged else self.previous)
        wait_for_all()
        self.damaged, self.next_time = False, time.monotonic() + self.seconds
