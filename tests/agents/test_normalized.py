import jax
import numpy as np
from pytest import approx  # noqa: PT013

import jsarsa
from jsarsa import Box, Discrete, Spec, Transition, envs
from tests.helpers import KEY, assert_same_bits, sarsa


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


def test_returns_stay_in_the_environments_units_and_evaluation_freezes_statistics(tmp_path):
    agent, env = (
        jsarsa.Normalized(sarsa(jsarsa.Network(jsarsa.MLP((8,))), discount=0.99)),
        envs.CartPole(),
    )
    result = jsarsa.train(agent, env, KEY, episodes=20)
    np.testing.assert_array_equal(result.returns, result.lengths)
    assert result.state.obs[0].samples.total == result.lengths.sum()
    jsarsa.save(tmp_path / "agent.npz", result.state)
    result.evaluate(KEY, episodes=2)
    assert_same_bits(jsarsa.load(tmp_path / "agent.npz", agent, env.spec), result.state)


def test_a_normalized_table_has_the_same_bits_alone_and_among_others():
    agent, env = jsarsa.Normalized(sarsa(discount=0.97)), jsarsa.envs.CliffWalking(slip=0.1)
    alone, many = (jsarsa.train(agent, env, KEY, steps=3000, num_envs=6, runs=n) for n in (1, 40))
    np.testing.assert_array_equal(alone.q_values()[0], many.q_values()[0])
