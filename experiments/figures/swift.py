"""Swift-Sarsa beside true online Sarsa(λ), over first step sizes from 10⁻⁵ to 10⁻¹."""

import jax
import numpy as np

import jsarsa
from experiments.figures.mountain_car import TILES
from experiments.reporting import new_axes, save

SIZES, EPISODES, RUNS = np.logspace(-5, -1, 5), 2000, 16
RULES = {"True online Sarsa(λ)": jsarsa.TrueOnline(0.9), "Swift-Sarsa": jsarsa.Swift(0.9)}

ax, env = new_axes(), jsarsa.envs.MountainCar.textbook()
for name, credit in RULES.items():
    agent = jsarsa.Sarsa(jsarsa.Linear(TILES, 0.1), jsarsa.EpsilonGreedy(0), 1.0, credit=credit)
    grid = {"q.step_size": SIZES}
    data = jsarsa.sweep(agent, env, jax.random.key(0), grid, episodes=EPISODES, runs=RUNS)
    for episodes in (50, 500, EPISODES):
        steps = data["lengths"].values[..., :episodes].mean((1, 2), float)
        ratio = steps.max() / steps.min()
        print(f"{name}, {episodes} episodes: {steps.round(1)}; worst over best {ratio:.3f}")
    ax.plot(SIZES, steps, ".-", label=name)
ax.legend()
ax.set_yscale("log")
ax.set_yticks(ticks := [100, 200, 500, 1000, 2000], map(str, ticks))
ax.tick_params("y", which="minor", labelleft=False)
labels = {"xlabel": "first step size α", "ylabel": f"steps per episode, over {EPISODES:,} episodes"}
save(ax, "swift", xscale="log", **labels)
