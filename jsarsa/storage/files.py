"""Writing a file so that a whole one is there at every moment."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import filelock

DRAFT = ".writing-"


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Give a path to write to, which takes the place of `path` only once it is whole."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=f"{DRAFT}{path.name}-") as folder:
        draft = Path(folder, path.name)
        yield draft
        with draft.open("r+b") as file:
            os.fsync(file.fileno())
        draft.replace(path)


def remove_drafts(folder: Path, name: str | None = None) -> None:
    """Remove what a killed job left of its writes to the file `name`, or to any."""
    for entry in folder.iterdir():
        if entry.name.startswith(DRAFT) and (name is None or entry.name[:-9] == DRAFT + name):
            shutil.rmtree(entry)


@contextmanager
def locked(lock_file: Path, what: Path) -> Iterator[None]:
    """Keep other jobs from `what`. The system frees the lock however this process ends."""
    lock = filelock.FileLock(lock_file, blocking=False)
    try:
        lock.acquire()
    except filelock.Timeout:
        raise ValueError(f"another job is writing to {what}") from None
    try:
        yield
    finally:
        lock.release()
