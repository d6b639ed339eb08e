"""The folder that holds a study: its settings, checkpoints and results."""

import importlib.metadata
import json
import platform
import shutil
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import Any

import jax
import tomli_w

from jsarsa.cli.sources import read_toml
from jsarsa.storage.archive import FORMAT_VERSION, FORMATS
from jsarsa.storage.files import DRAFT, locked, remove_drafts, replacing
from jsarsa.storage.format_1 import migrated_settings

LIBRARIES = ("jsarsa", "jax", "jaxlib", "optax", "numpy")
REPORTS = (
    *("summary.csv", "table.tex", "curves.pdf", "sensitivity.pdf"),
    *("curves.png", "policy.png", "cost-to-go.png", "sensitivity.png", "heat-map.png"),
)
PIECE = "piece.toml"
_LOCK, _REPLACEMENT = ".lock", ".replacement-"
# The names that a finished replacement has while the old study goes, and while it moves in.
_READY, _ARRIVING = ".ready", ".arriving"


class Folder:
    """Among several processes, only the first writes.

    A study that is to replace this one is made in a folder inside, and moves in once it is done.
    """

    def __init__(self, path: Path) -> None:
        self.path, self.writes = path, jax.process_index() == 0
        self.settings, self.versions = path / "settings.toml", path / "versions.json"
        self.checkpoints, self.start = path / "checkpoints", path / "start.npz"
        self.results, self.agents = path / "results.nc", path / "agents.npz"
        self.growing = path / "settings.next.toml"

    @classmethod
    def unused(cls, name: str) -> Folder:
        candidates = (Path("results", name if n == 1 else f"{name}-{n}") for n in count(1))
        return cls(next(path for path in candidates if not path.exists()))

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keep other jobs out, and clear up after any that was killed."""
        if not self.writes:
            yield
            return
        with locked(self.path / _LOCK, self.path):
            self._move_in()
            if self.versions.exists():
                remove_drafts(self.path)
            yield

    @contextmanager
    def opened(self) -> Iterator[None]:
        """Lock a study that is there already."""
        self._check_holds_study()
        with self.locked():
            yield

    def _check_holds_study(self) -> None:
        if not self.holds_study:
            raise ValueError(f"{self.path} holds no study; `jsarsa run ... --out` makes one")

    @property
    def holds_study(self) -> bool:
        moving = (self.path / _READY).exists() or (self.path / _ARRIVING).exists()
        return moving or (self.settings.is_file() and self.versions.is_file())

    def check_free(self, overwrite: bool) -> None:
        if not self.writes or not self.path.exists():
            return
        if not self.holds_study:
            half_begun = (self.versions.name, self.start.name) if self.versions.exists() else ()
            ours = (_LOCK, DRAFT, *half_begun)
            if any(not entry.name.startswith(ours) for entry in self.path.iterdir()):
                raise ValueError(f"{self.path} holds other files; choose a new or empty folder")
        elif not overwrite:
            raise ValueError(
                f"{self.path} already holds a study: continue it with `jsarsa resume`, choose "
                "another --out, or replace it with --overwrite"
            )

    def _replacements(self) -> list[Path]:
        return sorted(self.path.glob(f"{_REPLACEMENT}[0-9]*"))

    def begin(self, resolved: dict[str, Any], start: bytes | None, stage: int) -> None:
        """Set a study up here, or as the replacement of the one that is here."""
        if not self.writes:
            return
        place = self
        if self.holds_study:
            number = max(
                (int(path.name.rpartition("-")[2]) for path in self._replacements()), default=0
            )
            place = Folder(self.path / f"{_REPLACEMENT}{number + 1:06}")
        place.start.unlink(missing_ok=True)
        versions = {name: importlib.metadata.version(name) for name in LIBRARIES}
        about = {"python": platform.python_version(), "device": jax.devices()[0].device_kind}
        text = json.dumps({"format": FORMAT_VERSION, "stage": stage, **versions, **about}, indent=2)
        settings = tomli_w.dumps(resolved, multiline_strings=True)
        for file, content in (
            (place.versions, f"{text}\n".encode()),
            (place.start, start),
            (place.settings, settings.encode()),
        ):
            if content is not None:
                with replacing(file) as draft:
                    draft.write_bytes(content)

    def newest(self) -> Folder:
        """Return the study that was begun last: this one, or one that is to replace it."""
        begun = [folder for folder in map(Folder, self._replacements()) if folder.holds_study]
        return begun[-1] if begun else self

    def adopt(self, replacement: Folder) -> None:
        """Put a finished study in this one's place. Files that are not a study's are kept."""
        if self.writes and replacement is not self:
            replacement.path.rename(self.path / _READY)
            self._move_in()

    def _move_in(self) -> None:
        """Each step can be repeated, so a job that is killed here loses nothing."""
        ready, arriving = self.path / _READY, self.path / _ARRIVING
        if ready.exists():
            self._remove_study()
            for path in self._replacements():
                shutil.rmtree(path)
            ready.rename(arriving)
        if arriving.exists():
            for file in [path for path in arriving.rglob("*") if path.is_file()]:
                target = self.path / file.relative_to(arriving)
                target.parent.mkdir(parents=True, exist_ok=True)
                file.replace(target)
            shutil.rmtree(arriving)

    def piece_files(self) -> list[Path]:
        """Return the records of the study's jobs, from the oldest."""
        return [*self.checkpoints.glob(PIECE), *sorted(self.checkpoints.glob(f"job-*/{PIECE}"))]

    def piece_place(self, taken: Collection[Path]) -> Path:
        return next(x for n in count(1) if (x := self.checkpoints / f"job-{n:05}") not in taken)

    def write_toml(self, path: Path, content: dict[str, Any]) -> None:
        if self.writes:
            with replacing(path) as draft:
                draft.write_bytes(tomli_w.dumps(content, multiline_strings=True).encode())

    def finish_growing(self, *, keep_agents: bool) -> None:
        """Make the larger study the folder's own, now that its results are written."""
        for name in (*REPORTS, *[self.agents.name] * (not keep_agents)):
            (self.path / name).unlink(missing_ok=True)
        about = self._about() | {"format": FORMAT_VERSION, "stage": self.stage}
        self.growing.replace(self.settings)
        with replacing(self.versions) as draft:
            draft.write_text(json.dumps(about, indent=2) + "\n")

    def _remove_study(self) -> None:
        reports, pieces = [self.path / name for name in REPORTS], self.piece_files()
        places = {self.checkpoints, *(file.parent for file in pieces)}
        ends = ("", ".previous", ".next", ".lock")
        parts = [file for end in ends for one in places for file in one.glob(f"part-*.npz{end}")]
        results = self.results, self.agents, self.start, self.growing
        for file in (*results, *reports, *parts, *pieces, self.settings, self.versions):
            file.unlink(missing_ok=True)
        for place in places - {self.checkpoints}:
            with suppress(OSError):  # It holds something else.
                place.rmdir()

    def abandon(self) -> None:
        """Take back a study that was refused before it had saved anything."""
        if self.writes and not any(self.checkpoints.rglob("*.npz")):
            self._remove_study()
            for folder in (self.checkpoints, self.path):
                with suppress(OSError):  # It is not empty, or not there.
                    folder.rmdir()

    def _about(self) -> dict[str, Any]:
        self._check_holds_study()
        about = json.loads(self.versions.read_bytes())
        if (version := about.get("format")) not in FORMATS:
            raise ValueError(f"{self.path} has format {version!r}; upgrade jsarsa to read it")
        return about

    @property
    def stage(self) -> int:
        """The number of studies that led to this one through `--start`."""
        return self._about().get("stage", int(self.start.exists()))  # Format 1 knew only 0 and 1.

    def read_settings(self) -> dict[str, Any]:
        version, settings = self._about()["format"], read_toml(self.settings)
        return migrated_settings(settings) if version == 1 else settings

    def check_finished(self) -> None:
        self.read_settings()
        if not self.results.exists():
            raise ValueError(f"the study in {self.path} is unfinished; run `jsarsa resume` on it")
