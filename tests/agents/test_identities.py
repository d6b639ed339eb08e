"""Members of the family that must agree, on random MDPs; and agreement with rlax."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
import rlax
from hypothesis import given
from hypothesis import strategies as st

import jsarsa
from jsarsa import (
    Expected,
    Greedy,
    LambdaReturn,
    NStep,
    Sampled,
    Sigma,
    Table,
    Traces,
    Transition,
    TrueOnline,
)
from tests.helpers import ONE_HOT_KINDS, one_hot_q, random_trajectory, replayed, sarsa

seeds, fractions = st.integers(0, 2**32 - 1), st.floats(0, 1, width=32, allow_subnormal=False)
START = np.random.default_rng(0).normal(size=(5, 3)).astype(np.float32)
QS = {kind: one_hot_q(kind, 0.1, START) for kind in ONE_HOT_KINDS}


def history(seed, q=QS["table"], **parts):
    return replayed(sarsa(q, 0.3, 0.9, **parts), random_trajectory(seed), 5, 3).values


def assert_close(first, second):
    np.testing.assert_allclose(first, second, rtol=1e-4, atol=2e-5)


@pytest.mark.parametrize("credit", [NStep(1), Traces(0), TrueOnline(0), LambdaReturn(0, 1, 1)])
@given(seeds)
def test_the_shortest_multi_step_rules_are_one_step(credit, seed):
    assert_close(history(seed, credit=credit, target=Sigma(0.5)), history(seed, target=Sigma(0.5)))


@pytest.mark.parametrize("credit", [jsarsa.OneStep(), NStep(3), Traces(0.8)])
@given(seeds)
def test_sigma_runs_from_expected_sarsa_to_sarsa(credit, seed):
    for sigma, target in ((1, Sampled()), (0, Expected())):
        assert_close(
            history(seed, credit=credit, target=Sigma(sigma)),
            history(seed, credit=credit, target=target),
        )


@given(seeds)
def test_a_bias_free_mlp_with_no_hidden_layer_is_a_table_too(seed):
    ours = history(seed, jsarsa.Network(jsarsa.MLP((), bias=False), optax.sgd, 0.1))
    assert_close(ours, history(seed, Table(0.1, initial=ours[0])))


FEATURES = np.random.default_rng(1).normal(size=(5, 4)).astype(np.float32) / 2
DENSE = jsarsa.Linear(jsarsa.FeatureFunction(lambda obs: jnp.asarray(FEATURES)[obs]), 0.2)


@given(seeds, fractions)
def test_true_online_equals_the_online_lambda_return(seed, lambda_):
    """The online λ-return, as Sutton and Barto's section 12.4 defines it: redo all, every step."""
    t, weights, bootstraps, expected = (
        random_trajectory(seed, 20, ending=0),
        np.zeros((4, 3)),
        [],
        [],
    )
    for horizon in range(20):
        bootstraps.append(FEATURES[t.next_obs[horizon]] @ weights[:, t.next_action[horizon]])
        returns = [bootstraps[-1]]
        for k in range(horizon, -1, -1):
            returns.insert(
                0, t.reward[k] + 0.9 * ((1 - lambda_) * bootstraps[k] + lambda_ * returns[0])
            )
        weights = np.zeros((4, 3))
        for x, a, goal in zip(FEATURES[t.obs], t.action, returns[:-1], strict=False):
            weights[:, a] += 0.2 * (goal - x @ weights[:, a]) * x
        expected.append(FEATURES @ weights)
    agent = sarsa(DENSE, discount=0.9, credit=TrueOnline(lambda_))
    assert_close(replayed(agent, t, 5, 3).values[1:], expected)


@given(seeds)
def test_one_step_errors_agree_with_rlax(lenient, seed):
    t = random_trajectory(seed)
    q, next_q, discount = START[t.obs], START[t.next_obs], np.float32(0.9) * ~t.terminated
    common = (q, t.action, t.reward, discount, next_q)
    for target, theirs in (
        (Sampled(), jax.vmap(rlax.sarsa)(*common, t.next_action)),
        (
            Expected(),
            jax.vmap(rlax.expected_sarsa)(*common, rlax.epsilon_greedy(0.3).probs(next_q)),
        ),
        (Greedy(), jax.vmap(rlax.q_learning)(*common)),
    ):
        agent = sarsa(Table(0, initial=START), 0.3, 0.9, target=target)
        assert_close(replayed(agent, t, 5, 3).td_error, theirs)


@given(seeds, fractions)
def test_multi_step_returns_agree_with_rlax(lenient, seed, lambda_):
    """Each state is visited once and α = 1, so the table ends up holding the returns."""
    rng, states = np.random.default_rng(seed), np.arange(9)
    q, a, r = (
        rng.normal(size=(9, 3)).astype("f"),
        rng.integers(3, size=9),
        rng.normal(size=8).astype("f"),
    )
    steps, discount = (
        Transition(states[:-1], a[:-1], r, states[1:], a[1:], False, states[1:] == 8),
        np.full(8, 0.9, "f"),
    )
    pi, taken = rlax.epsilon_greedy(0.3).probs(q), q[states, a]
    tree_backup = rlax.general_off_policy_returns_from_action_values(
        q[1:], a[1:], r, discount, lambda_ * pi[states, a][1:], pi[1:]
    )
    forward = LambdaReturn(lambda_, 8, 1)
    for target, credit, theirs in (
        (Sampled(), forward, rlax.lambda_returns(r, discount, taken[1:], lambda_)),
        (Sampled(), NStep(3), rlax.n_step_bootstrapped_returns(r, discount, taken[1:], 3)),
        (Expected(), forward, tree_backup),
        (Expected(), Traces(lambda_), tree_backup),
        (
            Greedy(corrected=False),
            forward,
            taken[:-1] + rlax.q_lambda(q[:-1], a[:-1], r, discount, q[1:], lambda_),
        ),
    ):
        agent = sarsa(Table(1, initial=q), 0.3, 0.9, target=target, credit=credit)
        assert_close(replayed(agent, steps, 9, 3).values[-1][states, a][:-1], theirs)
