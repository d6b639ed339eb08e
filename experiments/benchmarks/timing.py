"""Clocks and memory."""

import re
import resource
import statistics
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import jax


def seconds(run) -> float:
    start = time.perf_counter()
    run()
    return time.perf_counter() - start


def first_and_median(run, least: float = 0.4) -> tuple[float, float]:
    """Time a first call, then take the median of at least three more over `least` seconds."""
    first, later = seconds(run), []
    while len(later) < 3 or sum(later) < least:
        later.append(seconds(run))
    return first, statistics.median(later)


def in_alternation(*runs, turns: int = 5, clock=seconds) -> tuple[list[float], list[float]]:
    """Return each one's seconds in its first call, and its median after that.

    A slow spell of the machine hits them alike.
    """
    first, *later = [[clock(run) for run in runs] for _ in range(1 + turns)]
    return first, [statistics.median(times) for times in zip(*later, strict=True)]


def peak_mebibytes() -> float:
    """Return this process's peak memory: the accelerator's if it has one, else the host's."""
    if on_device := (jax.devices()[0].memory_stats() or {}).get("peak_bytes_in_use"):
        return on_device / 2**20
    if sys.platform == "darwin":
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    # On Linux, `ru_maxrss` starts from the peak of the parent process.
    return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 2**10


def new_process() -> ProcessPoolExecutor:
    return ProcessPoolExecutor(1, get_context("spawn"))


def in_new_process(function, *arguments):
    with new_process() as pool:
        return pool.submit(function, *arguments).result()
