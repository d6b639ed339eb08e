"""A step size that is tuned by its gradient, taken through all of a short run of learning."""

import jax
import jax.numpy as jnp
import optax

import jsarsa

env, walk = jsarsa.envs.RandomWalk(7, left_reward=-1), [0.5, 0.5]
exact = jsarsa.solve(env, policy=walk)


def final_error(step_size, key):
    agent = jsarsa.Sarsa(jsarsa.Table(step_size), jsarsa.Fixed(walk), 1, credit=jsarsa.Traces(0.5))
    loop = jsarsa.Loop(agent, env)
    state, _ = loop.run(loop.init(key), steps=300)
    return ((agent.weights(state.agent) - exact) ** 2).mean()


@jax.jit
def loss(logit, key):
    keys = jax.random.split(key, 64)
    return jax.vmap(final_error, (None, 0))(jax.nn.sigmoid(logit), keys).mean()


optimizer, logit, gradient = optax.adam(0.15, b1=0.5), jnp.float32(-4), jax.jit(jax.grad(loss))
moments = optimizer.init(logit)
for key in jax.random.split(jax.random.key(0), 60):
    change, moments = optimizer.update(gradient(logit, key), moments)
    logit += change

fresh = jax.random.key(1)
print(
    f"α = {jax.nn.sigmoid(-4.0):.3f} leaves a squared error of {loss(jnp.float32(-4), fresh):.3f}"
)
print(f"α = {jax.nn.sigmoid(logit):.3f} leaves {loss(logit, fresh):.3f}")
