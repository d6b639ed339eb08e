"""Every credit rule learns another policy's values, online and from a log."""

import jax
import numpy as np
import pytest

import jsarsa
from jsarsa import Fixed, envs

RULES = [
    jsarsa.OneStep(),
    jsarsa.NStep(3),
    jsarsa.Traces(0.7),
    jsarsa.TrueOnline(0.7),
    jsarsa.Swift(0.7, 0),
    jsarsa.LambdaReturn(0.7),
    jsarsa.ExperienceReplay(20_000, 4),
]
KEY, RNG = jax.random.key(0), np.random.default_rng(0)
THERE, CHANCES = np.broadcast_to(np.arange(4), (4, 2, 4)), RNG.dirichlet(np.ones(4), (4, 2))
ENV = envs.FiniteMDP(THERE, CHANCES, [[1, -1]] * 4, THERE == 3)
POLICY, BEHAVIOR = np.tile([0.9, 0.1], (4, 1)), np.tile([0.4, 0.6], (4, 1))


def assert_learned_the_policys_values(result):
    exact, other = (jsarsa.solve(ENV, 0.9, policy=table)[:3] for table in (POLICY, BEHAVIOR))
    assert abs(result.q_values().mean(0)[:3] - exact).max() < 0.05 * abs(other - exact).max()


@pytest.mark.parametrize("target", [jsarsa.Sampled(), jsarsa.Retrace()], ids=str)
@pytest.mark.parametrize("credit", RULES, ids=lambda rule: type(rule).__name__)
def test_online(credit, target):
    parts = Fixed(POLICY), 0.9, target, credit
    agent = jsarsa.Sarsa(jsarsa.Table(0.01), *parts, behavior=Fixed(BEHAVIOR))
    assert_learned_the_policys_values(jsarsa.train(agent, ENV, KEY, steps=40_000, runs=16))


@pytest.fixture(scope="module")
def log():
    agent = jsarsa.Sarsa(jsarsa.Table(), Fixed(BEHAVIOR))
    return jsarsa.train(agent, ENV, KEY, steps=1).record(KEY, 20_000, greedy=False)


@pytest.mark.parametrize("credit", RULES, ids=lambda rule: type(rule).__name__)
def test_from_logged_probabilities(credit, log):
    agent = jsarsa.Sarsa(jsarsa.Table(0.01), Fixed(POLICY), 0.9, credit=credit)
    result = jsarsa.fit(agent, log, KEY, epochs=1, runs=16, order="resampled")
    assert isinstance(result.agent.target, jsarsa.Retrace)
    assert_learned_the_policys_values(result)
