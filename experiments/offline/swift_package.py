"""Holds `Swift` against its authors' package, on a continuing stream of binary features."""

import jax
import jax.numpy as jnp
import numpy as np

import jsarsa
from experiments.benchmarks import with_swiftsarsa

STATES, FEATURES, ACTIONS, STEPS, DISCOUNT = 20, 30, 3, 2000, 0.9
SETTINGS = [(1e-3, 1e-3, 0.1), (1e-2, 1e-2, 0.1), (0.05, 1e-3, 0.1), (0.05, 0.0, 0.5)]
"""α₀, θ and η. Four features are active, so the third begins above its bound."""


def largest_gap(step_size: float, meta_step_size: float, max_rate: float) -> float:
    rng = np.random.default_rng(0)
    active = np.array([rng.choice(FEATURES, 4, replace=False) for _ in range(STATES)])
    obs, action = rng.integers(STATES, size=STEPS + 1), rng.integers(ACTIONS, size=STEPS + 1)
    reward = rng.normal(size=(STATES, ACTIONS))[obs, action]
    sizes = step_size, meta_step_size, max_rate, 0.999
    # It prunes traces below its eighth argument, negative ones too.
    settings = FEATURES, ACTIONS, 0.8, *sizes, -1e30, 1e-8
    stream = list(zip(obs.tolist(), action.tolist(), [0, *reward[:-1].tolist()], strict=True))
    expected = with_swiftsarsa.call(
        with_swiftsarsa.values, settings, active.tolist(), stream, DISCOUNT
    )
    features = jsarsa.FeatureFunction(lambda s: jnp.asarray(active)[s], sparse_size=FEATURES)
    credit = jsarsa.Swift(0.8, *sizes[1:])
    q = jsarsa.Linear(features, step_size)
    agent = jsarsa.Sarsa(q, jsarsa.EpsilonGreedy(), DISCOUNT, credit=credit)
    state = agent.init(jax.random.key(0), jsarsa.Spec(jsarsa.Discrete(STATES), ACTIONS))
    steps = jsarsa.Transition(obs[:-1], action[:-1], reward[:-1], obs[1:], action[1:])
    return abs(jsarsa.replay(agent, state, steps, watch=np.arange(STATES)).values - expected).max()


def swift() -> None:
    print("| α₀, θ, η | Largest gap from swiftsarsa |\n|---|--:|")
    for setting in SETTINGS:
        print(f"| {setting} | {largest_gap(*setting):.1e} |", flush=True)
