"""Sutton and Barto, example 13.1: the short corridor, where the best policy is stochastic."""

import jax
import numpy as np

import jsarsa
from experiments.reporting import check, mean_and_error, new_axes, save

ax, env, steps = new_axes(), jsarsa.envs.ShortCorridor(), 1_000_000
chances = np.linspace(0.04, 0.96, 93)
values = [jsarsa.expected_return(env, policy=[1 - right, right]) for right in chances]
ax.plot(chances, values, "k", label="exact")
for right, published in ((0.05, -82.1), (0.95, -44.2), (2 - 2**0.5, -11.657)):
    exact = jsarsa.expected_return(env, policy=[1 - right, right])
    print(f"P(right) = {right:.3f}: ours {exact:.3f}, published {published}")

critic = jsarsa.Sarsa(
    jsarsa.Table(jsarsa.LinearSchedule(2e-4, 2e-5, steps)), discount=1.0, credit=jsarsa.Traces(1.0)
)
for start in (0.05, 0.95):
    actor = jsarsa.Table(
        jsarsa.LinearSchedule(2e-4, 2e-5, steps), initial=np.log([[1 - start, start]])
    )
    agent = jsarsa.ActorCritic(actor, critic, entropy=0)
    result = jsarsa.train(agent, env, jax.random.key(0), steps=steps, runs=32)
    ends = jax.vmap(agent.probabilities, (0, None))(result.state, 0)[:, 1]
    mean, error = mean_and_error(ends)
    check(
        f"from {start}: P(right) = {mean:.3f} ± {error:.3f}; the best is 0.586",
        abs(mean - 0.586) < 0.05,
    )
    ax.plot(ends, np.interp(ends, chances, values), "o", alpha=0.4, label=f"learned from {start}")
ax.legend()
save(ax, "example-13-1", xlabel="P(right)", ylabel="return")
