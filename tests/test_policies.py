import jax
import jax.numpy as jnp
import numpy as np
import pytest
import rlax

import jsarsa
from jsarsa import Discrete, EpsilonGreedy, Fixed, Softmax, Spec
from tests.helpers import KEY


def agent_with(policy, values):
    agent = jsarsa.Sarsa(jsarsa.Table(initial=[values]), policy)
    return agent, agent.init(KEY, Spec(Discrete(1), len(values)))


@pytest.mark.parametrize(
    ("policy", "values", "mask", "expected"),
    [
        (EpsilonGreedy(0.2), [1, 1, 0, 0], None, [0.45, 0.45, 0.05, 0.05]),
        (EpsilonGreedy(0), [-100, -100], None, [0.5, 0.5]),
        (EpsilonGreedy(0), [0, 5e-7], None, [0, 1]),
        (EpsilonGreedy(0.2), [9, 2, 1], [0, 1, 1], [0, 0.9, 0.1]),
        (EpsilonGreedy(1e-4), [0, 1], None, [5e-5, 1 - 5e-5]),
        (
            EpsilonGreedy(0.5),
            [0] * 18 + [1, 1],
            [1] * 4 + [0] * 15 + [1],
            [0.1] * 4 + [0] * 15 + [0.6],
        ),
        (Softmax(2), [1000, 1000 + 2 * np.log(3), 5000], [1, 1, 0], [0.25, 0.75, 0]),
        (Fixed([0.2, 0.2, 0.6]), [0, 0, 0], [1, 0, 1], [0.25, 0, 0.75]),
        (Fixed([[1, 0, 0]]), [0, 0, 0], [0, 1, 1], [0, 0.5, 0.5]),
    ],
)
def test_stated_probabilities_are_right_and_samples_follow_them(policy, values, mask, expected):
    (agent, state), draws, expected = agent_with(policy, values), 400_000, np.array(expected)
    np.testing.assert_allclose(agent.probabilities(state, 0, mask), expected, rtol=1e-4)
    act = jax.jit(jax.vmap(lambda key: agent.act(key, state, 0, mask)))
    counts = np.bincount(act(jax.random.split(KEY, draws)), minlength=len(values))
    assert np.all(
        abs(counts - draws * expected) <= 4.5 * np.sqrt(draws * expected * (1 - expected))
    )


def test_probabilities_agree_with_rlax(lenient):
    values = [0.3, -1.0, 0.3, 0.1]
    for ours, theirs in (
        (EpsilonGreedy(0.3), rlax.epsilon_greedy(0.3)),
        (Softmax(0.7), rlax.softmax(0.7)),
    ):
        agent, state = agent_with(ours, values)
        np.testing.assert_allclose(
            agent.probabilities(state, 0), theirs.probs(jnp.array(values)), 1e-5
        )


@pytest.mark.parametrize("policy", [EpsilonGreedy(0), Softmax()])
def test_diverged_values_still_give_a_legal_action(policy):
    mask, values = jnp.array([False, True, False]), jnp.full(3, jnp.nan)
    assert policy.sample(KEY, values, mask, 0, Spec(Discrete(1), 3)) == 1


def test_a_subclass_that_replaces_the_probabilities_is_sampled_by_them():
    class Contrary(jsarsa.EpsilonGreedy):
        def probabilities(self, values, mask, obs, spec):
            return super().probabilities(-values, mask, obs, spec)

    agent = jsarsa.Sarsa(jsarsa.Table(initial=[[0, 1]]), Contrary(0))
    assert agent.act(KEY, agent.init(KEY, jsarsa.Spec(jsarsa.Discrete(1), 2)), 0) == 0
