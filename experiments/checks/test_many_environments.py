"""Traces over 1 to 1,024 environments."""

import numpy as np
import pytest

import jsarsa
from experiments.checks.agents.test_sharing import check_identities
from jsarsa import Traces, envs
from tests.helpers import KEY, sarsa

every_width = pytest.mark.parametrize("num_envs", [1, 8, 64, 1024])


@every_width
def test_traces_with_no_decay_are_one_step_and_lazy_ones_are_dense_ones(num_envs):
    check_identities(num_envs)


@every_width
def test_a_step_size_that_is_sound_for_one_environment_is_sound_for_many(num_envs):
    """With a share of 1 / k alone, the last three fall far behind, or diverge."""
    points = [
        {"q.step_size": step_size, "credit.lambda": lambda_}
        for step_size, lambda_ in ((0.1, 0.9), (0.3, 0.9), (0.5, 0.5), (0.9, 0.5))
    ]
    steps, agent = max(50_000, 800 * num_envs), sarsa(credit=Traces())
    data = jsarsa.sweep(
        agent, envs.CliffWalking(), KEY, points, steps=steps, num_envs=num_envs, runs=5
    )
    assert (data["returns"][..., -20:].mean("step").median("run") > -60).all()


def test_shares_leave_the_values_that_monte_carlo_converges_to():
    """The short corridor's states look alike, so any shortening of the traces would show."""
    agent = jsarsa.Sarsa(jsarsa.Table(0.002), jsarsa.Fixed([0.4, 0.6]), 1.0, credit=Traces(1))
    one, many = (
        jsarsa.train(agent, envs.ShortCorridor(), KEY, steps=20_000 * n, num_envs=n, runs=16)
        for n in (1, 8)
    )
    np.testing.assert_allclose(many.q_values().mean(0), one.q_values().mean(0), atol=0.6)
