"""python -m experiments.suites [learning | rates] [SUITE ...]"""

import statistics
import sys
from functools import partial

import jax
import jax.numpy as jnp

import jsarsa
from experiments.benchmarks.timing import seconds
from experiments.presets import EVALUATION_KEY, KEY
from experiments.reporting import check, mean_and_error
from experiments.suites.agents import batched
from experiments.suites.tasks import SUITES

STEPS, NUM_ENVS = 300_000, 32


def agent_for(task):
    agent = batched(task.model, STEPS)
    return jsarsa.Normalized(agent, rewards=False) if task.normalized else agent


def learning(name: str, task) -> None:
    result = jsarsa.train(agent_for(task), task.env, KEY, steps=STEPS, num_envs=NUM_ENVS, runs=3)
    # With ε = 0.05, as in training, since a greedy policy can walk in circles.
    means = result.evaluate(EVALUATION_KEY, 100, greedy=False).mean(1)
    random = jsarsa.Sarsa(jsarsa.Network(jsarsa.MLP(())), jsarsa.EpsilonGreedy(1.0))
    state = random.init(KEY, task.env.spec)
    chance, error = mean_and_error(jsarsa.evaluate(random, state, task.env, KEY, 300, greedy=False))
    each = ", ".join(f"{mean:.2f}" for mean in means)
    check(f"{name}: {each}; at random {chance:.2f} ± {error:.2f}", min(means) > chance + 10 * error)


def alone(task, batches: int):
    """Random actions and no learning, with the reset in every step that is usual for these."""

    def step(state, key):
        keys = jax.random.split(key, 3)
        action = jax.random.randint(keys[0], (), 0, task.env.spec.num_actions)
        moved, obs, reward, ended = task.step(keys[1], state, action)
        state, obs = jax.tree.map(partial(jnp.where, ended), task.reset(keys[2])[:2], (moved, obs))
        return state, reward + obs.sum(dtype=jnp.float32)

    def play(key):
        return jax.lax.scan(step, task.reset(key)[0], jax.random.split(key, batches))[1].sum()

    run, keys = jax.jit(jax.vmap(play)), jax.random.split(jax.random.PRNGKey(0), NUM_ENVS)
    return lambda: run(keys).block_until_ready()


def rates(name: str, task) -> None:
    agent, steps = agent_for(task), 1024 * NUM_ENVS
    ours = partial(jsarsa.train, agent, task.env, KEY, steps=steps, num_envs=NUM_ENVS)
    calls = {steps: ours, steps // 4: alone(task, 256)}
    first, _ = map(seconds, calls.values())
    rounds = [[size / seconds(call) for size, call in calls.items()] for _ in range(3)]
    own, theirs = (statistics.median(side) / 1e3 for side in zip(*rounds, strict=True))
    print(f"| {name} | {own:.1f} | {first:.0f} | {theirs:,.1f} |", flush=True)


if __name__ == "__main__":
    asked = set(sys.argv[1:])
    for section in [one for one in (learning, rates) if one.__name__ in asked] or (learning, rates):
        if section is rates:
            print("| Suite | `train`, k steps/s | First call, s | Alone |\n|---|--:|--:|--:|")
        for name in [name for name in SUITES if name in asked] or SUITES:
            section(name, SUITES[name]())
