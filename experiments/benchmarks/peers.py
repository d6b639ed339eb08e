"""jsarsa beside its peers."""

import statistics
import time
from pathlib import Path

import jax

import jsarsa
from experiments.benchmarks.timing import first_and_median, in_new_process, peak_mebibytes
from experiments.benchmarks.workloads import WORKLOADS


def _measure(workload: str, contender: str) -> tuple[float, float, float]:
    runs, steps, contenders = WORKLOADS[workload]
    jax.random.key(0).block_until_ready()  # Starting the backend is no contender's own cost.
    first, median = first_and_median(contenders[contender](runs, steps))
    return runs * steps / median, first, peak_mebibytes()


def rates() -> None:
    print("| Workload | Contender | M steps/s | First row over this | First call, s | Peak MiB |")
    print("|---|---|--:|--:|--:|--:|")
    for workload, (_, _, contenders) in WORKLOADS.items():
        reference = None
        for contender in contenders:
            try:
                rate, first, peak = in_new_process(_measure, workload, contender)
            except ModuleNotFoundError as error:
                print(f"| | {contender} | needs {error.name} | | | |")
                continue
            name, ratio = (workload, "") if reference is None else ("", f"{reference / rate:.2f}x")
            reference = reference or rate
            print(
                f"| {name} | {contender} | {rate / 1e6:.3g} | {ratio} | {first:.1f} | {peak:.0f} |",
                flush=True,
            )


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
