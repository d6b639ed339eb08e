import pytest

import jsarsa
from jsarsa import Discrete, Spec, Transition
from tests.helpers import KEY, sarsa


def replay(transitions):
    agent = sarsa(discount=0.9, credit=jsarsa.Traces(1))
    return jsarsa.replay(agent, agent.init(KEY, Spec(Discrete(3), 2)), transitions)


def test_each_step_shows_its_target_error_and_changes():
    record = replay([Transition(0, 1, 0, 1), Transition(1, 0, 2, 2, terminated=True)])
    assert record.changes(0) == []
    assert record.changes(1) == [(0, 1, 0, pytest.approx(0.9)), (1, 0, 0, 1)]
    assert str(record).splitlines() == [
        "0: target 0, error 0; no change",
        "1: target 2, error 2; Q(0, 1) 0 -> 0.9, Q(1, 0) 0 -> 1",
    ]


@pytest.mark.parametrize(
    ("transitions", "message"),
    [
        ([], "at least one"),
        ([Transition(0, 0, 0, 1)], "transition 0 needs a next_action"),
        ([Transition(0, 0, 0, 1), Transition(2, 0, 0, 1, 0)], "transition 0 needs a next_action"),
        ([Transition(0, 0, 0, 1, 0), Transition(1, 0, 0, 3, 0)], "transition 1 has next_obs = 3"),
        ([Transition(0, 2, 0, 1, 0)], "action = 2, but the spec allows 0 to 1"),
    ],
)
def test_a_bad_trajectory_is_named(transitions, message):
    with pytest.raises(ValueError, match=message):
        replay(transitions)
