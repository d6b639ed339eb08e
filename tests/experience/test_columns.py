"""Reading logs from columns."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jsarsa import Box, Discrete, Experience, Spec

GOOD = {
    "episode": ["a", "a", "a", "b", "b", "b"],
    "step": [0, 1, 2, 0, 1, 2],
    "obs": [0, 1, 2, 0, 2, 1],
    "action": [1, 0, 1, 0, 0, 1],
    "reward": [1.0, 2, 3, 4, 5, 6],
    "terminated": [0, 0, 1, 0, 0, 0],
    "probability": [0.5] * 6,
}
SPEC = Spec(Discrete(3), 2)


def test_the_last_row_of_a_cut_episode_only_shows_where_the_one_before_led():
    steps = Experience.from_columns(GOOD).transitions
    assert steps.reward.tolist() == [1, 2, 3, 4, 5]
    assert steps.next_obs[[0, 1, 3, 4]].tolist() == [1, 2, 2, 1]
    assert steps.next_action.tolist() == [0, 1, -1, 0, 1]
    assert steps.truncated.tolist() == [False] * 4 + [True]


@given(st.lists(st.tuples(st.integers(2, 5), st.booleans()), min_size=1, max_size=6))
def test_nothing_is_read_across_an_episodes_end(episodes):
    rows = [
        (number, 10 * number + time, number, 0, ends and time == length - 1)
        for number, (length, ends) in enumerate(episodes)
        for time in range(length)
    ]
    frame = pd.DataFrame(rows, columns=["episode", "obs", "action", "reward", "terminated"])
    log = Experience.from_columns(frame)
    steps, going_on = log.transitions, ~log.transitions.terminated
    assert log.lengths.tolist() == [length - (not ends) for length, ends in episodes]
    np.testing.assert_array_equal(steps.next_obs[going_on], steps.obs[going_on] + 1)
    np.testing.assert_array_equal(steps.next_action[going_on], steps.action[going_on])


def test_labels_and_numbers_in_several_columns_under_other_names():
    frame = pd.DataFrame(
        {"Tier": ["gold", "basic"], "Spend": [1.5, 2.5], "Offer": ["none", "call"], "Pay": [0, 2]}
    )
    names = {"obs": ["tier", "spend"], "action": "offer", "reward": "pay", "terminated": "done"}
    log = Experience.from_columns(frame.assign(Done=["no", "YES"]), **names)
    assert log.labels == {"Tier": ("basic", "gold"), "Offer": ("call", "none")}
    assert log.spec == Spec((Discrete(2), Box(1.5, 2.5)), 2)
    assert [part.tolist() for part in log.transitions.obs] == [[1, 0], [1.5, 2.5]]
    assert log.returns.tolist() == [2]


def test_columns_fill_a_given_specs_vector():
    columns = GOOD | {"x": np.arange(6) / 2, "v": -np.arange(6)}
    log = Experience.from_columns(columns, Spec(Box(-9, 9, (2,)), 2), obs=["x", "v"])
    assert log.transitions.obs[2].tolist() == [1, -2]


@pytest.mark.parametrize(
    ("column", "row", "value", "words"),
    [
        ("reward", 4, np.nan, "is empty or NaN"),
        ("reward", 1, np.inf, "no finite number"),
        ("reward", 1, "1,5", "no finite number"),
        ("obs", 3, None, "is empty or NaN"),
        ("obs", 3, 3, "from 0 to 2"),
        ("action", 2, 2, "from 0 to 1"),
        ("action", 2, -1, "from 0 to 1"),
        ("action", 2, 0.5, "whole numbers"),
        ("probability", 5, 0, "above 0"),
        ("probability", 0, 50, "at most 1"),
        ("terminated", 1, "maybe", "neither true nor false"),
        ("terminated", 1, 1, "out of order"),
        ("episode", 4, "a", "out of order"),
        ("step", 2, 0, "out of order"),
    ],
)
def test_a_bad_cell_is_named_by_its_row_and_column(column, row, value, words):
    cells = [*GOOD[column][:row], value, *GOOD[column][row + 1 :]]
    with pytest.raises(ValueError, match=f"row {row}, column '{column}' .*{words}"):
        Experience.from_columns(GOOD | {column: cells}, SPEC)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"next_obs": [1, 0, 0, 2, 1, 0]}, "row 1, column 'next_obs' .* out of order"),
        ({"reward": [1, 2]}, "column 'reward' has 2 rows"),
        ({"Obs": [0] * 6, "OBS": [0] * 6, "obs": None}, "2 columns called 'obs'"),
        ({"action": None}, "no column 'action'"),
        ({"action": ["go", "Go", *["stay"] * 4]}, "row 1, column 'action' .* one spelling"),
        ({"action": ["caf\xe9", "cafe\u0301"] * 3}, "row 1, column 'action' .* one spelling"),
        ({"mask": np.tile([True, False], (6, 1))}, "row 0, column 'action' .* mask rules out"),
    ],
)
def test_columns_that_do_not_fit_together_are_refused(change, words):
    columns = {name: cells for name, cells in (GOOD | change).items() if cells is not None}
    with pytest.raises(ValueError, match=words):
        Experience.from_columns(columns)


def test_a_policy_is_read_in_the_logs_own_words():
    log = Experience.from_columns(GOOD | {"action": ["wait", "call"] * 3})
    rows = {"obs": [0, 0, 1, 2], "action": ["call", "WAIT", "wait", "call"]}
    policy = log.policy(rows | {"probability": [0.25, 0.75, 1, 1]})
    assert policy.table.tolist() == [[0.25, 0.75], [0, 1], [1, 0]]
    for wrong, words in (
        (rows, "sum to 2"),
        ({"obs": [0, 1], "action": ["call"] * 2}, "no row for obs = 2"),
        ({"obs": [0, 1, 2], "action": ["call", "mail", "call"]}, "row 1, .* never shows"),
    ):
        with pytest.raises(ValueError, match=words):
            log.policy(wrong)


def test_a_policy_that_is_no_table_is_told_which_columns_it_needs():
    columns = {"tier": ["new", "old"], "action": ["call", "wait"], "reward": [0, 1]}
    log = Experience.from_columns(columns | {"terminated": [0, 1]}, obs="tier")
    with pytest.raises(ValueError, match=r"log's own columns, \['tier', 'action'\]"):
        log.policy({"new": "call", "old": "wait"})
