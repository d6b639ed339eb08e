"""The mountain car protocol of Sutton and Barto's chapters 10 and 12."""

import jax
import numpy as np

import jsarsa

# The book's tiles are 1.7 / 8 by 0.14 / 8 with a corner at zero, as these bounds make them.
TILES = jsarsa.TileCoding(8, 9, low=(-6 * 1.7 / 8, -0.07), high=(3 * 1.7 / 8, 5 * 0.14 / 8))


def mean_lengths(credit, eight_alphas, episodes: int = 50) -> np.ndarray:
    """Return `[step sizes, 100 runs]` mean episode lengths; NaN where a run failed."""
    agent = jsarsa.Sarsa(jsarsa.Linear(TILES, 0.1), jsarsa.EpsilonGreedy(0), 1.0, credit=credit)
    env, grid = jsarsa.envs.MountainCar.textbook(), {"q.step_size": np.divide(eight_alphas, 8)}
    data = jsarsa.sweep(
        agent, env, jax.random.key(0), grid, episodes=episodes, runs=100, max_steps=200_000
    )
    return data["lengths"].values.mean(-1)
