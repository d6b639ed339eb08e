"""Each kind of agent through each interface, on tasks that nothing was tuned on."""

from functools import partial
from typing import Any, NamedTuple

import jax
import numpy as np

import jsarsa
from experiments.benchmarks.rows import train
from experiments.benchmarks.timing import in_alternation
from experiments.benchmarks.workloads import network, sarsa
from jsarsa import envs

KEY = jax.random.key(0)


class Feature(NamedTuple):
    agent: Any
    env: Any
    num_envs: int
    steps: int
    many_runs: int


def by_place(env):
    """Users' environments often hold many short sums, as these distances are."""
    places = np.random.default_rng(0).uniform(-1, 1, (200, 2)).astype(np.float32)

    def nearest(obs):
        return ((places - obs[None, :2]) ** 2).sum(1).argmin()

    return envs.MapObservation(
        env, nearest, jsarsa.Spec(jsarsa.Discrete(200), env.spec.num_actions)
    )


def features() -> dict[str, Feature]:
    lake, pole = envs.from_gymnasium("FrozenLake8x8-v1"), envs.Acrobot()
    table = partial(Feature, env=lake, num_envs=1, many_runs=64)
    deep = partial(Feature, env=pole, num_envs=16, many_runs=4)
    batched, uniform = network(credit=jsarsa.LambdaReturn(0.9, 16, 4)), jsarsa.EpsilonGreedy(1.0)
    memory = batched.replace(q=jsarsa.Network(jsarsa.Recurrent(64), step_size=1e-3))
    replay = network(credit=jsarsa.ExperienceReplay(50_000, 64, 1 / 16))
    bumps = jsarsa.Linear(jsarsa.RBF(3), 0.005)
    game = envs.from_pgx("2048")
    return {
        "Table": table(sarsa(), steps=4_000_000),
        "`behavior=`": table(sarsa(behavior=uniform, target=jsarsa.Retrace()), steps=4_000_000),
        "Traces": table(sarsa(credit=jsarsa.Traces()), steps=1_000_000),
        "`Swift`": table(sarsa(credit=jsarsa.Swift()), steps=200_000),
        "Dyna": table(sarsa(credit=jsarsa.ExperienceReplay(10_000, 1, 5)), steps=400_000),
        "`RBF(3)`": table(sarsa(bumps, discount=0.9), env=pole, steps=32_000),
        "The nearest of 200 places": table(sarsa(), env=by_place(pole), steps=128_000),
        "Network": deep(batched, steps=102_400),
        "`History`": deep(jsarsa.History(batched), steps=102_400),
        "`Recurrent`": deep(memory, steps=20_480),
        "`ExperienceReplay`": deep(replay, steps=20_480),
        "Masks: pgx's 2048": deep(batched, env=game, steps=20_480),
    }


def calls(feature: Feature, runs: int) -> dict:
    """Return, by interface, a call that takes about the feature's steps in all."""
    agent, env, num_envs, steps, _ = feature
    size = {"steps": steps // runs, "num_envs": num_envs}
    loop, keys = jsarsa.Loop(agent, env, num_envs), jax.random.split(KEY, runs)

    def mean_error(key):
        return loop.run(loop.init(key), size["steps"])[1].td_error.mean()

    own = jax.jit(jax.vmap(mean_error) if runs > 1 else lambda keys: mean_error(keys[0]))
    path = "inner.discount" if isinstance(agent, jsarsa.Wrapper) else "discount"
    grid = {path: [0.99, 0.9][:runs]}
    log = train(agent, env, 1, steps=num_envs, num_envs=num_envs).record(KEY, 20, greedy=False)
    epochs = max(1, round(size["steps"] / len(log)))
    fit = partial(jsarsa.fit, agent, log, KEY, epochs=epochs, runs=runs, num_envs=num_envs)
    return {
        "train": (partial(train, agent, env, runs, **size), steps),
        "sweep": (
            partial(
                jsarsa.sweep,
                agent,
                env,
                KEY,
                grid,
                runs=-(-runs // 2),
                evaluate_episodes=None,
                **size,
            ),
            steps,
        ),
        "jit": (lambda: own(keys).block_until_ready(), steps),
        "fit": (partial(fit, window=len(log) * -(-epochs // 100)), runs * epochs * len(log)),
    }


def by_interface() -> None:
    print("\n| Agent | Runs | `train`, M steps/s | `sweep` | Your own `jit` | `fit` |")
    print("|---|--:|--:|--:|--:|--:|")
    for name, feature in features().items():
        for runs in (1, feature.many_runs):
            made, steps = zip(*calls(feature, runs).values(), strict=True)
            taken = in_alternation(*made, turns=3)[1]
            rate, *others = (n / seconds / 1e6 for n, seconds in zip(steps, taken, strict=True))
            cells = " | ".join(f"{other / rate:.2f}" for other in others)
            print(f"| {name} | {runs} | {rate:.3g} | {cells} |", flush=True)
        jax.clear_caches()
