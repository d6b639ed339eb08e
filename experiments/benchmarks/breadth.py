"""Every kind of agent, size and interface, where there is no peer to compare with."""

import itertools
import os
import subprocess
import sys
import tempfile
from functools import partial

import jax
import numpy as np

import jsarsa
from experiments.benchmarks.timing import first_and_median, in_new_process, peak_mebibytes, seconds
from experiments.benchmarks.workloads import network, sarsa, tiles
from jsarsa import envs

CLIFF, CAR = envs.CliffWalking(), envs.MountainCar.textbook()


def train(agent, env, runs: int, **options):
    return jsarsa.train(agent, env, jax.random.key(0), runs=runs, **options)


def row(name: str, run, steps: float) -> float:
    first, median = first_and_median(run, 0.15)
    print(f"| {name} | {steps / median / 1e6:.3g} | {first:.1f} |", flush=True)
    return steps / median


def trained_row(name: str, agent, env, runs: int, steps: int, **options) -> float:
    return row(name, partial(train, agent, env, runs, steps=steps, **options), runs * steps)


def header(title: str) -> None:
    print(f"\n| {title} | M steps/s | First call, s |\n|---|--:|--:|")


def agents() -> None:
    header("Agent")
    critic = jsarsa.Sarsa(jsarsa.Table(0.5), discount=1.0)
    for name, agent in {
        "Sarsa": sarsa(),
        "Expected": sarsa(target=jsarsa.Expected()),
        "Sigma": sarsa(target=jsarsa.Sigma()),
        "Greedy": sarsa(target=jsarsa.Greedy()),
        "double": sarsa(double=True),
        "Softmax": sarsa().replace(policy=jsarsa.Softmax()),
        "VisitCount": sarsa(jsarsa.Table(jsarsa.VisitCount())),
        "NStep(4)": sarsa(credit=jsarsa.NStep(4)),
        "NStep(16)": sarsa(credit=jsarsa.NStep(16)),
        "accumulating traces": sarsa(jsarsa.Table(0.1), credit=jsarsa.Traces(0.5)),
        "clearing traces": sarsa(credit=jsarsa.Traces(0.9, "clearing")),
        "TrueOnline": sarsa(credit=jsarsa.TrueOnline()),
        "LambdaReturn": sarsa(credit=jsarsa.LambdaReturn()),
        "ActorCritic": jsarsa.ActorCritic(jsarsa.Table(0.1), critic),
    }.items():
        trained_row(f"Table, 512 runs: {name}", agent, CLIFF, 512, 5000)
    trained_row(
        "Table, 512 runs: AverageReward",
        sarsa(discount=jsarsa.AverageReward()),
        envs.AccessControl(),
        512,
        5000,
    )
    for name, agent in {
        "tiles, NStep(4)": tiles(credit=jsarsa.NStep(4)),
        "tiles, NStep(16)": tiles(credit=jsarsa.NStep(16)),
        "tiles, TrueOnline": tiles(credit=jsarsa.TrueOnline()),
        "Fourier(5), TrueOnline": sarsa(
            jsarsa.Linear(jsarsa.Fourier(5), 0.001), 0, credit=jsarsa.TrueOnline()
        ),
        "RBF(8)": sarsa(jsarsa.Linear(jsarsa.RBF(8), 0.01), 0),
    }.items():
        trained_row(f"Mountain car, 64 runs: {name}", agent, CAR, 64, 8000)
    for name, agent in {
        "one-step": network(),
        "Normalized LambdaReturn": jsarsa.Normalized(network(credit=jsarsa.LambdaReturn())),
        "ActorCritic": jsarsa.ActorCritic(jsarsa.Network(), jsarsa.Sarsa(jsarsa.Network())),
    }.items():
        trained_row(
            f"Network, 2 runs of 32 environments: {name}",
            agent,
            envs.CartPole(),
            2,
            102_400,
            num_envs=32,
        )


