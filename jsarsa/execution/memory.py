"""Refusing work that the machine cannot hold, before any of it is done."""

import sys
from pathlib import Path

import psutil

COPIES = 3
"""Runs are held by the programs, read into a snapshot, and made into curves or final agents."""
COPIES_TO_SAVE = 4
"""A checkpoint needs all of those at once."""
_SURELY_FITS = 2**26


def _limits() -> list[int]:
    """Return what a container, a batch scheduler or `ulimit` still allows this process."""
    if sys.platform != "linux":
        return []
    process, files = psutil.Process(), []
    for line in Path("/proc/self/cgroup").read_text().splitlines():
        _, controllers, group = line.split(":", 2)
        name = {"": "memory.max", "memory": "memory.limit_in_bytes"}.get(controllers)
        levels = [Path(group[1:]), *Path(group[1:]).parents] if name else []
        files += [Path("/sys/fs/cgroup", controllers, level, str(name)) for level in levels]
    texts = [file.read_text().strip() for file in files if file.exists()]
    used, addresses = process.memory_info(), process.rlimit(psutil.RLIMIT_AS)[0]
    limits = [int(text) - used.rss for text in texts if text.isdigit()]
    return limits + [addresses - used.vms] * (addresses != psutil.RLIM_INFINITY)


def available_bytes() -> int:
    return min([psutil.virtual_memory().available, *_limits()])


def check_fits(what: str, size: int, advice: str) -> None:
    if size > _SURELY_FITS and size > (free := available_bytes()):
        raise ValueError(
            f"{what} would need {size / 2**30:,.1f} GiB of memory, and {free / 2**30:,.1f} GiB "
            f"is free; {advice}"
        )
