"""Sarsa and PQN as a JAX user would write them, on the same environments as ours.

Each returns a function that starts a run from a key, and one that moves it on by `CHUNK` batches.
"""

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax

try:
    import rlax
except ImportError:  # Stock images lack it.
    rlax = None

CHUNK, ROLLOUT = 256, 32
SARSA = "rlax" if rlax else "plain JAX"


def explore(key, values, epsilon):
    if rlax:
        return rlax.epsilon_greedy(epsilon).sample(key, values)
    best = values == values.max()
    chances = epsilon / len(values) + (1 - epsilon) * best / best.sum()
    return jax.random.categorical(key, jnp.log(chances))


def td_error(values, action, reward, discount, next_values, next_action):
    if rlax:
        return rlax.sarsa(values, action, reward, discount, next_values, next_action)
    return reward + discount * next_values[next_action] - values[action]


def move(env, key, world, action):
    """Step, and reset at an episode's end."""
    world, seen = env.step(key, world, action)
    anew, first = env.reset(key)
    done = seen.terminated | seen.truncated
    world, obs = jax.tree.map(lambda *x: jnp.where(done, *x), (anew, first.obs), (world, seen.obs))
    return world, obs, seen.reward, done


def sarsa(agent, env, num_envs):
    """Linear Sarsa, with dense replacing traces if `agent` has a λ."""
    q, decay = agent.q, getattr(agent.credit, "lambda_", 0)

    def active(obs):
        return q.features(obs, env.spec).indices

    def start(key):
        world, first = env.reset(key)
        weights = jnp.zeros((q.features.size(env.spec), env.spec.num_actions))
        return weights, weights if decay else None, world, active(first.obs), jnp.int32(0), key

    def step(carry, _):
        w, trace, world, x, action, key = carry
        key, moving, choosing = jax.random.split(key, 3)
        world, obs, reward, done = move(env, moving, world, action)
        values = w[later := active(obs)].sum(0)
        following = explore(choosing, values, agent.policy.epsilon)
        change = q.step_size * td_error(w[x].sum(0), action, reward, 1.0 - done, values, following)
        if decay:
            trace = trace.at[x, action].set(1.0)
            w, trace = w + change * trace, trace * decay * (1 - done)
        else:
            w = w.at[x, action].add(change)
        return (w, trace, world, later, following, key), None

    return start, lambda carry: jax.lax.scan(step, carry, length=CHUNK)[0]


class QNetwork(nn.Module):
    hidden: tuple[int, ...]
    actions: int

    @nn.compact
    def __call__(self, x):
        if x.ndim > 2:
            x = nn.relu(nn.LayerNorm()(nn.Conv(16, (3, 3), padding="VALID")(x)))
            x = x.reshape(len(x), -1)
        for width in self.hidden:
            x = nn.relu(nn.LayerNorm()(nn.Dense(width)(x)))
        return nn.Dense(self.actions)(x)


def pqn(agent, env, num_envs):
    """PQN (Gallici et al. 2024), with the layers, rollout and minibatches of `agent`."""
    net, rule = QNetwork(agent.q.model.hidden, env.spec.num_actions), agent.credit
    _, minibatches, epochs = rule.sizes(agent.q, num_envs)
    optimizer = optax.chain(optax.clip_by_global_norm(10.0), optax.adam(1e-3))

    def start(key):
        world, first = jax.vmap(env.reset)(jax.random.split(key, num_envs))
        weights = net.init(key, first.obs)
        return weights, optimizer.init(weights), world, first.obs, key

    def fit(carry, batch):
        def loss(weights):
            values = jnp.take_along_axis(net.apply(weights, batch[0]), batch[1][:, None], 1)
            return optax.l2_loss(values[:, 0], batch[2]).mean()

        change, moments = optimizer.update(jax.grad(loss)(carry[0]), carry[1])
        return (optax.apply_updates(carry[0], change), moments), None

    def earlier(following, step):
        reward, done, best = step
        value = reward + agent.discount * (1 - done) * (best + rule.lambda_ * (following - best))
        return value, value

    def iteration(carry, _):
        weights, moments, world, obs, key = carry

        def step(carry, key):
            (world, obs), (moving, choosing) = carry, jax.random.split(key, (2, num_envs))
            values = net.apply(weights, obs)
            action = jax.vmap(explore, (0, 0, None))(choosing, values, agent.policy.epsilon)
            world, later, *outcome = jax.vmap(move, (None, 0, 0, 0))(env, moving, world, action)
            return (world, later), (obs, action, *outcome, values.max(1))

        def epoch(carry, key):
            order = jax.random.permutation(key, ROLLOUT * num_envs).reshape(minibatches, -1)
            rows = jax.tree.map(lambda x: jax.lax.collapse(x, 0, 2)[order], (seen, action, returns))
            return jax.lax.scan(fit, carry, rows)[0], None

        key, acting, fitting = jax.random.split(key, 3)
        (world, obs), rollout = jax.lax.scan(step, (world, obs), jax.random.split(acting, ROLLOUT))
        (seen, action, reward, done, best), last = rollout, net.apply(weights, obs).max(1)
        steps = reward, done, jnp.concatenate([best[1:], last[None]])
        returns = jax.lax.scan(earlier, last, steps, reverse=True)[1]
        learned = jax.lax.scan(epoch, (weights, moments), jax.random.split(fitting, epochs))[0]
        return (*learned, world, obs, key), None

    return start, lambda carry: jax.lax.scan(iteration, carry, length=CHUNK // ROLLOUT)[0]
