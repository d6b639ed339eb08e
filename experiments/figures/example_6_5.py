"""Sutton and Barto, example 6.5: Sarsa on the windy grid. The book shows one run."""

import jax
import numpy as np

import jsarsa
from experiments.reporting import new_axes, save

agent = jsarsa.Sarsa(jsarsa.Table(0.5), jsarsa.EpsilonGreedy(0.1), discount=1.0)
result = jsarsa.train(
    agent, jsarsa.envs.WindyGridWorld(), jax.random.key(0), episodes=400, runs=1000
)
steps = result.lengths.cumsum(1)
low, middle, high = np.percentile((steps <= 8000).sum(1), [2.5, 50, 97.5])
print(f"episodes in 8,000 steps: {middle:.0f} (95% of runs {low:.0f} to {high:.0f}); book 170")
later = result.lengths[:, 200:]
print(f"later episodes: median {np.median(later):.0f} steps, mean {later.mean():.1f}; book 17")

ax = new_axes()
ax.plot(steps[:30].T, np.arange(1, 401), "C0", alpha=0.3, lw=1)
ax.plot(8000, 170, "ko", fillstyle="none")
save(
    ax,
    "example-6-5",
    xlabel="steps (30 runs; circle: published)",
    ylabel="episodes",
    xlim=(0, 8500),
    ylim=(0, 230),
)
