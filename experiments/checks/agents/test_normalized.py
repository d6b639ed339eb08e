import jax
import jax.numpy as jnp
import numpy as np
from pytest import approx  # noqa: PT013

import jsarsa
from jsarsa import Box, Discrete, Spec, Transition, envs
from tests.helpers import KEY, Scripted, assert_same_bits, sarsa


def test_statistics_equal_numpys_and_skip_invalid_rows():
    rng = np.random.default_rng(0)
    x, reward, valid = (
        rng.normal(50, 3, (200, 4, 2)),
        rng.normal(size=(200, 4)),
        rng.random((200, 4)) < 0.8,
    )
    obs, zero = {"x": x, "n": np.zeros((200, 4), int)}, np.zeros((200, 4), int)
    agent = jsarsa.Normalized(sarsa(jsarsa.Network(jsarsa.MLP((4,)))), discount=0.0)
    state = agent.init(KEY, Spec({"x": Box(-99, 99, (2,)), "n": Discrete(2)}, 2), 4)
    batches = Transition(obs, zero, reward, obs, zero, zero > 0, zero > 0, valid=valid)
    state, _ = jax.lax.scan(agent.update, state, batches)
    assert state.obs[0] is None
    assert state.obs[1].mean.total == approx(x[valid].mean(0), rel=1e-5)
    assert state.obs[1].variance.total == approx(x[valid].var(0), rel=1e-4)
    assert state.returns.variance.total == approx(reward[valid].var(), rel=1e-4)


def test_returns_stay_in_the_environments_units_and_statistics_are_saved(tmp_path):
    agent, env = (
        jsarsa.Normalized(sarsa(jsarsa.Network(jsarsa.MLP((8,))), discount=0.99)),
        envs.CartPole(),
    )
    result = jsarsa.train(agent, env, KEY, episodes=20)
    np.testing.assert_array_equal(result.returns, result.lengths)
    assert result.state.obs[0].samples.total == result.lengths.sum()
    jsarsa.save(tmp_path / "agent.npz", result.state)
    assert_same_bits(jsarsa.load(tmp_path / "agent.npz", agent, env.spec), result.state)


def test_evaluation_freezes_statistics():
    """Action 1 pays, and is best only while the observation 5 is two deviations above the mean."""
    env = Scripted(lambda time, action: {"obs": 5.0, "reward": action}, Box(-9, 9, ()))
    features = jsarsa.FeatureFunction(lambda z: jnp.stack([z, 1.0]))
    agent = jsarsa.Normalized(sarsa(jsarsa.Linear(features, 0, initial=[[0, 1], [0, -2]])))
    steps = [Transition(obs, 0, 0, 0.0, 0) for obs in (-1.0, 1.0)]
    start = jsarsa.replay(agent, agent.init(KEY, env.spec), steps).state
    result = jsarsa.train(agent, env, KEY, steps=1, start=start)
    assert (result.evaluate(KEY, 50) == 2).all()
    assert (jsarsa.evaluate(agent, result.state, env, KEY, 5) == 2).all()
    assert (jsarsa.train(agent, env, KEY, steps=30, start=result).evaluate(KEY, 50) == 0).all()


def test_a_normalized_table_has_the_same_bits_alone_and_among_others():
    agent, env = jsarsa.Normalized(sarsa(discount=0.97)), jsarsa.envs.CliffWalking(slip=0.1)
    alone, many = (jsarsa.train(agent, env, KEY, steps=3000, num_envs=6, runs=n) for n in (1, 40))
    np.testing.assert_array_equal(alone.q_values()[0], many.q_values()[0])
