"""The container of checkpoints and saved agents: `.npz` with a JSON manifest, and no pickle."""

import json
import zipfile
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from jsarsa.core.arrays import portable
from jsarsa.storage import format_1
from jsarsa.storage.files import replacing

FORMAT_VERSION = 2
FORMATS = range(1, FORMAT_VERSION + 1)


class DamagedFile(ValueError):
    pass


class Contents(NamedTuple):
    manifest: dict[str, Any]
    arrays: dict[str, Any]


def write(path: Path, manifest: dict[str, Any], arrays: dict[str, Any]) -> None:
    text = json.dumps({"format": FORMAT_VERSION, **manifest}).encode()
    plain: dict[str, Any] = {name: portable(leaf) for name, leaf in arrays.items()}
    with replacing(path) as draft, draft.open("wb") as file:
        np.savez(file, manifest=np.frombuffer(text, np.uint8), **plain)


def read(path: Path, kind: str, *, manifest_only: bool = False) -> Contents:
    """Return what a file of any format holds, as the current format would hold it."""
    with path.open("rb") as file:
        try:
            members = np.lib.npyio.NpzFile(file, allow_pickle=False)
            manifest = json.loads(members["manifest"].tobytes())
            version, found = manifest["format"], manifest["kind"]
            names = [] if manifest_only else [name for name in members if name != "manifest"]
            arrays = {name: members[name] for name in names}
        except (zipfile.BadZipFile, KeyError, ValueError, EOFError, OSError, RuntimeError) as error:
            raise DamagedFile(f"{path} is damaged, or is not jsarsa's: {error}") from error
    if version not in FORMATS:
        raise ValueError(f"{path} has format {version!r}; upgrade jsarsa to read it")
    if found != kind:
        raise ValueError(f"{path} is a saved {found!r}, and not the {kind} that is needed")
    return Contents(*format_1.migrated(manifest, arrays) if version == 1 else (manifest, arrays))
