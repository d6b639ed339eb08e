"""Step sizes that tune themselves."""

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
