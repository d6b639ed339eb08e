"""Sutton and Barto, figure 12.11: kinds of trace. Its tiles differ; the order carries over."""

from itertools import pairwise

import numpy as np

import jsarsa
from experiments.figures.mountain_car import mean_lengths
from experiments.reporting import mean_and_error, new_axes, save

IN_PUBLISHED_ORDER = {
    "true online": jsarsa.TrueOnline(0.9),
    **{kind: jsarsa.Traces(0.9, kind) for kind in ("replacing", "clearing", "accumulating")},
}
SIZES = np.linspace(0.2, 2, 10)

ax, best = new_axes(), {}
for name, credit in IN_PUBLISHED_ORDER.items():
    returns = -mean_lengths(credit, SIZES, episodes=20)
    index = np.nanargmax(returns.mean(1))
    mean, error = mean_and_error(returns[index])
    print(f"{name:13} {mean:.1f} ± {error:.1f} at 8α = {SIZES[index]:.1f}")
    best[name] = mean, error
    ax.plot(SIZES, returns.mean(1), ".-", label=name)
for first, second in pairwise(best):
    lead, error = best[first][0] - best[second][0], np.hypot(best[first][1], best[second][1])
    print(f"{first} leads {second} by {lead:.1f} ± {error:.1f}")
ax.legend()
save(
    ax,
    "figure-12-11",
    xlabel="8α (a line ends where a run fails)",
    ylabel="mean return",
    ylim=(-550, -150),
)
