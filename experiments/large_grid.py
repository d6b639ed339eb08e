"""Build, train and solve ever larger grids: python -m experiments.large_grid"""

import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import jax
import numpy as np

import jsarsa
from experiments.benchmarks.timing import peak_mebibytes


def measure(side: int) -> str:
    rows = ["S" + "." * (side - 1), *["." * side] * (side - 2), "." * (side - 1) + "G"]
    times = [time.perf_counter()]
    env = jsarsa.envs.GridWorld.from_text("\n".join(rows), step_reward=-1, goal_reward=-1)
    times.append(time.perf_counter())
    agent = jsarsa.Sarsa(jsarsa.Table(0.5), jsarsa.EpsilonGreedy(0.1), 1.0)
    jsarsa.train(agent, env, jax.random.key(0), steps=2_000_000, num_envs=256)
    times.append(time.perf_counter())
    assert abs(jsarsa.expected_return(env) + 2 * (side - 1)) < 1e-6
    times.append(time.perf_counter())
    build, train, solve = np.diff(times)
    peak = peak_mebibytes()
    return f"side {side}: build {build:.1f}, train {train:.1f}, solve {solve:.1f} s; {peak:.0f} MiB"


if __name__ == "__main__":
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        print(*pool.map(measure, [10, 500, 1000]), sep="\n")
