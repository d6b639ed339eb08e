"""Sutton and Barto, figure 6.5: maximization bias, and its cure by double estimators."""

import jax
import numpy as np

import jsarsa
from experiments.reporting import compare, new_axes, save

PUBLISHED = {
    "Q-learning": {20: 94, 50: 83, 100: 47, 300: 12},
    "Double Q-learning": {20: 33, 50: 14.5, 100: 9.8, 300: 7},
}


def double_q_in_numpy(runs=10_000, episodes=20):
    """The book's algorithm with nothing of jsarsa's. Returns 100 where a last episode went left."""
    rng, run = np.random.default_rng(0), np.arange(runs)
    first, second = np.zeros((2, runs, 2)), np.zeros((2, runs, 10))

    def best(values):
        return (rng.random(values.shape) * (values == values.max(1, keepdims=True))).argmax(1)

    def choose(q):
        return np.where(rng.random(runs) < 0.1, rng.integers(q.shape[2], size=runs), best(q.sum(0)))

    for _ in range(episodes):
        action, coin = choose(first), rng.integers(2, size=runs)
        left = action == 0
        target = left * second[1 - coin, run, best(second[coin, run])]
        first[coin, run, action] += 0.1 * (target - first[coin, run, action])
        action, coin, reward = choose(second), rng.integers(2, size=runs), rng.normal(-0.1, 1, runs)
        second[coin, run, action] += 0.1 * left * (reward - second[coin, run, action])
    return 100 * left


compare("Double Q-learning in NumPy, episode 20", double_q_in_numpy(), 33, 1)
ax, env = new_axes(), jsarsa.envs.MaximizationBias()
for color, (name, published) in enumerate(PUBLISHED.items()):
    agent = jsarsa.Sarsa(
        jsarsa.Table(0.1), jsarsa.EpsilonGreedy(0.1), 1.0, jsarsa.Greedy(), double="Double" in name
    )
    left = 100 * (
        jsarsa.train(agent, env, jax.random.key(0), episodes=300, runs=10_000).lengths == 2
    )
    ax.plot(range(1, 301), left.mean(0), f"C{color}", label=name)
    ax.plot(published.keys(), published.values(), f"C{color}o", fillstyle="none")
    for episode, value in published.items():
        compare(f"{name}, episode {episode}", left[:, episode - 1], value, 1)
ax.legend()
save(ax, "figure-6-5", xlabel="episode (circles: published)", ylabel="% left", ylim=(0, 100))
