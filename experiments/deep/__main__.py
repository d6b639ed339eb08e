"""python -m experiments.deep [GROUP ...]: first guesses, memory and replay, on untuned keys."""

import sys
from functools import partial

import numpy as np

import jsarsa
from experiments.deep.agents import LONG_RETURNS, dqn, recurrent
from experiments.deep.tasks import MemoryChain, blind_cartpole
from experiments.presets import EVALUATION_KEY, KEY, reaches
from experiments.reporting import check
from jsarsa import envs

CONTROL = {"CartPole": (envs.CartPole(), 475), "Acrobot": (envs.Acrobot(), -100)}
train = partial(jsarsa.train, key=KEY, runs=10)


def lambda_return() -> None:
    agent = jsarsa.Sarsa(jsarsa.Network(), jsarsa.EpsilonGreedy(), credit=jsarsa.LambdaReturn())
    for num_envs in (1, 32, 128):
        for name, (env, goal) in CONTROL.items():
            result = train(agent, env, steps=512_000, num_envs=num_envs)
            reaches(f"{name}, num_envs={num_envs}", goal, 8, 10, result)


def one_step() -> None:
    agent = jsarsa.Sarsa(jsarsa.Network(), jsarsa.EpsilonGreedy())
    for num_envs in (1, 32):
        result = train(agent, envs.CartPole(), steps=512_000, num_envs=num_envs)
        reaches(f"one-step CartPole, num_envs={num_envs}", 475, 8, 10, result)


def by_default(env):
    agent = jsarsa.default_agent(env)
    return train(agent, env, steps=1_000_000, num_envs=1 if agent.sparse else 32)


def tables() -> None:
    # FrozenLake's is the best chance of reaching the goal within its 100 steps.
    for name, best in (("Taxi-v4", 7.93), ("FrozenLake-v1", 0.744), ("CliffWalking-v1", -13)):
        means = by_default(envs.from_gymnasium(name)).evaluate(EVALUATION_KEY, 10_000).mean(1)
        found = (means >= best - 0.05 * abs(best)).sum()
        check(
            f"{name}: within 5% of {best} in {found} of 10 runs; "
            f"median {np.median(means):.3f}, worst {means.min():.3f}",
            found >= 8,
        )


def control() -> None:
    for name, (env, goal) in (CONTROL | {"MountainCar": (envs.MountainCar(), -110)}).items():
        reaches(f"default_agent on {name}", goal, 8, 10, by_default(env))


def memory() -> None:
    result = train(recurrent(64, LONG_RETURNS), MemoryChain(), steps=102_400, num_envs=32)
    reaches("MemoryChain", 0.95, 8, 10, result)
    policy = jsarsa.EpsilonGreedy(jsarsa.LinearSchedule(1, 0.2, 0.1, unit="budget"))
    unrolled = recurrent(32, jsarsa.LambdaReturn(0.6, 16, 8, 2)).replace(policy=policy)
    stacked = jsarsa.Sarsa(jsarsa.Network(), policy, credit=jsarsa.LambdaReturn())
    for name, agent in {
        "Recurrent": jsarsa.Normalized(unrolled),
        "History": jsarsa.History(jsarsa.Normalized(stacked)),
    }.items():
        result = train(agent, blind_cartpole(), steps=1_000_000, num_envs=32)
        reaches(f"CartPole without velocities, {name}", 475, 8, 10, result)


def replay() -> None:
    reaches("DQN on CartPole", 475, 8, 10, train(dqn(), envs.CartPole(), steps=200_000, num_envs=4))


if __name__ == "__main__":
    for group in (lambda_return, one_step, tables, control, memory, replay):
        if group.__name__ in sys.argv[1:] or not sys.argv[1:]:
            group()
