"""rejax's PQN on CartPole: 64 x 64 with LayerNorm, 32 environments x 32 steps, 8 minibatches."""

from functools import cache

import jax
from rejax import PQN
from rejax.evaluate import evaluate

BATCH = 32 * 32


def _pqn(steps: int, **options) -> PQN:
    return PQN.create(
        env="CartPole-v1", total_timesteps=steps, eval_freq=steps, num_envs=32, num_steps=32,
        num_minibatches=8, num_epochs=1, learning_rate=3e-3, td_lambda=0.65, gamma=0.99,
        max_grad_norm=10, eps_start=1.0, eps_end=0.05, exploration_fraction=0.2,
        skip_initial_evaluation=True, **options,
    )  # fmt: skip


@cache
def _trainer(runs: int, steps: int):
    train = _pqn(steps).replace(eval_callback=lambda *arguments: ()).train
    return jax.jit(train if runs == 1 else lambda key: jax.vmap(train)(jax.random.split(key, runs)))


def cartpole(runs: int, steps: int) -> None:
    jax.block_until_ready(_trainer(runs, steps)(jax.random.PRNGKey(0)))


def steps_to_solve(seed: int, every: int, most: int) -> int | None:
    """Train until 10 greedy episodes average 475."""
    pqn = _pqn(most, normalize_rewards=True)

    @jax.jit
    def advance(state):
        state = jax.lax.fori_loop(0, every // BATCH, lambda _, s: pqn.train_iteration(s), state)
        return state, evaluate(pqn.make_act(state), state.rng, pqn.env, pqn.env_params, 10, 500)[
            1
        ].mean()

    @jax.jit
    def start(key):
        # Some of rejax's fields begin as Python ints, and the second call would compile again.
        state = pqn.init_state(key)
        later = jax.eval_shape(pqn.train_iteration, state)
        return jax.tree.map(lambda x, like: jax.numpy.array(x, like.dtype), state, later)

    state = start(jax.random.PRNGKey(seed))
    for steps in range(every, most + 1, every):
        state, mean = advance(state)
        if mean >= 475:
            return steps
    return None
