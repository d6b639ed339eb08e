"""Kinds of q, and ways to keep traces, that must agree on random MDPs."""

from unittest import mock

import jax
import numpy as np
import pytest
from hypothesis import given

import jsarsa
from jsarsa import (
    Discrete,
    Expected,
    NStep,
    Sampled,
    Spec,
    Traces,
    TrueOnline,
)
from jsarsa.values import traces
from jsarsa.values.ledger import Ledger
from tests.agents.test_identities import QS, assert_close, fractions, history, seeds
from tests.helpers import KEY, ONE_HOT_KINDS, random_trajectory, sarsa


@pytest.mark.parametrize("kind", ONE_HOT_KINDS[1:])
@pytest.mark.parametrize("credit", [jsarsa.OneStep(), NStep(3), Traces(0.8)])
@given(seeds)
def test_one_hot_features_and_networks_equal_the_table_step_for_step(kind, credit, seed):
    assert_close(history(seed, QS[kind], credit=credit), history(seed, credit=credit))


@pytest.mark.parametrize(("target", "num_envs"), [(Sampled(), 1), (Expected(corrected=False), 3)])
@pytest.mark.parametrize("kind", ["accumulating", "replacing", "clearing", "true online"])
@given(seeds, fractions)
def test_lazy_traces_equal_dense_ones(target, kind, num_envs, seed, lambda_):
    """Over more than two pages, with environments that collide and that sit steps out."""
    credit = TrueOnline(lambda_) if kind == "true online" else Traces(lambda_, kind)
    agent = sarsa(
        jsarsa.Linear(jsarsa.TileCoding(4, 2), 0.01), 0.3, 0.9, target=target, credit=credit
    )
    rows = [random_trajectory([seed, env], 330, ending=0.03) for env in range(num_envs + 1)]
    valid = np.random.default_rng(seed).random((330, num_envs + 1)) < [*[0.9] * num_envs, 0]
    dense = jax.tree.map(lambda *each: np.stack(each, 1), *rows)._replace(valid=valid)
    lazy = jax.tree.map(lambda column: column[:, :-1], dense)
    assert_close(final_weights(agent, lazy, True), final_weights(agent, dense, False))


@jax.jit(static_argnums=2)
def final_weights(agent, batches, lazy):
    with mock.patch.object(traces, "LEDGER_COST", 0 if lazy else np.inf):
        state = agent.init(KEY, Spec(Discrete(5), 3), batches.action.shape[1])
    assert isinstance(state.estimators[0].q.ledger, Ledger) == lazy
    return agent.weights(jax.lax.scan(agent.update, state, batches)[0])
