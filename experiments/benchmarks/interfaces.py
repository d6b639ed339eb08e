"""The ways to run an agent other than a plain `train`."""

import itertools
import os
import subprocess
import sys
import tempfile
from functools import partial

import jax
import numpy as np
import pandas as pd

import jsarsa
from experiments.benchmarks.offline import random_columns
from experiments.benchmarks.rows import CAR, CLIFF, header, maze, row, train, trained_row
from experiments.benchmarks.timing import in_new_process, peak_mebibytes, seconds
from experiments.benchmarks.workloads import network, sarsa, tiles
from jsarsa import envs

COMMANDS = (
    "import jax, optax",
    "import jsarsa",
    "jsarsa run gridworld --out first",
    "jsarsa run gridworld --out again",
    "jsarsa resume first --runs 200",
    "jsarsa watch first --gif episode.gif",
    "import jsarsa; jsarsa.open_study('first')",
    "jsarsa fit log.csv",
)


def by_hand(key):
    agent = sarsa()

    def step(carry, key):
        state, world, obs, action = carry
        world, seen = CLIFF.step(key, world, action)
        restart, first = CLIFF.reset(key)
        world, next_obs = jax.tree.map(
            partial(jax.numpy.where, seen.terminated), (restart, first.obs), (world, seen.obs)
        )
        next_action = agent.act(key, state, next_obs)
        state, _ = agent.update(
            state,
            jsarsa.Transition(obs, action, seen.reward, next_obs, next_action, seen.terminated),
        )
        return (state, world, next_obs, next_action), seen.reward

    world, first = CLIFF.reset(key)
    return jax.lax.scan(
        step, (agent.init(key, CLIFF.spec), world, first.obs, 0), jax.random.split(key, 5000)
    )[1].mean()


def mean_reward(loop, steps: int, key):
    return loop.run(loop.init(key), steps)[1].reward.mean()


def interfaces() -> None:
    header("Interface")
    keys = jax.random.split(jax.random.key(0), 256)

    def own_jit(name: str, run, runs: int, steps: int) -> None:
        compiled = jax.jit(jax.vmap(run))
        row(
            f"Your own `jit` of {name}, runs={runs}",
            lambda: compiled(keys[:runs]).block_until_ready(),
            runs * steps,
        )

    own_jit("`act` and `update`: cliff", by_hand, 256, 5000)
    replacing = tiles(credit=jsarsa.Traces(0.9, "replacing"))
    batched = network(credit=jsarsa.LambdaReturn(0.9, 32, 8))
    for name, loop, runs, steps in (
        ("cliff", jsarsa.Loop(sarsa(), CLIFF), 256, 5000),
        ("300 x 300 maze", jsarsa.Loop(sarsa(), maze(300).replace(time_limit=1000)), 1, 200_000),
        ("tiles", jsarsa.Loop(tiles(), CAR), 64, 8000),
        ("tiles with λ", jsarsa.Loop(replacing, CAR), 64, 8000),
        ("network", jsarsa.Loop(batched, envs.CartPole(), 32), 1, 102_400),
    ):
        own_jit(f"`Loop.run`: {name}", partial(mean_reward, loop, steps), runs, steps)
    for name, agent, env, runs, steps, num_envs in (
        ("tiles with λ", replacing, CAR, 64, 8000, 1),
        ("network", batched, envs.CartPole(), 1, 102_400, 32),
    ):
        grid = {"q.step_size": [0.001, 0.002, 0.004, 0.008]}
        run = partial(
            jsarsa.sweep, agent, env, keys[0], grid, runs=runs, steps=steps, num_envs=num_envs
        )
        row(f"`sweep` of 4 step sizes: {name}, runs={runs}", run, 4 * runs * steps)
    result = train(sarsa(target=jsarsa.Greedy()), CLIFF, 1000, episodes=500)
    row(
        "`evaluate`: cliff, 1,000 runs x 100 episodes",
        partial(result.evaluate, keys[0]),
        13 * 10**5,
    )
    host = envs.from_gymnasium("CliffWalking-v1", compile=False)
    for num_envs in (1, 32):
        trained_row(
            f"On the host: cliff, num_envs={num_envs}", sarsa(), host, 1, 3200, num_envs=num_envs
        )


def calls() -> None:
    print("\n| Call | Seconds |\n|---|--:|")
    for name, env, options in (
        ("Taxi", envs.from_gymnasium("Taxi-v4"), {}),
        ("a 300 x 300 maze, ε = 0.1", maze(300), {"epsilon": 0.1}),
    ):
        print(f"| `solve` {name} | {seconds(partial(jsarsa.solve, env, **options)):.2f} |")
    with tempfile.TemporaryDirectory() as folder:
        pd.DataFrame(random_columns(100_000)).to_csv(f"{folder}/log.csv", index=False)
        own_cache = os.environ | {"XDG_CACHE_HOME": folder}
        run = partial(subprocess.run, check=True, capture_output=True, cwd=folder, env=own_cache)
        for line in COMMANDS:
            start = ["-c", line] if line.startswith("import") else ["-m", *line.split()]
            print(f"| `{line}` | {seconds(partial(run, [sys.executable, *start])):.1f} |")


def _peaks() -> list[int]:
    """In one process, as the compiler's own peak differs by tens of MiB between processes."""
    peaks = []
    for steps in (10**6, 10**7):
        train(sarsa(), CLIFF, 32, steps=steps)
        peaks.append(round(peak_mebibytes()))
    return peaks


def studies() -> None:
    header("Study, on the cliff")
    grid = {"q.step_size": np.linspace(0.1, 0.9, 10), "policy.epsilon": np.linspace(0.02, 0.2, 10)}
    plain = trained_row("`train`, 100,000 runs", sarsa(), CLIFF, 100_000, 3000)
    swept = row(
        "`sweep`, 100 settings x 1,000 runs",
        partial(jsarsa.sweep, sarsa(), CLIFF, jax.random.key(0), grid, steps=3000, runs=1000),
        3e8,
    )
    plain_too = trained_row("`train`, 1,000 runs", sarsa(), CLIFF, 1000, 400_000)
    with tempfile.TemporaryDirectory() as folder:
        paths = (f"{folder}/{i}.npz" for i in itertools.count())
        saved = row(
            "The same with a checkpoint every second",
            lambda: train(
                sarsa(), CLIFF, 1000, steps=400_000, checkpoint=next(paths), checkpoint_seconds=1
            ),
            4e8,
        )
    print(
        f"\nsweep runs at {swept / plain:.0%} of train's rate, "
        f"and checkpoints cost {plain_too / saved - 1:.1%}"
    )
    print("peak MiB after 1M steps and after 10M:", in_new_process(_peaks))