def sizes() -> None:
    header("Size or task")
    for runs in (1, 30, 1000, 100_000):
        trained_row(f"Cliff, runs={runs:,}", sarsa(), CLIFF, runs, max(1000, 10**7 // runs))
    lengths = train(sarsa(), CLIFF, 2048, episodes=100).lengths.sum()
    row(
        "Cliff, 2,048 runs, `episodes=100`",
        partial(train, sarsa(), CLIFF, 2048, episodes=100),
        lengths,
    )
    for num_envs in (32, 4096):
        trained_row(
            f"Cliff, 2 runs of {num_envs:,} environments",
            sarsa(),
            CLIFF,
            2,
            2_000_000,
            num_envs=num_envs,
        )
    rng = np.random.default_rng(0)
    many = envs.FiniteMDP(rng.integers(50, size=(50, 100, 1)), 1, rng.normal(size=(50, 100)))
    for name, env, runs in (
        ("Taxi", envs.from_gymnasium("Taxi-v4"), 256),
        ("Slippery FrozenLake 8 x 8", envs.from_gymnasium("FrozenLake-v1", map_name="8x8"), 256),
        ("Blackjack", envs.Blackjack(), 256),
        ("100 actions", many, 256),
        ("300 x 300 maze", maze(300), 32),
        ("300 x 300 maze", maze(300), 1),
    ):
        trained_row(
            f"{name}, runs={runs}",
            sarsa(discount=0.99),
            env,
            runs,
            10_000 if runs > 32 else 100_000,
        )
    hashed = sarsa(jsarsa.Linear(jsarsa.TileCoding(8, 6, 4096), 0.05), 0)
    trained_row("Acrobot, hashed tiles, 64 runs", hashed, envs.Acrobot(), 64, 5000)


def maze(side: int):
    cells = np.full((side, side), ".")
    cells[2:-1:4, 1:], cells[4:-1:4, :-1], cells[0, 0], cells[-1, -1] = "#", "#", "S", "G"
    return envs.GridWorld("\n".join(map("".join, cells)), step_reward=-1)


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


def interfaces() -> None:
    header("Interface, on the cliff")
    keys, loop = jax.random.split(jax.random.key(0), 256), jsarsa.Loop(sarsa(), CLIFF)
    for name, run in (
        ("`Loop.run`", lambda key: loop.run(loop.init(key), 5000)[1].reward.mean()),
        ("`act` and `update`", by_hand),
    ):
        compiled = jax.jit(jax.vmap(run))
        row(
            f"Your own `jit` of {name}, 256 runs",
            lambda f=compiled: f(keys).block_until_ready(),
            256 * 5000,
        )
    result = train(sarsa(target=jsarsa.Greedy()), CLIFF, 1000, episodes=500)
    row("`evaluate`, 1,000 runs x 100 episodes", partial(result.evaluate, keys[0]), 13 * 10**5)
    host = envs.from_gymnasium("CliffWalking-v1", compile=False)
    for num_envs in (1, 32):
        trained_row(f"On the host, num_envs={num_envs}", sarsa(), host, 1, 3200, num_envs=num_envs)

    print("\n| Call | Seconds |\n|---|--:|")
    large = maze(300)
    for name, env, options in (
        ("Taxi", envs.from_gymnasium("Taxi-v4"), {}),
        ("a 300 x 300 maze, ε = 0.1", large, {"epsilon": 0.1}),
    ):
        print(f"| `solve` {name} | {seconds(partial(jsarsa.solve, env, **options)):.2f} |")
    with tempfile.TemporaryDirectory() as folder:
        python = partial(
            subprocess.run,
            check=True,
            capture_output=True,
            cwd=folder,
            env=os.environ | {"XDG_CACHE_HOME": folder},
        )
        for name, arguments in (
            ("`import jax, optax`", ["-c", "import jax, optax"]),
            ("`import jsarsa`", ["-c", "import jsarsa"]),
            ("`jsarsa run gridworld`", ["-m", "jsarsa", "run", "gridworld"]),
            ("The same again, from the cache", ["-m", "jsarsa", "run", "gridworld"]),
        ):
            print(f"| {name} | {seconds(partial(python, [sys.executable, *arguments])):.1f} |")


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
