"""Sutton and Barto, figures 7.2, 12.6 and 12.8: the error on the 19-state random walk."""

import jax
import jax.numpy as jnp
import matplotlib.pyplot as plt
import numpy as np

import jsarsa
from experiments.reporting import mean_and_error, save

THERE = np.arange(19)[:, None, None] + [-1, 1]
LEFT, RIGHT = THERE < 0, THERE > 18
# One action, with the coin in the environment, so that q is the book's v.
WALK = jsarsa.envs.FiniteMDP(THERE.clip(0, 18), 0.5, 1.0 * RIGHT - LEFT, LEFT | RIGHT, start=9)
EXACT = jsarsa.solve(WALK)

# Figure: (the rule, {its n or λ: (α, the error from 10,000 runs of an independent program)}).
FIGURES = {
    "7.2": (jsarsa.NStep, {1: (0.8, 0.3450), 2: (0.6, 0.2767), 4: (0.4, 0.2636), 8: (0.2, 0.2784)}),
    "12.6": (jsarsa.Traces, {0.4: (0.7, 0.2727), 0.8: (0.3, 0.2621)}),
    "12.8": (jsarsa.TrueOnline, {0.4: (0.7, 0.2730), 0.8: (0.4, 0.2541)}),
}


def rms_error(agent, state):
    return jnp.sqrt(((agent.weights(state) - EXACT) ** 2).mean())


def errors(credit, step_sizes, runs: int) -> np.ndarray:
    """Return `[step sizes, runs]` errors, averaged over the first 10 episodes."""
    agent = jsarsa.Sarsa(jsarsa.Table(), jsarsa.Fixed([1.0]), discount=1.0, credit=credit)
    study = agent, WALK, jax.random.key(0), {"q.step_size": step_sizes}
    data = jsarsa.sweep(*study, episodes=10, runs=runs, metrics={"error": rms_error})
    return data["error"].mean("episode", skipna=False).values


if __name__ == "__main__":
    sizes = [tenths / 10 for tenths in range(11)]
    axes = plt.figure(figsize=(9.6, 3.6), layout="constrained").subplots(1, 3, sharey=True)
    for ax, (figure, (rule, references)) in zip(axes, FIGURES.items(), strict=True):
        for color, (setting, (size, reference)) in enumerate(references.items()):
            found, name = errors(rule(setting), sizes, 10_000), f"{rule.__name__}({setting})"
            ax.plot(sizes, found.mean(1), f"C{color}", label=name)
            ax.plot(size, reference, f"C{color}o", fillstyle="none")
            ours, error = mean_and_error(found[sizes.index(size)])
            print(f"| {figure} | `{name}` | {size} | {ours:.4f} ± {error:.4f} | {reference:.4f} |")
        ax.set(title=f"Figure {figure}", xlabel="step size α", ylim=(0.24, 0.56))
        ax.legend(loc="upper center")
    save(axes[0], "random-walk", ylabel="RMS error, first 10 episodes")
