"""Pytrees as NumPy arrays, and back."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jsarsa.core.module import PyTree


def is_key(leaf: Any) -> bool:
    return hasattr(leaf, "dtype") and jax.dtypes.issubdtype(leaf.dtype, jax.dtypes.prng_key)


def to_numpy(leaf: Any) -> np.ndarray:
    return np.asarray(jax.random.key_data(leaf) if is_key(leaf) else leaf)


def numpy_shape(leaf: Any) -> tuple[int, ...]:
    return jax.eval_shape(jax.random.key_data, leaf).shape if is_key(leaf) else leaf.shape


def portable(leaf: Any) -> np.ndarray:
    """Widen bfloat16 and its kin, which NumPy alone cannot read."""
    array = to_numpy(leaf)
    exotic = array.dtype.type.__module__ != "numpy" and jnp.issubdtype(array.dtype, jnp.floating)
    return array.astype(np.float32) if exotic else array


def in_dtype_of(model: Any, array: np.ndarray) -> np.ndarray:
    """Undo `portable`. Raw bytes are taken as they are."""
    if is_key(model):
        return array
    raw = array.dtype.type is np.void
    return array.view(model.dtype) if raw else array.astype(model.dtype, copy=False)


def with_keys(tree: PyTree, like: PyTree) -> PyTree:
    """Undo `to_numpy` for the leaves that are keys in `like`."""

    def restore(array: Any, model: Any) -> Any:
        return jax.random.wrap_key_data(array, dtype=model.dtype) if is_key(model) else array

    return jax.tree.map(restore, tree, like)


def dotted(*names: Any) -> str:
    return ".".join(str(name) for name in names if name != "")


def named(tree: PyTree, prefix: str = "") -> dict[str, Any]:
    return {
        dotted(prefix, jax.tree_util.keystr(path, simple=True, separator=".")): leaf
        for path, leaf in jax.tree.leaves_with_path(tree)
    }
