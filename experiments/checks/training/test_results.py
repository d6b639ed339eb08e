"""A result shows what happened, and nothing else."""

import jax
import numpy as np
import pytest

import jsarsa
from jsarsa import envs, train
from jsarsa.execution import driver, memory
from tests.helpers import KEY, Scripted, assert_same_bits, corridor, sarsa


def test_a_policy_that_was_trained_with_masks_asks_for_one():
    policy = train(sarsa(), envs.GridWorld(), KEY, steps=1).policy()
    with pytest.raises(ValueError, match=r"policy\(key, obs, mask\)"):
        policy(KEY, 0)
    assert policy(KEY, 0, np.array([0, 0, 1, 0])) == 2


def test_an_evaluation_is_cut_at_max_steps_unless_it_ends_there():
    result = train(sarsa(), corridor(6), KEY, steps=1)
    with pytest.warns(RuntimeWarning, match="2 of 2 evaluation episodes .* within 5 steps"):
        assert result.evaluate(KEY, 2, max_steps=5).tolist() == [[-5, -5]]
    assert result.evaluate(KEY, 2, max_steps=6).tolist() == [[-6, -6]]
    limited = train(sarsa(), corridor(6, time_limit=5), KEY, steps=1)
    assert limited.evaluate(KEY, 2, max_steps=5).tolist() == [[-5, -5]]


def test_a_callback_sees_only_what_has_happened_and_the_current_step():
    seen = []
    train(
        sarsa(), corridor(5), KEY, steps=1000, window=400, callback=seen.append, callback_every=300
    )
    steps = [[300], [400, 600], [400, 800, 900], [400, 800, 1000]]
    assert [result.steps.tolist() for result in seen] == steps
    assert [result.step for result in seen] == [300, 600, 900, 1000]
    assert all((result.returns == [-5] * len(result.steps)).all() for result in seen)
    assert seen[1].dataset()["step"].values.tolist() == [400, 600]


def test_so_it_does_with_episodes():
    seen, env = [], corridor(9, start=np.full(9, 1 / 9))
    options = {"episodes": 40, "runs": 3, "callback_every": 50}
    whole = train(sarsa(), env, KEY, callback=seen.append, **options)
    ended = (whole.lengths.cumsum(1) <= 50).sum(1)
    assert ended.min() < ended.max()
    assert_same_bits(seen[0].lengths, whole.lengths[:, : ended.min()])
    stopped = train(sarsa(), env, KEY, callback=lambda _: True, **options)
    assert (stopped.step, stopped.lengths.shape) == (50, (3, ended.max()))
    assert whole.step == whole.lengths.sum(1).max()


def test_where_calls_stop_never_shows_in_a_curve(monkeypatch):
    agent, env = sarsa(jsarsa.Table(0.3), discount=0.93), envs.CliffWalking(step_reward=-0.7)
    whole = train(agent, env, KEY, steps=1500, window=700)
    monkeypatch.setattr(driver, "ROUND_SECONDS", 0)
    broken = train(agent, env, KEY, steps=1500, window=700, callback=lambda _: 0, callback_every=1)
    assert broken.dataset().identical(whole.dataset())


def test_agents_answer_for_every_run_of_a_state():
    agent = jsarsa.Normalized(sarsa(credit=jsarsa.Traces()))
    result = train(agent, corridor(4), KEY, steps=9, runs=3)
    assert_same_bits(agent.weights(result.state), result.q_values())
    assert_same_bits(agent.values(result.state, 1), result.q_values()[:, 1])
    assert agent.probabilities(result.state, 1).shape == (3, 2)
    with pytest.raises(ValueError, match=r"holds 3: take one with result\.run_state"):
        agent.act(KEY, result.state, 0)


def test_work_that_would_not_fit_in_memory_is_refused_at_once(monkeypatch):
    assert 2**27 < memory.available_bytes() < 2**50
    monkeypatch.setattr(memory, "available_bytes", lambda: 2**30)
    with pytest.raises(ValueError, match=r"200,000 runs .* 1\.0 GiB is free"):
        train(sarsa(), envs.CliffWalking(), KEY, steps=10, runs=200_000)
    with pytest.raises(ValueError, match="the curves of this sweep"):
        jsarsa.sweep(sarsa(), corridor(2), KEY, {"discount": [0.5, 1]}, episodes=10**5, runs=10**4)

    def wasteful(time, action):
        return {"reward": jax.numpy.sort(jax.numpy.arange(2**29, dtype="int32") * action)[7]}

    with pytest.raises(ValueError, match="the steps of these runs"):
        train(sarsa(), Scripted(wasteful), KEY, steps=10)
