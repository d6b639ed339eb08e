"""jsarsa beside its peers."""

import statistics
import time
from contextlib import ExitStack
from functools import cache
from pathlib import Path

import jax

import jsarsa
from experiments.benchmarks.timing import (
    in_alternation,
    in_new_process,
    new_process,
    peak_mebibytes,
    seconds,
)
from experiments.benchmarks.workloads import WORKLOADS


@cache
def _made(workload: str, contender: str):
    runs, steps, contenders = WORKLOADS[workload]
    jax.random.key(0).block_until_ready()  # Starting the backend is no contender's own cost.
    return contenders[contender](runs, steps)


def _seconds(workload: str, contender: str) -> float:
    return seconds(_made(workload, contender))


def _prepare(workload: str, contender: str) -> None:
    _made(workload, contender)


def _side_by_side(workload: str, processes: ExitStack) -> None:
    """Each contender has a process of its own, so that its peak memory is its own too."""
    (runs, steps, contenders), pools = WORKLOADS[workload], {}
    for name in contenders:
        pool = processes.enter_context(new_process())
        try:
            pool.submit(_prepare, workload, name).result()
            pools[name] = pool
        except ModuleNotFoundError as error:
            print(f"| {workload} | {name} | needs {error.name} | | |")

    def clock(name: str) -> float:
        return pools[name].submit(_seconds, workload, name).result()

    firsts, medians = in_alternation(*pools, turns=9, clock=clock)
    for place, (name, first, median) in enumerate(zip(pools, firsts, medians, strict=True)):
        title, ratio = ("", f" ({median / medians[0]:.3g}x)") if place else (workload, "")
        rate, peak = runs * steps / median / 1e6, pools[name].submit(peak_mebibytes).result()
        print(f"| {title} | {name} | {rate:.3g}{ratio} | {first:.1f} | {peak:.0f} |", flush=True)


def rates() -> None:
    print("| Workload | Contender | M steps/s | First call, s | Peak MiB |\n|---|---|--:|--:|--:|")
    for workload in WORKLOADS:
        with ExitStack() as processes:
            _side_by_side(workload, processes)


EVERY, MOST = 20 * 1024, 480 * 1024


def _solve(contender: str, seed: int) -> tuple[float, int | None]:
    from jsarsa.cli.sources import read_source
    from jsarsa.cli.study import Study

    if contender == "rejax":
        from experiments.benchmarks.with_rejax import steps_to_solve
    study, key = Study.build(read_source("cartpole"), Path(), None), jax.random.key(seed)
    jax.clear_caches()
    start = time.perf_counter()
    if contender == "rejax":
        steps = steps_to_solve(seed, EVERY, MOST)
    else:
        result = jsarsa.train(
            study.agent, study.env, key, steps=MOST, window=EVERY, num_envs=32,
            evaluate_every=EVERY, callback=lambda result: result.evaluations[0, -1] >= 475,
        )  # fmt: skip
        steps = int(result.evaluation_steps[-1]) if result.evaluations[0, -1] >= 475 else None
    return time.perf_counter() - start, steps


def time_to_solve() -> None:
    for contender in ("jsarsa", "rejax"):
        try:
            times, steps = zip(
                *(in_new_process(_solve, contender, seed) for seed in range(3)), strict=True
            )
        except ModuleNotFoundError as error:
            print(f"{contender} needs {error.name}")
            continue
        print(f"{contender}: CartPole solved in {statistics.median(times):.1f} s; steps {steps}")
