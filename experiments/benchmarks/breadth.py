"""Every kind of agent, size and task, where there is no peer to compare with."""

from functools import partial
from importlib import import_module

import jax
import numpy as np

import jsarsa
from experiments.benchmarks.rows import CAR, CLIFF, header, maze, row, train, trained_row
from experiments.benchmarks.workloads import network, sarsa, tiles
from jsarsa import envs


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
        "LambdaReturn": sarsa(credit=jsarsa.LambdaReturn(0.9, 32, 8)),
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
        "NStep(4)": network(credit=jsarsa.NStep(4)),
        "Traces": network(credit=jsarsa.Traces(0.8)),
        "Normalized LambdaReturn": jsarsa.Normalized(
            network(credit=jsarsa.LambdaReturn(0.9, 32, 8))
        ),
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
    streaming = sarsa(
        jsarsa.Network(optimizer=jsarsa.bounded_step), 0.1, 0.99, credit=jsarsa.Traces(0.8)
    )
    trained_row(
        "Network, streaming with `bounded_step`",
        jsarsa.Normalized(streaming),
        envs.CartPole(),
        1,
        20_000,
    )
    trained_row("Network, 30 runs of 1 environment", network(), envs.CartPole(), 30, 2000)
    images = sarsa(
        jsarsa.Network(jsarsa.ConvNet(), step_size=1e-3),
        0.1,
        0.99,
        credit=jsarsa.LambdaReturn(0.9, 32, 8),
    )
    name = "ConvNet on gymnax's Breakout, 2 runs of 32 environments"
    try:
        breakout = envs.from_gymnax(*import_module("gymnax").make("Breakout-MinAtar"))
    except ModuleNotFoundError, RuntimeError:
        print(f"| {name} | needs gymnax 1.x | |")
    else:
        trained_row(name, images, breakout, 2, 10_240, num_envs=32)


def sizes() -> None:
    header("Size or task")
    for runs in (1, 30, 1000, 100_000):
        trained_row(f"Cliff, runs={runs:,}", sarsa(), CLIFF, runs, max(1000, 10**7 // runs))
    taxi = envs.from_gymnasium("Taxi-v4")
    lake = envs.from_gymnasium("FrozenLake-v1", map_name="8x8")
    for name, env, runs, episodes in (
        ("Cliff", CLIFF, 2048, 100),
        ("Taxi", taxi, 512, 1000),
        ("FrozenLake 8 x 8", lake, 512, 1000),
    ):
        run = partial(train, sarsa(discount=0.99), env, runs, episodes=episodes)
        row(
            f"{name}, runs={runs:,}, `episodes={episodes}`",
            run,
            lambda result: result.lengths.sum(),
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
    traced = sarsa(credit=jsarsa.Traces())
    trained_row("Cliff, 2 runs of 32 environments, Traces", traced, CLIFF, 2, 200_000, num_envs=32)
    rng = np.random.default_rng(0)
    many = envs.FiniteMDP(rng.integers(50, size=(50, 100, 1)), 1, rng.normal(size=(50, 100)))
    for name, env, runs in (
        ("Taxi", taxi, 256),
        ("Slippery FrozenLake 8 x 8", lake, 256),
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
            max(10_000, 3_200_000 // runs),
        )
    for name, credit, num_envs in (
        ("Traces", jsarsa.Traces(), 1),
        ("Traces, 8 environments", jsarsa.Traces(), 8),
        ("LambdaReturn", jsarsa.LambdaReturn(0.9, 32, 8), 1),
    ):
        agent = sarsa(jsarsa.Table(0.1), discount=0.99, credit=credit)
        trained_row(
            f"300 x 300 maze, runs=1, {name}", agent, maze(300), 1, 400_000, num_envs=num_envs
        )
    trained_row("Mountain car, tiles, runs=1", tiles(), CAR, 1, 400_000)
    hashed = sarsa(jsarsa.Linear(jsarsa.TileCoding(8, 6, 4096), 0.05), 0)
    trained_row("Acrobot, hashed tiles, 64 runs", hashed, envs.Acrobot(), 64, 5000)
    traced = hashed.replace(credit=jsarsa.Traces(0.9, "replacing"))
    trained_row("Acrobot, hashed tiles with λ, 64 runs", traced, envs.Acrobot(), 64, 5000)


def environments() -> None:
    """Each row after a plain one shows what a wrapper, or another kind of tiles, costs."""
    header("Wrappers and tiles")

    def physics(key):
        return {"gravity": jax.random.uniform(key, minval=5, maxval=15)}

    pole, box = envs.CartPole(), jsarsa.Spec(jsarsa.Box(0, [3, 11], dtype="int32"), 4)
    batched = network(credit=jsarsa.LambdaReturn(0.9, 32, 8))
    for name, env in (
        ("CartPole", pole),
        ("CartPole in `TimeLimit`", envs.TimeLimit(pole, 100)),
        ("CartPole in `MapObservation`", envs.MapObservation(pole, jax.numpy.tanh)),
        ("CartPole in `Randomized`", envs.Randomized(pole, physics)),
    ):
        trained_row(f"{name}, network, 2 runs of 32", batched, env, 2, 204_800, num_envs=32)
    cells = envs.MapObservation(CLIFF, lambda cell: jax.numpy.stack(divmod(cell, 12)), box)
    for name, env in (("Cliff", CLIFF), ("Cliff as a `Box` of two integers", cells)):
        trained_row(f"{name}, runs=256", sarsa(), env, 256, 20_000)
    for name, options in (
        ("hashed tiles", {"hash_size": 4096}),
        ("tiles in 2 groups", {"groups": [[0, 1, 4], [2, 3, 5]]}),
        ("tiles in 2 groups that wrap", {"groups": [[0, 1, 4], [2, 3, 5]], "wrap": [0, 2]}),
    ):
        agent = sarsa(jsarsa.Linear(jsarsa.TileCoding(8, 6, **options), 0.02), 0)
        trained_row(f"Acrobot, {name}, runs=64", agent, envs.Acrobot(), 64, 5000)
