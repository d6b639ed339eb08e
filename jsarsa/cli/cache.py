"""JAX's cache of compiled programs, which the commands keep between calls."""

import re
from pathlib import Path

import jax
import platformdirs

CACHE_BYTES = 2**29


def enable() -> None:
    if jax.config.values["jax_compilation_cache_dir"] is None:
        jax.config.update("jax_compilation_cache_dir", platformdirs.user_cache_dir("jsarsa"))
        jax.config.update("jax_compilation_cache_max_size", CACHE_BYTES)
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)


def drop_damaged(warning: str) -> bool:
    """Remove the entries that a warning of JAX's is about, and return whether there were any.

    JAX would never write over them. It names only the program, so all of that name go.
    """
    found = re.match(r"Error reading persistent compilation cache entry for '(\w+)'", warning)
    folder = Path(str(jax.config.values["jax_compilation_cache_dir"]))
    entries = list(folder.glob(f"{found[1]}-*-cache")) if found else []
    for entry in entries:
        entry.unlink(missing_ok=True)
    return bool(entries)
