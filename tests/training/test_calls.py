"""Calls as users make them: each works, or gets the right spelling."""

import pytest

import jsarsa
from jsarsa import envs, train
from tests.helpers import KEY, assert_same_bits, corridor, sarsa

ENV = corridor(3)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: sarsa(gamma=0.9), "Sarsa has no setting 'gamma'; did you mean 'discount'"),
        (lambda: sarsa(alpha=0.9), "did you mean 'q.step_size'"),
        (lambda: jsarsa.Table(alpha=0.1), "did you mean 'step_size'"),
        (lambda: jsarsa.Traces().replace(lam=0.1), "did you mean 'lambda_'"),
        (lambda: train(sarsa(), ENV, KEY, num_episodes=5), "did you mean 'episodes'"),
        (lambda: train(ENV, sarsa(), KEY, episodes=5), r"train\(agent, env, key\)"),
        (lambda: jsarsa.sweep(sarsa(), ENV, KEY, {"epsilon": [0]}, steps=1), "'policy.epsilon'"),
        (lambda: sarsa().act(sarsa().init(KEY, ENV.spec), KEY, 0), r"act\(key, state, obs\)"),
        (lambda: sarsa().init(ENV.spec, KEY), r"init\(key, spec\)"),
        (lambda: ENV.step(ENV.reset(KEY)[0], 0, KEY), r"\(key, state, action\)"),
    ],
)
def test_a_slip_gets_the_right_spelling(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()


def test_whole_environments_and_gymnasiums_arguments_can_be_swept():
    lake, cliff = map(envs.from_gymnasium, ("FrozenLake-v1", "CliffWalking-v1"))
    data = jsarsa.sweep(sarsa(), lake, KEY, {"env": [lake, cliff]}, steps=50)
    assert data["env"].values.tolist() == ["FrozenLake-v1", "CliffWalking-v1"]
    by_id = jsarsa.sweep(sarsa(), lake, KEY, {"env.env": ["CliffWalking-v1"]}, steps=50)
    for found in (data["mean_q"][1], by_id["mean_q"][0]):
        assert_same_bits(found.values, train(sarsa(), cliff, KEY, steps=50).mean_q)


def test_a_wrapped_agent_explains_the_usual_mistakes_in_acting():
    agent = jsarsa.History(sarsa(), 2)
    result = jsarsa.train(agent, envs.CliffWalking(), KEY, steps=9)
    with pytest.raises(TypeError, match=r"the call is act\(key, state, obs\)"):
        agent.act(result.run_state(), KEY, 0)
    with pytest.raises(TypeError, match=r"^policy\(\) missing .* 'memory'"):
        result.policy()(KEY, 0)
    with pytest.raises(TypeError, match=r"obs must be numbers, got 'new'.*log.labels"):
        result.policy()(KEY, "new", memory=None)
