"""Every step counts in full: none is left waiting, rounded away or clipped."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from pytest import approx  # noqa: PT013

import jsarsa
from jsarsa import Discrete, Spec, Table, Transition, VisitCount, envs, train
from tests.helpers import KEY, assert_same_bits, bandit, corridor, sarsa


def test_rescaling_rewards_keeps_the_best_policy():
    agent = jsarsa.Normalized(sarsa(Table(), 0.2))
    for prizes in ((100, 105), (-105, -100), (0.01, 0.0105), (1e6, 1.05e6)):
        q = train(agent, bandit(*prizes), KEY, steps=3000, runs=32).q_values()
        assert (q[:, 0].argmax(1) == 1).all()


def test_a_rare_large_reward_is_not_clipped():
    rare = envs.FiniteMDP.from_lists(
        [[[(1, 0, 1, True)], [(0.998, 0, 0, True), (0.002, 0, 1000, True)]]]
    )
    agent = jsarsa.Normalized(sarsa(Table(VisitCount()), 1.0))
    q = train(agent, rare, KEY, steps=200_000, runs=8).q_values()[:, 0]
    assert (q[:, 1] > q[:, 0]).all()


@pytest.mark.parametrize(
    ("credit", "length"),
    [
        (jsarsa.LambdaReturn(), {"episodes": 1000, "num_envs": 128}),
        (jsarsa.LambdaReturn(), {"steps": 45}),
        (jsarsa.NStep(50), {"steps": 45}),
    ],
)
def test_every_transition_is_learned_from(credit, length):
    env = envs.MaximizationBias() if "episodes" in length else corridor(100)
    result = train(sarsa(Table(VisitCount()), credit=credit), env, KEY, **length)
    visits = int(result.state.estimators[0].q.visits.sum())
    assert visits == (length.get("steps") or result.lengths.sum())


@pytest.mark.parametrize("credit", [jsarsa.LambdaReturn(1, 8, 1), jsarsa.NStep(8)])
def test_the_last_steps_bootstrap_from_where_training_stopped(credit):
    agent = jsarsa.Sarsa(Table(1, initial=10), jsarsa.Fixed([1, 0]), 0.5, credit=credit)
    assert train(agent, corridor(9), KEY, steps=3).q_values()[0, :4, 0] == approx([-0.5, 1, 4, 10])


NOISY = envs.FiniteMDP.from_lists([[[(0.9, 0, 100, True), (0.1, 0, 110, True)]]])


@pytest.mark.parametrize(("steps", "num_envs"), [(10**6, 1), (10**8, 1000)])
def test_visit_counts_give_the_mean_of_the_targets(steps, num_envs):
    result = train(sarsa(Table(VisitCount())), NOISY, KEY, steps=steps, num_envs=num_envs)
    assert result.q_values().item() == approx(result.reward_rate.mean(dtype=float), abs=1e-4)


@pytest.mark.parametrize(
    ("q", "credit"),
    [
        (Table(1e-4, initial=10_000), jsarsa.OneStep()),
        (Table(1e-4, initial=10_000), jsarsa.Traces(0.5)),
        (jsarsa.Linear(jsarsa.Fourier(1, low=0, high=1), 5e-5, initial=5000), jsarsa.OneStep()),
    ],
)
def test_small_steps_move_large_values(q, credit):
    result = train(sarsa(q, credit=credit), bandit(10_002), KEY, steps=10_000)
    assert result.q_values().item() == approx(10_002 - 2 / np.e, abs=0.005)


def test_so_they_do_in_pure_updates_and_for_the_average_reward():
    agent = sarsa(Table(0), discount=jsarsa.AverageReward(1e-4))
    spec, steps = Spec(Discrete(1), 1), Transition(*[np.zeros(10_000, int)] * 7)
    state = agent.init(KEY, spec)._replace(average_reward=jnp.float32(10_000))
    state, _ = jax.lax.scan(agent.update, state, steps._replace(reward=steps.reward + 10_002))
    assert state.average_reward == approx(10_002 - 2 / np.e, abs=0.005)
    agent = sarsa(Table(1e-4, initial=10_000), discount=0)
    state, _ = jax.lax.scan(
        agent.update, agent.init(KEY, spec), steps._replace(reward=steps.reward + 10_002)
    )
    assert agent.values(state, 0) == approx([10_002 - 2 / np.e], abs=0.005)


def test_a_step_size_may_become_small_or_large_and_sweeps_still_equal_train():
    env, sizes = envs.CliffWalking(), [0.3, 0.001]
    first, second = (sarsa(Table(size), credit=jsarsa.Traces(0.5)) for size in sizes)
    data = jsarsa.sweep(first, env, KEY, {"q.step_size": sizes}, steps=300)
    for index, (agent, other) in enumerate(((first, second), (second, first))):
        result = train(agent, env, KEY, steps=300)
        assert_same_bits(data["mean_q"].values[index], result.mean_q)
        still = train(other.replace(q=Table(0)), env, KEY, steps=300, start=result)
        np.testing.assert_allclose(still.q_values(), result.q_values(), rtol=1e-5)


def test_a_loop_that_starts_from_a_state_has_no_traces():
    loop = jsarsa.Loop(sarsa(credit=jsarsa.Traces(1)), corridor(10))
    before = loop.run(loop.init(KEY), 5)[0].agent
    after = loop.run(loop.init(KEY, before), 1)[0].agent
    assert (loop.agent.weights(after) != loop.agent.weights(before)).sum() == 1


def test_derivatives_do_not_vanish_at_zero():
    def value(agent):
        state = agent.init(KEY, Spec(Discrete(2), 2))
        return agent.values(agent.update(state, Transition(0, 0, 1.0, 1, 0))[0], 0)[0]

    assert jax.grad(value)(sarsa(Table(0.5, initial=0.0), discount=0.9)).q.initial == approx(0.95)
    greedy = sarsa(Table(0.5, initial=[[0, 0], [4, 2]]), 0.0, target=jsarsa.Expected())
    assert jax.grad(value)(greedy).policy.epsilon == approx(0.5 * (3 - 4))
