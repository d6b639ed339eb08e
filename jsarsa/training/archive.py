"""The file format of checkpoints and saved agents: `.npz` with a JSON manifest, and no pickle."""

import json
import os
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import jax
import numpy as np

from jsarsa.core.module import PyTree

FORMAT_VERSION = 1


class DamagedFile(ValueError):
    pass


def _is_key(leaf: Any) -> bool:
    return jax.dtypes.issubdtype(leaf.dtype, jax.dtypes.prng_key)


def to_numpy(leaf: Any) -> np.ndarray:
    return np.asarray(jax.random.key_data(leaf) if _is_key(leaf) else leaf)


def from_numpy(tree: PyTree, like: PyTree) -> PyTree:
    """Undo `to_numpy`, and the loss of dtypes such as bfloat16 in a file."""

    def restore(array: Any, model: Any) -> Any:
        if _is_key(model):
            return jax.random.wrap_key_data(array, dtype=model.dtype)
        return array.view(model.dtype) if array.dtype.kind == "V" else array.astype(model.dtype)

    return jax.tree.map(restore, tree, like)


def named(tree: PyTree) -> dict[str, Any]:
    pairs = jax.tree.leaves_with_path(tree)
    return {jax.tree_util.keystr(path, simple=True, separator="."): leaf for path, leaf in pairs}


@contextmanager
def replacing(path: Path, backup: Path | None = None) -> Iterator[Path]:
    """Give a path to write to, which takes the place of `path` only once it is whole."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".writing-") as folder:
        draft = Path(folder, path.name)
        yield draft
        with draft.open("r+b") as file:
            os.fsync(file.fileno())
        if backup is not None and path.exists():
            path.replace(backup)
        draft.replace(path)


def write(path: Path, manifest: dict[str, Any], tree: PyTree, backup: Path | None = None) -> None:
    arrays: dict[str, Any] = {name: to_numpy(leaf) for name, leaf in named(tree).items()}
    text = json.dumps({"format": FORMAT_VERSION, **manifest}).encode()
    with replacing(path, backup) as draft, draft.open("wb") as file:
        np.savez(file, allow_pickle=False, manifest=np.frombuffer(text, np.uint8), **arrays)


def read(path: Path, kind: str) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    with path.open("rb") as file:
        try:
            arrays = dict(np.lib.npyio.NpzFile(file, allow_pickle=False))
            manifest = json.loads(arrays.pop("manifest").tobytes())
            version, found = manifest["format"], manifest["kind"]
        except (zipfile.BadZipFile, KeyError, ValueError, EOFError, OSError, RuntimeError) as error:
            raise DamagedFile(f"{path} is damaged, or is not jsarsa's: {error}") from error
    if version != FORMAT_VERSION:
        raise ValueError(f"{path} has format {version!r}; upgrade jsarsa to read it")
    if found != kind:
        raise ValueError(f"{path} is a saved {found!r}, and not the {kind} that is needed")
    return manifest, arrays


def fill(
    path: Path | str, arrays: dict[str, np.ndarray], like: PyTree, batch: tuple[int, ...]
) -> PyTree:
    """Arrange stored arrays in the structure of `like`, each with the leading axes `batch`."""
    wanted = named(like)
    if different := sorted(set(wanted) ^ set(arrays)):
        verb = "lacks" if different[0] in wanted else "has an extra"
        raise ValueError(f"{path} does not match this agent: it {verb} {different[0]}")
    for name, model in wanted.items():
        shape = jax.eval_shape(jax.random.key_data, model).shape if _is_key(model) else model.shape
        if arrays[name].shape != batch + shape:
            raise ValueError(
                f"{path} does not match this agent: {name} has shape {arrays[name].shape}, "
                f"not {batch + shape}"
            )
    return jax.tree.unflatten(jax.tree.structure(like), [arrays[name] for name in wanted])
