"""The folder that holds a study: its settings, checkpoints and results."""

import importlib.metadata
import json
import platform
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Any

import filelock
import jax
import tomli_w

from jsarsa.cli.sources import read_toml
from jsarsa.training.archive import FORMAT_VERSION, replacing

LIBRARIES = ("jsarsa", "jax", "jaxlib", "optax", "numpy")
FIGURES = ("curves.png", "policy.png", "sensitivity.png", "heat-map.png")
_LOCK, _DRAFTS = ".lock", ".writing-"


class Folder:
    """Among several processes, only the first writes."""

    def __init__(self, path: Path) -> None:
        self.path, self.writes = path, jax.process_index() == 0
        self.settings, self.versions = path / "settings.toml", path / "versions.json"
        self.checkpoints, self.start = path / "checkpoints", path / "start.npz"
        self.results, self.summary = path / "results.nc", path / "summary.csv"
        self.agents = path / "agents.npz"

    @classmethod
    def unused(cls, name: str) -> "Folder":
        candidates = (Path("results", name if n == 1 else f"{name}-{n}") for n in count(1))
        return cls(next(path for path in candidates if not path.exists()))

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keep other jobs out. The system frees the lock however this process ends."""
        if not self.writes:
            yield
            return
        lock = filelock.FileLock(self.path / _LOCK, blocking=False)
        try:
            lock.acquire()
        except filelock.Timeout:
            raise ValueError(f"another job is writing to {self.path}") from None
        try:
            for place in (self.path, self.checkpoints) if self.versions.exists() else ():
                for draft in place.glob(f"{_DRAFTS}*"):  # Left by a job that was killed.
                    shutil.rmtree(draft)
            yield
        finally:
            lock.release()

    def check_free(self, overwrite: bool) -> None:
        if not self.writes or not self.path.exists():
            return
        if not (self.settings.exists() and self.versions.exists()):
            ours = (_LOCK, _DRAFTS, self.versions.name)
            if any(not entry.name.startswith(ours) for entry in self.path.iterdir()):
                raise ValueError(f"{self.path} holds other files; choose a new or empty folder")
        elif not overwrite:
            raise ValueError(
                f"{self.path} already holds a study: continue it with `jsarsa resume`, choose "
                "another --out, or replace it with --overwrite"
            )

    def create(self, resolved: dict[str, Any], start: bytes | None) -> None:
        """Begin a study, in place of any earlier one. Files that are not a study's are kept."""
        if not self.writes:
            return
        figures = (self.path / name for name in FIGURES)
        parts = (
            file
            for end in ("npz", "npz.previous")
            for file in self.checkpoints.glob(f"part-*.{end}")
        )
        for file in (self.results, self.summary, self.agents, self.start, *figures, *parts):
            file.unlink(missing_ok=True)
        versions = {name: importlib.metadata.version(name) for name in LIBRARIES}
        about = {"python": platform.python_version(), "device": jax.devices()[0].device_kind}
        text = json.dumps({"format": FORMAT_VERSION, **versions, **about}, indent=2) + "\n"
        settings = tomli_w.dumps(resolved, multiline_strings=True)
        for file, content in (
            (self.versions, text.encode()),
            (self.start, start),
            (self.settings, settings.encode()),
        ):
            if content is not None:
                with replacing(file) as draft:
                    draft.write_bytes(content)

    def read_settings(self) -> dict[str, Any]:
        if not (self.settings.is_file() and self.versions.is_file()):
            raise ValueError(f"{self.path} holds no study; `jsarsa run ... --out` makes one")
        if (version := json.loads(self.versions.read_bytes()).get("format")) != FORMAT_VERSION:
            raise ValueError(f"{self.path} has format {version!r}; upgrade jsarsa to read it")
        return read_toml(self.settings)

    def check_finished(self) -> None:
        self.read_settings()
        if not self.results.exists():
            raise ValueError(f"the study in {self.path} is unfinished; run `jsarsa resume` on it")
