"""Recurrent PQN and DQN as a JAX user would write them in Flax, with a jsarsa agent's settings.

Each returns a function from a key to a run's final weights, and one that gives their greedy return.
"""

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax

from experiments.accelerators.peers import QNetwork, explore, move


class RecurrentNetwork(nn.Module):
    hidden: tuple[int, ...]
    size: int
    actions: int

    @nn.compact
    def __call__(self, hidden, obs, last_action, first):
        """All but `hidden` are `[time, environments]`."""

        def step(cell, hidden, row):
            return cell(jnp.where(row[1][:, None], 0, hidden), row[0])

        for width in (*self.hidden, self.size):
            obs = nn.relu(nn.LayerNorm()(nn.Dense(width)(obs)))
        x = jnp.concatenate([obs, jax.nn.one_hot(last_action, self.actions)], -1)
        over_time = nn.scan(step, variable_broadcast="params", split_rngs={"params": False})
        hidden, x = over_time(nn.GRUCell(self.size), hidden, (x, first))
        return hidden, nn.Dense(self.actions)(x)


def _optimizer(agent, updates: int):
    step_size = optax.linear_schedule(agent.q.step_size.start, 0, updates)
    return optax.chain(optax.clip_by_global_norm(10.0), optax.adam(step_size))


def _stepped(optimizer, loss, weights, moments):
    change, moments = optimizer.update(jax.grad(loss)(weights), moments)
    return optax.apply_updates(weights, change), moments


def _taken(values, action):
    return jnp.take_along_axis(values, action[..., None], -1)[..., 0]


def _act(env, key, world, values, epsilon):
    moving, choosing = jax.random.split(key, (2, len(values)))
    action = jax.vmap(explore, (0, 0, None))(choosing, values, epsilon)
    return action, *jax.vmap(move, (None, 0, 0, 0))(env, moving, world, action)


def _first_returns(reward, done):
    return (reward * (jnp.cumsum(done, 0) - done == 0)).sum(0).mean()


def recurrent_pqn(agent, env, num_envs: int, steps: int):
    model, rule = agent.q.model, agent.credit
    net = RecurrentNetwork(model.encoder.hidden, model.size, env.spec.num_actions)
    rounds = steps // (rule.rollout * num_envs)
    optimizer = _optimizer(agent, rounds * rule.minibatches * rule.epochs)

    def begin(key, count):
        world, first = jax.vmap(env.reset)(jax.random.split(key, count))
        seen = first.obs, jnp.full(count, -1), jnp.ones(count, bool)
        return world, jnp.zeros((count, model.size)), seen

    def look(weights, hidden, seen):
        hidden, values = net.apply(weights, hidden, *(x[None] for x in seen))
        return hidden, values[0]

    def play(weights, epsilon, carry, keys):
        def step(carry, key):
            world, hidden, seen = carry
            hidden, values = look(weights, hidden, seen)
            action, world, obs, reward, done = _act(env, key, world, values, epsilon)
            later = obs, jnp.where(done, -1, action), done
            return (world, hidden, later), (seen, action, reward, done, values.max(1))

        return jax.lax.scan(step, carry, keys)

    def earlier(following, step):
        reward, done, best = step
        value = reward + agent.discount * (1 - done) * (best + rule.lambda_ * (following - best))
        return value, value

    def iteration(carry, given):
        (weights, moments, old), (key, used) = carry, given
        keys, epsilon = jax.random.split(key, rule.rollout), agent.policy.epsilon(used)
        new, (seen, action, reward, done, best) = play(weights, epsilon, old, keys)
        last = look(weights, *new[1:])[1].max(1)
        rows = reward, done, jnp.concatenate([best[1:], last[None]])
        returns = jax.lax.scan(earlier, last, rows, reverse=True)[1]

        def fit(carry, chosen):
            def loss(weights):
                values = net.apply(weights, old[1][chosen], *(x[:, chosen] for x in seen))[1]
                return optax.l2_loss(_taken(values, action[:, chosen]), returns[:, chosen]).mean()

            return _stepped(optimizer, loss, *carry), None

        shuffles = jax.random.split(jax.random.fold_in(key, 1000), rule.epochs)
        orders = jax.vmap(lambda key: jax.random.permutation(key, num_envs))(shuffles)
        orders = orders.reshape(-1, num_envs // rule.minibatches)
        return (*jax.lax.scan(fit, (weights, moments), orders)[0], new), reward.mean()

    def train(key):
        start = begin(key, num_envs)
        weights = net.init(key, start[1], *(x[None] for x in start[2]))
        rows = jax.random.split(key, rounds), jnp.arange(rounds) / rounds
        carry, curve = jax.lax.scan(iteration, (weights, optimizer.init(weights), start), rows)
        return carry[0], curve

    def score(weights, key):
        return _first_returns(
            *play(weights, 0.0, begin(key, 100), jax.random.split(key, 500))[1][2:4]
        )

    return train, score


def dqn(agent, env, num_envs: int, steps: int):
    net, rule = QNetwork(agent.q.model.hidden, env.spec.num_actions), agent.credit
    rounds, rows = steps // num_envs, rule.capacity // num_envs
    if rule.updates * num_envs != 1:
        raise ValueError("this DQN makes one update for each batch of steps")
    optimizer = _optimizer(agent, rounds)

    def begin(key, count):
        world, first = jax.vmap(env.reset)(jax.random.split(key, count))
        return world, first.obs

    def step(carry, given):
        (weights, moments, target, buffer, (world, obs)), (key, time) = carry, given
        acting, drawing = jax.random.split(key)
        epsilon = agent.policy.epsilon(time / rounds)
        action, world, later, reward, done = _act(
            env, acting, world, net.apply(weights, obs), epsilon
        )
        new = obs, action, reward, done, later
        buffer = [column.at[time % rows].set(x) for column, x in zip(buffer, new, strict=True)]
        drawn = jax.random.randint(
            drawing, (rule.batch,), 0, jnp.minimum(time + 1, rows) * num_envs
        )
        s, a, r, ended, following = (column[jnp.divmod(drawn, num_envs)] for column in buffer)
        returns = r + agent.discount * ~ended * net.apply(target, following).max(1)

        def loss(weights):
            return optax.l2_loss(_taken(net.apply(weights, s), a), returns).mean()

        weights, moments = _stepped(optimizer, loss, weights, moments)
        target = optax.periodic_update(weights, target, time + 1, rule.target_period // num_envs)
        return (weights, moments, target, buffer, (world, later)), reward.mean()

    def train(key):
        start = begin(key, num_envs)
        weights, obs = net.init(key, start[1]), start[1]
        like = obs, jnp.zeros(num_envs, int), jnp.zeros(num_envs), jnp.zeros(num_envs, bool), obs
        buffer = [jnp.zeros((rows, *x.shape), x.dtype) for x in like]
        carry = weights, optimizer.init(weights), weights, buffer, start
        carry, curve = jax.lax.scan(
            step, carry, (jax.random.split(key, rounds), jnp.arange(rounds))
        )
        return carry[0], curve

    def score(weights, key):
        def greedy(carry, key):
            _, *carry, reward, done = _act(env, key, carry[0], net.apply(weights, carry[1]), 0.0)
            return tuple(carry), (reward, done)

        return _first_returns(*jax.lax.scan(greedy, begin(key, 100), jax.random.split(key, 500))[1])

    return train, score
