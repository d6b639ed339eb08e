"""Traces over many environments that share sparse weights."""

from unittest import mock

import jax
import numpy as np
import pytest

import jsarsa
from jsarsa import Discrete, Spec, Traces, Transition, envs
from jsarsa.values import traces
from tests.helpers import KEY, sarsa

TILES = jsarsa.Linear(jsarsa.TileCoding(2, 3), 0.1)


def batches(num_envs, steps=140):
    """More than a page of a ledger, with collisions, ends and environments that sit steps out."""
    rng = np.random.default_rng(num_envs)
    obs, action = (rng.integers(n, size=(steps + 1, num_envs)) for n in (7, 2))
    reward, (ended, cut, valid) = rng.normal(size=obs[1:].shape), rng.random((3, *obs[1:].shape))
    flags = {"terminated": ended < 0.05, "truncated": cut < 0.05, "valid": valid < 0.9}
    return Transition(obs[:-1], action[:-1], reward, obs[1:], action[1:], **flags)


def learned(agent, num_envs, lazy=False):
    def learn(agent, steps):
        with mock.patch.object(traces, "LEDGER_COST", 0 if lazy else np.inf):
            state = agent.init(KEY, Spec(Discrete(7), 2), num_envs + (not lazy and num_envs == 1))
        return agent.weights(jax.lax.scan(agent.update, state, steps)[0])

    steps = batches(num_envs)
    if not lazy and num_envs == 1:  # One environment is always lazy, so it gets an idle neighbor.
        steps = jax.tree.map(lambda x: np.tile(x, 2), steps)
        steps = steps._replace(valid=steps.valid & [True, False])
    return jax.jit(learn)(agent, steps)


def check_identities(num_envs):
    kind = {1: "accumulating", 8: "replacing", 64: "clearing", 1024: "accumulating"}[num_envs]
    traced, long = (sarsa(TILES, discount=0.9, credit=Traces(x, kind)) for x in (0, 0.9))
    one_step = learned(sarsa(TILES, discount=0.9), num_envs)
    assert abs(one_step).max() > 0.01
    np.testing.assert_allclose(learned(traced, num_envs), one_step, atol=1e-5)
    np.testing.assert_allclose(learned(long, num_envs, True), learned(long, num_envs), atol=2e-5)


def test_traces_with_no_decay_are_one_step_and_lazy_ones_are_dense_ones():
    check_identities(8)


def test_traces_with_no_decay_learn_the_cliff_from_64_environments():
    def late(credit):
        agent = sarsa(jsarsa.Table(), credit=credit)
        result = jsarsa.train(agent, envs.CliffWalking(), KEY, steps=200_000, num_envs=64, runs=4)
        return result.returns[:, -10:].mean()

    assert late(Traces(0)) == pytest.approx(late(jsarsa.OneStep()), abs=1)
