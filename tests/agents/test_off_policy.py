"""Learning one policy's values while acting by another."""

import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import rlax

import jsarsa
from jsarsa import Fixed, Retrace, Sarsa, Table, Transition, envs
from tests.helpers import KEY, assert_same_bits, replayed


@pytest.mark.parametrize("clip", [1.0, math.inf])
@pytest.mark.parametrize(
    "credit", [jsarsa.Traces(0.8), jsarsa.LambdaReturn(0.8, 6, 1, 1)], ids=["traces", "rollout"]
)
def test_returns_are_rlaxs(credit, clip, lenient):
    rng, time = np.random.default_rng(0), np.arange(6)
    q, reward, action = rng.normal(size=(7, 3)), rng.normal(size=6), rng.integers(3, size=7)
    pi, b = rng.dirichlet(np.ones(3), 7), rng.uniform(0.1, 0.6, 7)
    steps = Transition(time, action[:6], reward, time + 1, truncated=time == 5, probability=b[:6])
    agent = Sarsa(Table(1.0, initial=q), Fixed(pi), 0.9, Retrace(clip), credit)
    found = replayed(agent, steps, 7, 3).values[-1][time, action[:6]]
    discounts, ratio = np.full(6, 0.9), pi[np.arange(7), action] / b
    if clip == 1:
        later = action[1:], reward, discounts, pi[1:], b[1:]
        expected = q[time, action[:6]] + rlax.retrace(q[:6], q[1:], action[:6], *later, 0.8)
    else:
        expected = rlax.general_off_policy_returns_from_action_values(
            q[1:], action[1:], reward, discounts, 0.8 * ratio[1:], pi[1:]
        )
    np.testing.assert_allclose(found, expected, atol=2e-5)


def test_a_behavior_that_equals_the_policy_changes_nothing():
    agent = Sarsa(Table(0.3), jsarsa.EpsilonGreedy(0.2), credit=jsarsa.Traces())
    first, second = (
        jsarsa.train(one, envs.CliffWalking(), KEY, steps=2000, runs=2)
        for one in (agent, agent.replace(behavior=jsarsa.EpsilonGreedy(0.2)))
    )
    assert_same_bits(first.q_values(), second.q_values())


def test_an_agent_acts_by_its_behavior_and_is_evaluated_by_its_policy():
    env = envs.GridWorld("S.G")
    right = jsarsa.PolicyFunction(lambda obs: 1)
    agent = Sarsa(Table(0.1), right, 1.0, behavior=jsarsa.EpsilonGreedy(1.0))
    result = jsarsa.train(agent, env, KEY, episodes=600)
    assert result.lengths.mean() == pytest.approx(4, abs=0.4)  # That of a random walk.
    assert (result.evaluate(KEY, 5, greedy=False) == jsarsa.expected_return(env)).all()


def test_a_policy_function_that_returns_no_policy_reads_as_nan():
    spec = jsarsa.Spec(jsarsa.Discrete(2), 2)
    for wrong in (2, 0.5, [0.5, 0.6], [1.5, -0.5]):
        policy = jsarsa.PolicyFunction(lambda obs, wrong=wrong: wrong)
        assert np.isnan(policy.probabilities(jnp.zeros(2), None, 0, spec)).all()


BAIRD = np.float32([[*2 * np.eye(7)[i], 1] for i in range(6)] + [[0] * 6 + [1, 2]])


def bairds_agent():
    features = jsarsa.FeatureFunction(lambda state: jnp.asarray(BAIRD)[state])
    initial = np.float32([[1] * 6 + [10, 1]] * 2).T
    q = jsarsa.Linear(features, 0.01, initial=initial)
    return Sarsa(q, Fixed([0, 1]), 0.99, jsarsa.Expected(), behavior=Fixed([6 / 7, 1 / 7]))


def test_bairds_expected_sweeps_give_figure_11_2():
    agent, solid = bairds_agent(), jnp.ones(7, jnp.int32)
    sweep = Transition(jnp.arange(7), solid, jnp.zeros(7), 6 * solid)
    state = agent.init(KEY, jsarsa.Spec(jsarsa.Discrete(7), 2), 7)
    state = jax.lax.fori_loop(0, 1000, lambda _, state: agent.update(state, sweep)[0], state)
    np.testing.assert_allclose(agent.weights(state)[:, 1], [114.4337] * 6 + [6.85, 335.0012], 1e-4)


def test_bairds_counterexample_is_reported_as_diverged():
    there = np.broadcast_to([np.arange(6), np.full(6, 6)], (7, 2, 6))
    with pytest.warns(RuntimeWarning, match="2 of 2 runs diverged"):
        result = jsarsa.train(
            bairds_agent(), envs.FiniteMDP(there, 1 / 6, 0, False), KEY, steps=2_000_000, runs=2
        )
    assert result.diverged.all()
