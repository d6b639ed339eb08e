"""The other suites are compared step by step in experiments/suites."""

import pgx
import pytest

import jsarsa
from jsarsa import envs
from tests.helpers import KEY, sarsa

pytestmark = pytest.mark.usefixtures("lenient")


def test_masks_are_obeyed():
    env = envs.from_pgx(pgx.make("2048"))
    # An illegal move ends the game at once, and one of a few random moves would be one.
    result = jsarsa.train(sarsa(jsarsa.Network(jsarsa.MLP(())), 1.0), env, KEY, episodes=10)
    assert result.lengths.min() > 25


def test_a_game_for_two_is_refused():
    with pytest.raises(ValueError, match="tic_tac_toe is a game for 2 players"):
        envs.from_pgx("tic_tac_toe")
