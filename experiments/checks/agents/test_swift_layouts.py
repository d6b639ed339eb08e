"""A table under `Swift` has the same bits in every layout."""

import pytest

import jsarsa
from jsarsa import envs
from tests.helpers import KEY, assert_same_bits, sarsa


@pytest.mark.parametrize("num_envs", [1, 3])
def test_a_run_has_the_same_bits_alone_as_in_a_block(num_envs):
    agent, env = sarsa(jsarsa.Table(0.1), 0.5, 0.9, credit=jsarsa.Swift()), envs.GridWorld("S..G")
    alone, among = (
        jsarsa.train(agent, env, KEY, episodes=100, runs=runs, num_envs=num_envs).q_values()
        for runs in (1, 32)
    )
    assert_same_bits(alone[0], among[0])
