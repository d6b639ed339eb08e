"""Train the presets on seeds that were not used to tune them: python -m experiments.presets"""

import sys
import warnings
from pathlib import Path

import jax
import numpy as np

import jsarsa
from experiments.reporting import check
from jsarsa.analysis.routes import greedy_route
from jsarsa.cli.sources import read_source
from jsarsa.cli.study import Study

KEY, EVALUATION_KEY = jax.random.split(jax.random.key(2028))


def trained(name: str, runs: int, **changes):
    study = Study.build(read_source(name), Path(), None)
    options = {k: v for k, v in study.options.items() if k != "evaluate_episodes"} | {"runs": runs}
    return jsarsa.train(study.agent.replace(**changes), study.env, KEY, **options)


def shortest_routes(name: str, runs: int, share: float, **changes) -> None:
    result = trained(name, runs, **changes)
    scores = jax.vmap(jax.vmap(result.agent.preferences, (None, 0)), (0, None))(
        result.state, np.arange(36)
    )
    routes = [greedy_route(result.env, q) for q in np.asarray(scores)]
    found = sum(len(route.actions) == 10 and route.end == 35 for route in routes)
    check(
        f"{name} {changes or ''}: a 10-step route in {found} of {runs} runs", found >= share * runs
    )


def reaches(name: str, goal: float, needed: int, runs: int, result=None) -> None:
    means = (result or trained(name, runs)).evaluate(EVALUATION_KEY, 100).mean(1)
    found = (means >= goal).sum()
    check(
        f"{name}: {goal} in {found} of {runs} runs; "
        f"median {np.median(means):.4g}, worst {means.min():.4g}",
        found >= needed,
    )


def grids() -> None:
    shortest_routes("gridworld", 1000, 0.95)
    shortest_routes("gridworld-network", 50, 0.9)
    for advantage in (True, False):
        shortest_routes("gridworld-actor-critic", 1000, 0.95 * advantage, advantage=advantage)


def taxi() -> None:
    mean = trained("taxi", 10).evaluate(EVALUATION_KEY, 1000).mean()
    check(f"taxi: {mean:.3f}, against the optimal 7.93", abs(mean - 7.93) < 0.2)


def linear() -> None:
    reaches("mountain-car", -110, 6, 10)
    reaches("acrobot-linear", -100, 6, 10)


def deep() -> None:
    reaches("cartpole", 475, 19, 20)
    reaches("cartpole-streaming", 475, 8, 10)
    reaches("cartpole-actor-critic", 475, 8, 10)
    reaches("acrobot", -100, 9, 10)


def actor_forms() -> None:
    plain = trained("cartpole-actor-critic", 1).agent.inner.replace(advantage=False)
    reaches(
        "the plain actor-critic on CartPole",
        475,
        0,
        10,
        trained("cartpole-actor-critic", 10, inner=plain),
    )


if __name__ == "__main__":
    warnings.simplefilter("always")
    for group in (grids, taxi, linear, deep, actor_forms):
        if group.__name__ in sys.argv[1:] or not sys.argv[1:]:
            group()
