"""Time Ctrl-C and SIGTERM on slow environments. Then kill a study at random, and make its writes
fail, and compare it with an unbroken one.

python -m experiments.interruptions [signals kills_and_failed_writes]
"""

import itertools
import json
import os
import random
import resource
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import xarray as xr

from experiments.reporting import check
from experiments.slow_jobs import JOBS

STUDY = """
[env]
type = "CliffWalking"
slip = 0.1
time_limit = 200
[agent]
q = "Table"
policy.type = "EpsilonGreedy"
policy.epsilon = { type = "LinearSchedule", start = 1, end = 0.05, duration = 2e5 }
[train]
steps = 1_200_000
runs = 2
checkpoint_seconds = 0
evaluate_episodes = 2
[[sweep]]
q = { type = "Table", step_size = 0.3 }
credit = { type = "NStep", n = 4 }
[[sweep]]
q = { type = "Network", model = { type = "MLP", hidden = [32] } }
credit = { type = "Traces", lambda = 0.8 }
[[sweep]]
q = { type = "Table", step_size = 0.3 }
credit = { type = "Traces", lambda = 0.8, kind = "replacing" }
"""
KILLS = 20


def jsarsa(*arguments, **options) -> subprocess.Popen:
    command = [sys.executable, "-m", "jsarsa", *map(str, arguments)]
    return subprocess.Popen(command, stdout=subprocess.DEVNULL, **options)


def written(folder: Path) -> int:
    return len(list(folder.glob("checkpoints/*"))) and (folder / "checkpoints").stat().st_mtime_ns


def wait_for_a_write(folder: Path, job: subprocess.Popen) -> None:
    before = written(folder)
    while written(folder) == before and job.poll() is None:
        time.sleep(0.001)


def same_bits(first: Path, second: Path) -> bool:
    def arrays(folder: Path) -> list[bytes]:
        parts = [np.load(part) for part in sorted(folder.glob("checkpoints/*.npz"))]
        return [part[name].tobytes() for part in parts for name in sorted(part.files)]

    results = [xr.load_dataset(folder / "results.nc") for folder in (first, second)]
    return results[0].identical(results[1]) and arrays(first) == arrays(second)


def small_files_only() -> None:
    resource.setrlimit(resource.RLIMIT_FSIZE, (30_000, 30_000))


def answer_to(number: int, job: str, delay: float, folder: Path) -> tuple[float, int]:
    """Signal a slow job `delay` seconds after its first step. Return its wait and its progress."""
    folder.mkdir()
    command = [sys.executable, "-m", "experiments.slow_jobs", job, str(folder)]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL, start_new_session=True) as child:
        while not (folder / "stepping").exists():
            assert child.poll() is None, job
            time.sleep(0.001)
        time.sleep(delay)
        began = time.perf_counter()
        os.killpg(child.pid, number)  # As a terminal or a scheduler does: workers get it too.
    seconds = time.perf_counter() - began
    with np.load(folder / "run.npz") as saved:
        return seconds, json.loads(saved["manifest"].tobytes())["progress"]["position"]


def signals(folder: Path) -> None:
    for job, number in itertools.product(JOBS, (signal.SIGINT, signal.SIGTERM)):
        places = ((delay, folder / f"{job}-{number}-{delay}") for delay in (0, 4))
        waits, saved = zip(*(answer_to(number, job, *place) for place in places), strict=True)
        times = " and ".join(f"{wait:.2f} s" for wait in waits)
        check(f"{job}, {number.name}: saved {saved} batches, and ended in {times}", max(waits) < 2)


def kills_and_failed_writes(name: Path) -> None:
    file, whole, killed, starved = (
        Path(name, part) for part in ("study.toml", "whole", "killed", "starved")
    )
    file.write_text(STUDY)
    assert jsarsa("run", file, "--out", whole).wait() == 0

    rng, kills = random.Random(0), 0
    for attempt in range(KILLS):
        job = jsarsa("resume", killed) if attempt else jsarsa("run", file, "--out", killed)
        wait_for_a_write(killed, job)
        time.sleep(
            rng.choice([0.003, 0.3]) * rng.random()
        )  # Half land in or near the write itself.
        job.kill()
        kills += job.wait() == -signal.SIGKILL and not (killed / "results.nc").exists()
    jsarsa("resume", killed).wait()
    check(
        f"killed {kills} times, it ends with the same bits",
        kills == KILLS and same_bits(whole, killed),
    )

    failed = jsarsa("run", file, "--out", starved, preexec_fn=small_files_only).wait() == 1
    job = jsarsa("resume", starved)
    wait_for_a_write(starved, job)
    time.sleep(1)
    began = time.perf_counter()
    job.terminate()
    job.wait()
    print(f"SIGTERM saved and ended the job in {time.perf_counter() - began:.2f} s")
    jsarsa("resume", starved).wait()
    check(
        "stopped by a failed write, it ends with the same bits",
        failed and same_bits(whole, starved),
    )


if __name__ == "__main__":
    for section in (signals, kills_and_failed_writes):
        if section.__name__ in sys.argv[1:] or not sys.argv[1:]:
            with tempfile.TemporaryDirectory() as scratch:
                section(Path(scratch))
