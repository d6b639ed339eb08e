"""Sutton and Barto, figure 10.4: n-step Sarsa on the mountain car."""

import numpy as np

import jsarsa
from experiments.figures.mountain_car import mean_lengths
from experiments.reporting import compare, new_axes, save

PUBLISHED = {
    1: {0.5: 282.8, 1: 235.1, 1.32: 229.5},
    2: {1: 227.3},
    4: {0.87: 222.1},
    8: {0.57: 226.6},
}
LARGEST = {1: 1.7, 2: 1.7, 4: 1.4, 8: 1.0}

ax = new_axes()
for color, (n, published) in enumerate(PUBLISHED.items()):
    sizes = sorted(
        {*published, *(x for x in (0.2, 0.3, 0.4, 0.7, 1, 1.2, 1.4, 1.7) if x <= LARGEST[n])}
    )
    lengths = mean_lengths(jsarsa.NStep(n), sizes)
    # With ε = 0 a rare run circles the valley floor for ever; `sweep` warns of any.
    ax.plot(sizes, np.nanmean(lengths, 1), f"C{color}", label=f"n = {n}")
    ax.plot(published.keys(), published.values(), f"C{color}o", fillstyle="none")
    for size, value in published.items():
        compare(f"n = {n}, 8α = {size}", lengths[sizes.index(size)], value, 2)
ax.legend()
save(
    ax, "figure-10-4", xlabel="8α (circles: published)", ylabel="steps an episode", ylim=(210, 300)
)
