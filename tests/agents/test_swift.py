"""Step sizes that tune themselves."""

import jax.numpy as jnp
import numpy as np
import pytest

import jsarsa
from jsarsa import Swift, Transition, TrueOnline, envs
from tests.helpers import KEY, one_hot_q, random_trajectory, replayed, sarsa


@pytest.mark.parametrize("kind", ["table", "sparse", "dense"])
def test_with_no_meta_step_it_is_true_online(kind):
    q, steps = one_hot_q(kind, 0.05, np.zeros((5, 3))), random_trajectory(1)
    found, expected = (
        replayed(sarsa(q, discount=0.9, credit=credit), steps, 5, 3).values
        for credit in (Swift(0.8, meta_step_size=0), TrueOnline(0.8))
    )
    np.testing.assert_allclose(found, expected, atol=1e-5)


def as_in_the_paper(features, steps, alpha, discount, rule):
    """Javed and Sutton's algorithm in float64, on one endless episode. Returns the weights."""
    w, z, z_delta, z_bar, p, h, h_old, h_next = np.zeros((8, features.shape[1], 3))
    beta, v_old, v_delta, rewards = np.full_like(w, np.log(alpha)), 0, 0, [0, *steps.reward]
    pairs = [(steps.obs[0], steps.action[0]), *zip(steps.next_obs, steps.next_action, strict=True)]
    for (state, action), reward in zip(pairs, rewards, strict=True):
        x = np.outer(features[state], np.arange(3) == action)
        error, v_old = reward + discount * (w * x).sum() - v_old, (w * x).sum()
        change = error * z - v_delta * z_delta
        w, beta = w + change, beta + rule.meta_step_size * (error - v_delta) * p / np.exp(beta)
        beta = np.clip(beta, np.log(rule.min_step_size), np.log(rule.max_rate))
        h_old, h = h, h_next + error * z_bar - v_delta * z_delta
        z, p, z_bar = discount * rule.lambda_ * np.array([z, p, z_bar])
        v_delta, rate, overlap = (change * x).sum(), (np.exp(beta) * x * x).sum(), (z * x).sum()
        z_delta = np.exp(beta) * x * rule.max_rate / max(rate, rule.max_rate)
        if rate > rule.max_rate:
            h, h_old, z_bar = np.array([h, h_old, z_bar]) * (x == 0)
            beta = beta + x * x * np.log(rule.decay)
        z, p = z + z_delta * (1 - overlap), p + h_old * x
        z_bar = z_bar + z_delta * (1 - overlap - z_bar * x)
        h_next = h - h_old * x * (z - z_delta) - h * x * z_delta
    return w


@pytest.mark.parametrize("sparse", [True, False])
def test_it_follows_the_papers_algorithm(sparse):
    active, values = np.array([[0, 1], [1, 2], [2, 3], [3, 0], [0, 0]]), np.ones((5, 2))
    values[1, 0], values[4, 1] = 0.5, 0  # The last state's second feature is padding.
    features = (np.eye(4)[active] * values[..., None]).sum(1)
    own = (
        jsarsa.FeatureFunction(lambda s: (jnp.asarray(active)[s], jnp.asarray(values)[s]), 4)
        if sparse
        else jsarsa.FeatureFunction(lambda s: jnp.asarray(features)[s])
    )
    steps = random_trajectory(2, 300, ending=0)
    for lambda_, alpha in (0, 0.01), (0.6, 0.08), (1, 0.01):
        rule = Swift(lambda_, 1e-3, decay=0.9)
        agent = sarsa(jsarsa.Linear(own, alpha), discount=0.98, credit=rule)
        expected = features @ as_in_the_paper(features, steps, alpha, 0.98, rule)
        np.testing.assert_allclose(replayed(agent, steps, 5, 3).values[-1], expected, atol=1e-4)


def test_lagging_traces_agree_with_whole_ones_off_policy_and_across_episodes():
    steps = random_trajectory(3, 300)._replace(probability=np.full(300, 1 / 3))
    parts = {"target": jsarsa.Retrace(clip=3.0), "credit": Swift(1.0, 1e-3), "discount": 0.9}
    lagging, whole = (
        replayed(sarsa(one_hot_q(kind, 0.02, np.eye(5, 3)), 0.0, **parts), steps, 5, 3).values
        for kind in ("table", "dense")
    )
    np.testing.assert_allclose(lagging, whole, rtol=1e-6, atol=1e-4)


def test_step_sizes_grow_where_errors_agree():
    steps = Transition(*np.zeros((2, 300), int), np.ones(300), np.zeros(300, int), terminated=True)
    tuned, fixed = (
        replayed(sarsa(jsarsa.Table(1e-4), credit=Swift(0.5, theta)), steps, 1).values[-1, 0, 0]
        for theta in (1e-2, 0)
    )
    assert fixed == pytest.approx(1 - (1 - 1e-4) ** 300, rel=1e-3)
    assert tuned > 0.99


def test_no_first_step_size_is_too_large_from_any_number_of_environments():
    agent = sarsa(jsarsa.Table(1.0), credit=Swift(0.5))
    result = jsarsa.train(agent, envs.GridWorld("S...G"), KEY, steps=20_000, num_envs=8)
    assert (result.evaluate(KEY, 3) == jsarsa.expected_return(result.env)).all()


@pytest.mark.parametrize(
    "q", [jsarsa.Network(), jsarsa.Table(jsarsa.VisitCount()), jsarsa.Table(0.0)]
)
def test_what_has_no_step_size_to_start_from_is_refused(q):
    with pytest.raises(ValueError, match="Swift"):
        sarsa(q, credit=Swift())
