"""Sutton and Barto, figure 12.10: Sarsa(λ) with replacing traces on the mountain car."""

import jsarsa
from experiments.figures.mountain_car import mean_lengths
from experiments.reporting import compare, new_axes, save

PUBLISHED = {0.68: 211, 0.84: 196, 0.92: 183, 0.96: 184}
SIZES = [0.4, 0.6, 0.8, 1, 1.2, 1.4]

ax = new_axes()
for color, (lambda_, value) in enumerate(PUBLISHED.items()):
    lengths = mean_lengths(jsarsa.Traces(lambda_, "replacing"), SIZES)
    ax.plot(SIZES, lengths.mean(1), f"C{color}", label=f"λ = {lambda_}")
    ax.plot(1, value, f"C{color}o", fillstyle="none")
    compare(f"λ = {lambda_}, 8α = 1", lengths[SIZES.index(1)], value, 2)
ax.legend()
save(ax, "figure-12-10", xlabel="8α (circles: published)", ylabel="steps an episode")
