"""Sutton and Barto, figure 6.3: interim and asymptotic returns on the cliff."""

import jax

import jsarsa
from experiments.reporting import compare, new_axes, save

STEP_SIZES = [0.1, 0.2, 0.3, 0.5, 0.7, 0.9, 1.0]
TARGETS = {
    "Sarsa": jsarsa.Sampled(),
    "Expected Sarsa": jsarsa.Expected(),
    "Q-learning": jsarsa.Greedy(),
}
INTERIM = {
    "Sarsa": {0.1: -139.3, 0.5: -71.3, 0.9: -68.7, 1.0: -72.2},
    "Expected Sarsa": {0.1: -133.9, 0.5: -56.2, 0.9: -45.4, 1.0: -44.0},
    "Q-learning": {0.1: -149.9, 0.5: -80.5, 0.9: -73.3, 1.0: -74.6},
}
ASYMPTOTIC = {
    "Sarsa": {0.1: -21.9, 0.5: -26.7, 0.9: -84.7},
    "Expected Sarsa": {0.1: -20.7, 1.0: -20.7},
    "Q-learning": {0.1: -50.7, 1.0: -50.7},
}

ax, env, key = new_axes(), jsarsa.envs.CliffWalking(), jax.random.key(0)
for color, (name, target) in enumerate(TARGETS.items()):
    agent = jsarsa.Sarsa(jsarsa.Table(), jsarsa.EpsilonGreedy(0.1), 1.0, target)
    for episodes, runs, published, style in (
        (100, 50_000, INTERIM, ":"),
        (100_000, 10, ASYMPTOTIC, "-"),
    ):
        data = jsarsa.sweep(
            agent, env, key, {"q.step_size": STEP_SIZES}, episodes=episodes, runs=runs
        )
        means = data["returns"].mean("episode")
        ax.plot(
            STEP_SIZES,
            means.mean("run"),
            f"C{color}{style}",
            label=f"{name}, {episodes:,} episodes",
        )
        ax.plot(published[name].keys(), published[name].values(), f"C{color}o", fillstyle="none")
        for step_size, value in published[name].items():
            ours = means.sel({"q.step_size": step_size})
            compare(f"{name}, {episodes:,} episodes, α = {step_size}", ours, value, 0.3)
ax.legend(fontsize="small", ncols=2, loc="lower right")
save(ax, "figure-6-3", xlabel="α (circles: published)", ylabel="mean return", ylim=(-170, 0))
