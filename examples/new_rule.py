"""A new update rule, written once and run on a table, on tiles and on a network."""

import jax
import jax.numpy as jnp

import jsarsa
from jsarsa import envs


class ClippedError(jsarsa.Credit):
    """One-step Sarsa on the Huber loss: no error counts for more than `bound`."""

    bound: float = 5.0

    def update(self, q, q_state, memory, step):
        error = jnp.clip(step.error, -self.bound, self.bound)
        return q.learn(q_state, step.obs, step.action, error, step.updates), memory


windy = envs.WindyGridWorld(time_limit=1000)
problems = {
    "table": (jsarsa.Table(0.2), windy),
    "tiles": (jsarsa.Linear(jsarsa.TileCoding(), 0.03), envs.MountainCar(time_limit=1000)),
    "network": (jsarsa.Network(jsarsa.MLP((32,)), step_size=0.01), windy),
}
scores = {}
for name, (q, env) in problems.items():
    agent = jsarsa.Sarsa(q, jsarsa.EpsilonGreedy(0.05), 0.99, credit=ClippedError())
    result = jsarsa.train(agent, env, jax.random.key(0), episodes=400)
    scores[name] = result.returns[0, -50:].mean()
    print(f"{name}: {result.returns[0, :5].mean():.0f} at first, {scores[name]:.0f} at the end")
