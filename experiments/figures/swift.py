"""Swift-Sarsa beside true online Sarsa(λ), over first step sizes from 10⁻⁵ to 10⁻¹."""

import numpy as np

import jsarsa
from experiments.figures.mountain_car import mean_lengths
from experiments.reporting import new_axes, save

SIZES = np.logspace(-5, -1, 9)
RULES = {
    "True online Sarsa(λ)": jsarsa.TrueOnline(0.9),
    "Swift-Sarsa": jsarsa.Swift(0.9),
}

ax = new_axes()
for name, credit in RULES.items():
    steps = mean_lengths(credit, 8 * SIZES).mean(1)
    print(f"{name}: {steps.round(1).tolist()}; worst over best {steps.max() / steps.min():.3f}")
    ax.plot(SIZES, steps, ".-", label=name)
ax.legend()
labels = {"xlabel": "first step size α", "ylabel": "steps an episode, over the first 50"}
save(ax, "swift", xscale="log", yscale="log", **labels)
