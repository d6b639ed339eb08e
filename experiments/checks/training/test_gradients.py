"""Reverse-mode derivatives through `Loop.run`, against finite differences."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jsarsa
from jsarsa import Loop, envs
from tests.helpers import KEY

WALK = envs.RandomWalk(5, -1, time_limit=9)
CREDITS = {
    "one-step": lambda lambda_: jsarsa.OneStep(),
    "n-step": lambda lambda_: jsarsa.NStep(3),
    "traces": jsarsa.Traces,
    "replacing": lambda lambda_: jsarsa.Traces(lambda_, "replacing"),
    "true online": jsarsa.TrueOnline,
    "lambda return": lambda lambda_: jsarsa.LambdaReturn(lambda_, 5, 1),
}


def check_gradients(make_q, credit, env=WALK, num_envs=1, step_size=0.2, steps=150, **parts):
    """By the step size, λ and γ. The policy is fixed, so that no action flips between two calls."""

    def loss(numbers):
        size, lambda_, discount = numbers * jnp.array([step_size, 0.7, 0.9])
        policy = jsarsa.Fixed(np.full(env.spec.num_actions, 1 / env.spec.num_actions))
        agent = jsarsa.Sarsa(
            make_q(size), policy, discount, credit=CREDITS[credit](lambda_), **parts
        )
        loop = Loop(agent, env, num_envs)

        def run(key):
            state, log = loop.run(loop.init(key), steps * num_envs)
            final = agent.values(
                agent.restart(state.agent), jax.tree.map(lambda x: x[0], state.episode.obs)
            )
            return (log.td_error**2).mean() + 0.1 * (final**2).mean()

        return jax.vmap(run)(jax.random.split(KEY)).mean()

    both, nudges = jax.jit(jax.value_and_grad(loss)), 0.01 * np.eye(3, dtype=np.float32)
    value, gradient = both(jnp.ones(3))
    differences = [(both(1 + nudge)[0] - both(1 - nudge)[0]) / 0.02 for nudge in nudges]
    assert abs(gradient[0]) > 1e-3 * value
    np.testing.assert_allclose(gradient, differences, rtol=0.01, atol=1e-4 * value)


@pytest.mark.parametrize("credit", ["n-step", "traces", "lambda return"])
def test_gradients_through_a_table(credit):
    """experiments/checks has every rule and kind of q."""
    check_gradients(jsarsa.Table, credit)
