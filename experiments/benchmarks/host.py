"""Python environments, beside the loop that tutorials teach and beside the environment alone."""

import random
from collections import defaultdict
from functools import partial

import gymnasium
import numpy as np

import jsarsa
from experiments.benchmarks.rows import train
from experiments.benchmarks.timing import in_alternation
from experiments.benchmarks.workloads import network, sarsa
from jsarsa import envs


def python_loop(make, steps: int) -> None:
    env = make()
    actions = int(env.action_space.n)
    numbered = isinstance(env.observation_space, gymnasium.spaces.Discrete)
    blank = partial(np.zeros, actions)
    q = np.zeros((env.observation_space.n, actions)) if numbered else defaultdict(blank)

    def choose(state):
        return random.randrange(actions) if random.random() < 0.1 else int(np.argmax(q[state]))

    action = choose(state := env.reset(seed=0)[0])
    for _ in range(steps):
        after, reward, terminated, truncated, _ = env.step(action)
        next_action = choose(after)
        if numbered:
            bootstrap = 0 if terminated else q[after, next_action]
            q[state, action] += 0.1 * (reward + bootstrap - q[state, action])
        else:
            bootstrap = 0 if terminated else q[after][next_action]
            q[state][action] += 0.1 * (reward + bootstrap - q[state][action])
        state, action = after, next_action
        if terminated or truncated:
            action = choose(state := env.reset()[0])


def alone(make, steps: int) -> None:
    env = make()
    vector = isinstance(env, gymnasium.vector.VectorEnv)
    width, space = (env.num_envs, env.single_action_space) if vector else (1, env.action_space)
    actions = np.random.default_rng(0).integers(space.n, size=(steps // width, width))
    env.reset()
    for action in actions if vector else actions.ravel().tolist():
        *_, terminated, truncated, _ = env.step(action)
        if not vector and (terminated or truncated):
            env.reset()
    env.close()


def _pool(name: str, copies: int):
    import envpool

    return envpool.make_gymnasium(name, num_envs=copies, num_threads=1)


def _single(name: str, **options):
    return partial(gymnasium.make, name, **options)


def _vector(name: str, copies: int, mode: str):
    return partial(gymnasium.make_vec, name, copies, mode)


def workloads() -> dict:
    """Name: (a function that makes the environment, the agent, steps, the peer)."""
    table, batched = sarsa(), network(credit=jsarsa.LambdaReturn(0.9, 32, 8))
    tiles = sarsa(jsarsa.Linear(jsarsa.TileCoding(), 0.05))
    in_numpy = partial(_vector, "CartPole-v1", mode="vector_entry_point")
    return {
        "FrozenLake, table": (_single("FrozenLake-v1"), table, 60_000, python_loop),
        "Fickle Taxi, table": (
            _single("Taxi-v4", fickle_passenger=True),
            table,
            60_000,
            python_loop,
        ),
        "CliffWalking, table": (_single("CliffWalking-v1"), table, 60_000, python_loop),
        "Blackjack, table": (_single("Blackjack-v1"), table, 15_000, python_loop),
        "MountainCar, tiles": (_single("MountainCar-v0"), tiles, 30_000, alone),
        "CartPole in NumPy x 32, network": (in_numpy(32), batched, 256_000, alone),
        "CartPole in NumPy x 16, network": (in_numpy(16), batched, 128_000, alone),
        "Acrobot x 32, network": (_vector("Acrobot-v1", 32, "sync"), batched, 16_384, alone),
        "LunarLander x 32, network": (
            _vector("LunarLander-v3", 32, "sync"),
            batched,
            16_384,
            alone,
        ),
        "EnvPool's Acrobot x 32, network": (
            partial(_pool, "Acrobot-v1", 32),
            batched,
            128_000,
            alone,
        ),
    }


def on_the_host() -> None:
    print("\n| On the host | Peer | jsarsa, k steps/s | Peer's | Ratio |\n|---|---|--:|--:|--:|")
    for name, (make, agent, steps, peer) in workloads().items():
        try:
            env = envs.from_gymnasium(make, compile=False)
        except ModuleNotFoundError, gymnasium.error.DependencyNotInstalled:
            print(f"| {name} | not installed | | | |")
            continue
        ours = partial(train, agent, env, 1, steps=steps)
        own, theirs = in_alternation(ours, partial(peer, make, steps), turns=7)[1]
        rates, ratio = (f"{steps / taken / 1e3:.0f}" for taken in (own, theirs)), theirs / own
        label = "Python loop" if peer is python_loop else "environment alone"
        print(f"| {name} | {label} | {' | '.join(rates)} | {ratio:.2f} |", flush=True)
