"""Sarsa against Q-learning on the cliff, with error bands and the exact values."""

import jax
import numpy as np

import jsarsa
from jsarsa import analysis

env = jsarsa.envs.CliffWalking()
agent = jsarsa.Sarsa(jsarsa.Table(0.1), jsarsa.EpsilonGreedy(0.1), discount=1.0)
targets = {"target": [jsarsa.Sampled(), jsarsa.Greedy()]}
data = jsarsa.sweep(agent, env, jax.random.key(0), targets, episodes=1000, runs=2000)
final = data["returns"][..., -100:].mean(("run", "episode")).values

# Sarsa finds the best ε-greedy policy. Q-learning finds the optimal one, and explores around it.
q = jsarsa.solve(env)
best = np.isclose(q, q.max(1, keepdims=True))
optimal = best / best.sum(1, keepdims=True)
exact = (
    jsarsa.expected_return(env, epsilon=0.1),
    jsarsa.expected_return(env, policy=0.9 * optimal + 0.025),
)

ax = analysis.learning_curves(data)
for color, value in enumerate(exact):
    ax.axhline(value, color=f"C{color}", linestyle="--")
    ax.text(800, value - 7, f"exact: {value:.1f}", color=f"C{color}")
ax.figure.savefig("cliff.png")
