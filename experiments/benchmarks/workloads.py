"""The workloads on which jsarsa has peers. Each contender is made, and timed, in a new process."""

from functools import partial
from importlib import import_module

import jax

import jsarsa
from experiments.benchmarks.tasks import cliff
from jsarsa import envs


def sarsa(q=None, epsilon=0.1, discount=1.0, **parts):
    return jsarsa.Sarsa(q or jsarsa.Table(0.5), jsarsa.EpsilonGreedy(epsilon), discount, **parts)


def tiles(count: int = 8, **parts):
    return sarsa(jsarsa.Linear(jsarsa.TileCoding(8, count), 0.5 / 8), 0, **parts)


def network(**parts):
    return sarsa(
        jsarsa.Network(
            jsarsa.MLP((64, 64)), step_size=1e-3, max_gradient_norm=parts.pop("clip", None)
        ),
        0.1,
        0.99,
        **parts,
    )


def wide_cliff(rows: int, columns: int):
    return envs.CliffWalking(
        "\n".join([*["." * columns] * (rows - 1), "S" + "C" * (columns - 2) + "G"])
    )


def ours(agent, make_env, **options):
    return lambda runs, steps: partial(
        jsarsa.train, agent, make_env(), jax.random.key(0), runs=runs, steps=steps, **options
    )


def peer(module: str, function: str, arguments):
    def make(runs: int, steps: int):
        run = getattr(import_module(f"experiments.benchmarks.with_{module}"), function)
        return lambda: jax.block_until_ready(run(*arguments(runs, steps)))

    return make


def both_peers(function: str, arguments):
    return {name: peer(name.lower(), function, arguments) for name in ("rlax", "Numba")}


ON_THE_CLIFF = {"jsarsa": ours(sarsa(), envs.CliffWalking)} | both_peers(
    "tabular", lambda *size: (*cliff(), *size)
)
REPLACING = jsarsa.Traces(0.9, "replacing")
BATCHED = {
    "jsarsa": ours(
        network(credit=jsarsa.LambdaReturn(0.65, 32, 8), clip=10), envs.CartPole, num_envs=32
    ),
    "rejax": peer("rejax", "cartpole", lambda *size: size),
}
SIZES = {
    "100 x the states": ours(sarsa(), lambda: wide_cliff(40, 120)),
    "the cliff": ours(sarsa(), envs.CliffWalking),
}

# Name: (runs, steps, contenders). The first contender is the one that ratios are given for.
WORKLOADS = {
    "Cliff, 2,048 runs": (2048, 5000, ON_THE_CLIFF),
    "Cliff, 1 run": (1, 2_000_000, ON_THE_CLIFF),
    "Tiles, 256 runs": (
        256,
        8000,
        {"jsarsa": ours(tiles(), envs.MountainCar.textbook)}
        | both_peers("mountain_car", lambda *size: (*size, 0.0)),
    ),
    "Tiles with λ, 256 runs": (
        256,
        8000,
        {"jsarsa": ours(tiles(credit=REPLACING), envs.MountainCar.textbook)}
        | both_peers("mountain_car", lambda *size: (*size, 0.9)),
    ),
    "The same with 16 x the weights": (
        64,
        8000,
        {
            "jsarsa": ours(tiles(35, credit=REPLACING), envs.MountainCar.textbook),
            "Numba": peer("numba", "fine_mountain_car", lambda *size: (*size, 0.9)),
        },
    ),
    "Network, 32 environments, 1 run": (1, 512_000, BATCHED),
    "Network, 32 environments, 16 runs": (16, 102_400, BATCHED),
    "Network with traces, 1 environment": (
        1,
        4000,
        {
            "jsarsa": ours(network(credit=jsarsa.Traces(0.8)), envs.CartPole),
            "PyTorch": peer("torch", "cartpole", lambda runs, steps: (steps, 0.8)),
        },
    ),
    "Table size, 64 runs": (64, 200_000, SIZES),
    "Table size, 1 run": (1, 2_000_000, SIZES),
}
