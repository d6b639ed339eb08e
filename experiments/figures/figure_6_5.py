"""Sutton and Barto, figure 6.5: maximization bias, and its cure by double estimators."""

import jax

import jsarsa
from experiments.reporting import compare, new_axes, save

PUBLISHED = {
    "Q-learning": {20: 94, 50: 83, 100: 47, 300: 12},
    "Double Q-learning": {20: 33, 50: 14.5, 100: 9.8, 300: 7},
}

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
