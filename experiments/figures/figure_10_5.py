"""Sutton and Barto, figure 10.5: differential Sarsa on access control."""

import jax
import numpy as np

import jsarsa
from experiments.reporting import mean_and_error, new_axes, save

env, average = jsarsa.envs.AccessControl(), jsarsa.AverageReward(0.01)
agent = jsarsa.Sarsa(jsarsa.Table(0.01), jsarsa.EpsilonGreedy(0.1), average)
result = jsarsa.train(agent, env, jax.random.key(0), steps=2_000_000, runs=32)
earned, error = mean_and_error(result.reward_rate[:, 50:].mean(1))
best = jsarsa.expected_return(env, average, epsilon=0.1)
print(f"earned rate {earned:.3f} ± {error:.3f}; the best ε-greedy policy earns {best:.3f}")
estimates = np.asarray(result.state.average_reward)
print(f"final estimates {estimates.mean():.2f} (deviation {estimates.std():.2f}); published 2.31")

ax, exact = new_axes(), jsarsa.solve(env, average, epsilon=0.1)
learned = np.where(np.isnan(exact), np.nan, result.q_values().mean(0))
ours, theirs = (np.nanmax(q, axis=1).reshape(11, 4) for q in (learned, exact))
for priority in range(4):
    ax.plot(ours[:, priority], f"C{priority}", label=f"priority {2**priority}")
    ax.plot(theirs[:, priority] + (ours - theirs)[:6].mean(), f"C{priority}:")
ax.legend()
save(ax, "figure-10-5", xlabel="free servers (dotted: exact, shifted)", ylabel="differential value")
