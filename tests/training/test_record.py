"""Whole episodes from a trained agent."""

import gymnasium
import numpy as np
import pytest

import jsarsa
from jsarsa import envs
from tests.helpers import KEY, Scripted, assert_same_bits, corridor, sarsa


def test_recorded_steps_follow_the_grid_and_carry_their_probabilities():
    env = envs.GridWorld("S..\n..G", time_limit=4)
    agent = jsarsa.History(sarsa(epsilon=1.0), length=2)
    log = jsarsa.train(agent, env, KEY, steps=1).record(KEY, 300, greedy=False)
    steps, rows = log.transitions, np.arange(len(log))
    assert len(log.starts) == 300
    assert (steps.obs[log.starts] == 0).all()
    np.testing.assert_array_equal(
        steps.next_obs - steps.obs, np.array([-3, 1, 3, -1])[steps.action]
    )
    np.testing.assert_array_equal(steps.terminated, steps.next_obs == 5)
    np.testing.assert_allclose(steps.probability, 1 / steps.mask.sum(1))
    np.testing.assert_array_equal(steps.next_mask, env.outcomes.mask.reshape(6, 4)[steps.next_obs])
    assert steps.mask[rows, steps.action].all()
    assert set(log.lengths[steps.truncated[log.starts + log.lengths - 1]]) == {4}


def test_a_vector_environments_dummy_steps_are_left_out():
    env = envs.from_gymnasium(lambda: gymnasium.make_vec("CartPole-v1", 3, "sync"))
    agent = sarsa(jsarsa.Linear(jsarsa.FeatureFunction(lambda obs: obs), 0.0))
    log = jsarsa.train(agent, env, KEY, steps=3).record(KEY, 7)
    assert len(log.starts) == 7
    np.testing.assert_array_equal(log.returns, log.lengths)
    assert abs(log.transitions.obs[log.starts]).max() <= 0.05


def test_cuts_and_faults_are_told():
    with pytest.warns(RuntimeWarning, match="2 of 2 evaluation episodes did not end within 3"):
        log = jsarsa.train(sarsa(), corridor(5), KEY, steps=1).record(KEY, 2, max_steps=3)
    assert log.lengths.tolist() == [3, 3]
    result = jsarsa.train(sarsa(), Scripted(lambda time, _: {"obs": time + 1}), KEY, steps=1)
    with pytest.raises(ValueError, match="the environment showed"):
        result.record(KEY, 1)


def test_a_range_of_runs_is_that_part_of_a_larger_call():
    job = sarsa(), envs.CliffWalking(), KEY
    part, whole = (jsarsa.train(*job, episodes=3, runs=runs) for runs in (range(2, 5), 5))
    assert_same_bits(part.q_values(), whole.q_values()[2:])
    assert part.dataset().identical(whole.dataset().isel(run=slice(2, 5)))
    with pytest.raises(ValueError, match="count up by 1"):
        jsarsa.train(*job, episodes=3, runs=range(0, 6, 2))
