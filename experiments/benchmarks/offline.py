"""`fit` beside a Numba loop, and `Swift` beside its authors' package."""

from functools import partial

import jax
import numpy as np

import jsarsa
from experiments.benchmarks import with_swiftsarsa
from experiments.benchmarks.rows import CAR, header, row, train
from experiments.benchmarks.timing import in_alternation, in_new_process, peak_mebibytes, seconds

KEY, STATES, ACTIONS = jax.random.key(0), 500, 6
LOGGED = jsarsa.Sarsa(jsarsa.Table(0.1))


def random_columns(rows: int) -> dict[str, np.ndarray]:
    rng = np.random.default_rng(0)
    return {
        "obs": rng.integers(STATES, size=rows),
        "action": rng.integers(ACTIONS, size=rows),
        "reward": rng.normal(size=rows),
        "terminated": rng.random(rows) < 0.03,
    }


def _over_rows(obs, action, reward, next_obs, next_action, terminated, epochs):
    q = np.zeros((STATES, ACTIONS), np.float32)
    for _ in range(epochs):
        for i in range(len(obs)):
            later = np.float32(0) if terminated[i] else q[next_obs[i], next_action[i]]
            error = reward[i] + np.float32(0.99) * later - q[obs[i], action[i]]
            q[obs[i], action[i]] += np.float32(0.1) * error
    return q


def _read_and_fit(rows: int) -> tuple[float, float]:
    columns = random_columns(rows)

    def job() -> None:
        jsarsa.fit(LOGGED, jsarsa.Experience.from_columns(columns), KEY, epochs=20)

    job()
    return seconds(job), peak_mebibytes()


def logs_and_swift() -> None:
    import numba

    print("\n| Million steps/s | jsarsa | Peer | Ratio |\n|---|--:|--:|--:|")

    def pair(name: str, steps: int, taken) -> None:
        rates = steps / np.array(taken) / 1e6
        print(f"| {name} | {rates[0]:.3g} | {rates[1]:.3g} | {rates[0] / rates[1]:.2f} |")

    log, loop = jsarsa.Experience.from_columns(random_columns(10**6)), numba.njit(_over_rows)
    for epochs in (1, 60):
        ours = partial(jsarsa.fit, LOGGED, log, KEY, epochs=epochs)
        theirs, steps = partial(loop, *log.transitions[:6], epochs), epochs * len(log)
        pair(f"`fit`, 1M rows, epochs={epochs}", steps, in_alternation(ours, theirs)[1])
    q = jsarsa.Linear(jsarsa.TileCoding(8, 8), 0.01)
    swift = jsarsa.Sarsa(q, jsarsa.EpsilonGreedy(0), 1.0, credit=jsarsa.Swift())
    ours = partial(train, swift, CAR, 64, steps=10_000)
    theirs = partial(with_swiftsarsa.call, with_swiftsarsa.mountain_car, 640_000)
    timed = in_alternation(partial(seconds, ours), theirs, turns=3, clock=lambda run: run())
    pair("`Swift`, 64 runs", 640_000, timed[1])

    print("\n| Rows read, and fitted 20 times | Seconds | Peak MiB |\n|---|--:|--:|")
    for rows in (10**6, 10**7):
        taken, peak = in_new_process(_read_and_fit, rows)
        print(f"| {rows:,} | {taken:.2f} | {peak:,.0f} |", flush=True)


def resamples() -> None:
    header("Resamples")
    uniform = jsarsa.Fixed(np.ones(ACTIONS) / ACTIONS)
    columns = random_columns(100_000)
    log = jsarsa.Experience.from_columns(columns)
    real = np.random.default_rng(0).normal(size=(100_000, 8))
    wide = jsarsa.Experience.from_columns(columns | {"obs": real})
    for name, data, policy, runs in (
        ("a table, 32 resamples", log, None, 32),
        ("the same for another policy", log, uniform, 32),
        ("a network on 8 numbers, 2 resamples", wide, uniform, 2),
    ):
        agent = jsarsa.default_agent(data, policy=policy)
        run = partial(jsarsa.fit, agent, data, KEY, epochs=4, runs=runs, order="resampled")
        row(f"`fit`, 100k rows, {name}", run, 4 * runs * len(data))
