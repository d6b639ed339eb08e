import itertools

import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st

import jsarsa
from jsarsa import AverageReward, envs, expected_return, solve


@pytest.mark.parametrize(
    ("make", "discount", "optimal", "epsilon_greedy"),
    [
        (envs.CliffWalking, 1, -13, -20.708),
        (envs.WindyGridWorld, 1, -15, -17.048),
        (lambda: envs.WindyGridWorld(king_moves=True), 1, -7, -8.187),
        (lambda: envs.from_gymnasium("CliffWalking-v1"), 1, -13, -20.708),
        (lambda: envs.from_gymnasium("Taxi-v4"), 1, 7.93, None),
        (lambda: envs.from_gymnasium("FrozenLake-v1"), 0.99, 0.54203, None),
        (lambda: envs.from_gymnasium("FrozenLake-v1"), 1, 14 / 17, None),
        (envs.GridWorld, 0.9, 2 * 0.9**9, None),
        (envs.AccessControl, AverageReward(), 2.748, 2.647),
    ],
)
def test_known_values(make, discount, optimal, epsilon_greedy):
    env = make()
    assert expected_return(env, discount) == pytest.approx(optimal, abs=5e-4)
    if epsilon_greedy is not None:
        assert expected_return(env, discount, epsilon=0.1) == pytest.approx(
            epsilon_greedy, abs=5e-4
        )


def test_given_policies():
    q = solve(envs.CliffWalking())
    greedy = np.isclose(q, q.max(1, keepdims=True))
    policy = 0.025 + 0.9 * greedy / greedy.sum(1, keepdims=True)
    assert expected_return(envs.CliffWalking(), policy=policy) == pytest.approx(-50.800, abs=5e-4)
    np.testing.assert_allclose(
        solve(envs.RandomWalk(), policy=[0.5, 0.5]).mean(1), np.arange(1, 6) / 6
    )
    for right, value in ((2 - 2**0.5, -11.657), (0.95, -44.2), (0.05, -82.1)):
        earned = expected_return(envs.ShortCorridor(), policy=[1 - right, right])
        assert earned == pytest.approx(value, rel=5e-4)


@given(st.integers(0, 2**32 - 1), st.sampled_from([0.5, 0.99, 1.0]), st.sampled_from([0.0, 0.2]))
def test_equals_the_best_of_all_policies(seed, discount, epsilon):
    rng = np.random.default_rng(seed)
    transitions, rewards = rng.dirichlet(np.ones(5), (5, 2)), rng.normal(size=(5, 2))
    best = np.full(4, -np.inf)
    for choice in itertools.product(range(2), repeat=4):
        policy = epsilon / 2 + (1 - epsilon) * np.eye(2)[list(choice)]
        chain = np.einsum("sa,sat->st", policy, transitions[:4, :, :4])
        best = np.maximum(
            best, np.linalg.solve(np.eye(4) - discount * chain, (policy * rewards[:4]).sum(1))
        )
    q = solve(envs.FiniteMDP.from_dense(transitions, rewards, [4]), discount, epsilon=epsilon)
    np.testing.assert_allclose(
        q[:4], rewards[:4] + discount * transitions[:4, :, :4] @ best, atol=1e-9
    )


def stay_or_leave(staying, leaving):
    return envs.FiniteMDP.from_lists([[[(1, 0, staying, False)], [(1, 0, leaving, True)]]])


def test_waiting_for_ever_at_no_cost_beats_a_costly_end():
    assert solve(stay_or_leave(0, -1)).tolist() == [[0, -1]]


@pytest.mark.parametrize(
    "call",
    [
        lambda: solve(stay_or_leave(1, 0)),
        lambda: solve(stay_or_leave(-1, 0), policy=[1, 0]),
        lambda: solve(envs.AccessControl()),
    ],
)
def test_no_finite_answer_is_reported(call):
    with pytest.raises(ValueError, match="no finite answer: from state"):
        call()


def test_average_reward_of_a_periodic_chain_and_of_a_split_one():
    cycle = envs.FiniteMDP([[[1]], [[0]]], 1, [0, 2])
    np.testing.assert_allclose(solve(cycle, AverageReward()), [[0], [1]], atol=1e-9)
    with pytest.raises(ValueError, match="no single reward rate"):
        solve(envs.FiniteMDP([[[0]], [[1]]], 1, [0, 2]), AverageReward())
    with pytest.raises(ValueError, match="continuing tasks"):
        solve(envs.CliffWalking(), AverageReward())


def test_illegal_actions_are_nan_and_other_environments_are_refused():
    assert np.isnan(solve(envs.GridWorld(), 0.9)[0]).tolist() == [True, False, False, True]
    with pytest.raises(TypeError, match="CartPole lacks"):
        jsarsa.solve(envs.CartPole())


FOREST = np.array([[[0.1, 0.9, 0], [0.1, 0, 0.9], [0.1, 0, 0.9]], [[1, 0, 0]] * 3])


@pytest.mark.parametrize("given", [FOREST, list(map(scipy.sparse.csr_matrix, FOREST))])
def test_the_advice_for_a_matrix_for_each_action_gives_the_forests_published_value(given):
    rewards = [[0, 0], [0, 1], [4, 2]]
    with pytest.raises(ValueError, match="pass np") as caught:
        envs.FiniteMDP.from_dense(given, rewards)
    advised = eval(str(caught.value).partition("pass ")[2], {"np": np, "transitions": given})
    env = envs.FiniteMDP.from_dense(advised, rewards)
    assert jsarsa.expected_return(env, 0.9) == pytest.approx(26.244)


def test_masked_actions_may_hold_anything():
    """Puterman's example 3.1, whose second state has one action."""
    rewards = [[5, 10], [-1, -np.inf]]
    transitions = [[(0.5, 0.5), (0, 1)], [(0, 1), (np.nan, 7)]]
    env = envs.FiniteMDP.from_dense(transitions, rewards, mask=np.isfinite(rewards))
    assert jsarsa.expected_return(env, 0.95) == pytest.approx(-60 / 7)
    with pytest.raises(ValueError, match="reward of -inf; forbid it with mask="):
        envs.FiniteMDP.from_dense(np.full((2, 2, 2), 0.5), rewards)
