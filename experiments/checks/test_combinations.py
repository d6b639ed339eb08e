"""The contract, for every combination of target, credit and q."""

import pytest

from experiments.checks.agents.test_contract import ALLOWED, CREDITS, QS, TARGETS, check_contract
from tests.helpers import sarsa


@pytest.mark.parametrize("target", TARGETS, ids=lambda target: type(target).__name__)
@pytest.mark.parametrize(("q", "credit"), ALLOWED)
def test_learns_known_values_and_ignores_invalid_transitions(q, credit, target):
    check_contract(sarsa(QS[q], discount=0.5, target=target, credit=CREDITS[credit]))


@pytest.mark.parametrize(("q", "credit"), ALLOWED)
def test_so_do_double_estimators_fed_by_several_environments(q, credit):
    target = TARGETS[ALLOWED.index((q, credit)) % len(TARGETS)]
    check_contract(
        sarsa(QS[q], discount=0.5, target=target, credit=CREDITS[credit], double=True), 2
    )
