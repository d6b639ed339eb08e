"""Sutton and Barto, figure 8.2: Dyna-Q on a maze, planning from stored steps."""

import jax
import numpy as np

import jsarsa
from experiments.reporting import mean_and_error, new_axes, save

MAZE = [".......#G", "..#....#.", "S.#....#.", "..#......", ".....#...", "........."]
env, ax = jsarsa.envs.GridWorld(MAZE, goal_reward=1, mask_blocked=False), new_axes()
for planning, published in ((0, 25), (5, 5), (50, 3)):
    credit = jsarsa.ExperienceReplay(20_000, 1, planning) if planning else jsarsa.OneStep()
    agent = jsarsa.Sarsa(
        jsarsa.Table(0.1), jsarsa.EpsilonGreedy(0.1), 0.95, jsarsa.Greedy(), credit
    )
    lengths = jsarsa.train(agent, env, jax.random.key(0), episodes=50, runs=1000).lengths
    curve = lengths.mean(0)
    near = np.argmax(curve < 2 * 14) + 1
    print(f"{planning} planning steps: under 28 steps in episode {near}; book about {published}")
    print(f"  the last ten episodes take {curve[-10:].mean():.1f} steps")
    ax.plot(np.arange(2, 51), curve[1:], label=f"{planning} planning steps")

# Until the first reward, every agent walks at random.
walker = agent.replace(credit=jsarsa.OneStep())
first = jsarsa.train(walker, env, jax.random.key(0), episodes=1, runs=50_000).lengths
print(
    "the first episode takes {:.1f} ± {:.1f} steps; exactly 868.73".format(*mean_and_error(first))
)

ax.axhline(14, color="k", lw=0.5)
ax.legend()
save(ax, "figure-8-2", xlabel="episode", ylabel="steps per episode (1,000 runs)", ylim=(0, 800))
