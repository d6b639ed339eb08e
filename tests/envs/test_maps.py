import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import jsarsa
from jsarsa import envs
from jsarsa.envs import GridWorld
from tests.helpers import assert_same_bits

MAP = "step_reward = -1\nslip = 0.2\n\nS.#G\n.C.H\nS..3\n..#.\n".replace("#G", ".G")


@pytest.mark.parametrize(
    "saved",
    [
        MAP.replace("\n", "\r\n"),
        MAP.replace("\n", "\r"),
        "\ufeff" + MAP,
        MAP.replace("\n", " \t\n"),
        "\n" + MAP.replace("\n", "\n\n"),
        MAP.replace("\n", "\n    "),
        MAP.lower(),
        MAP.upper(),
        MAP.rstrip(),
    ],
)
def test_maps_as_people_save_them_read_the_same(tmp_path, saved):
    (tmp_path / "map.txt").write_bytes(saved.encode())
    assert_same_bits(GridWorld.from_file(tmp_path / "map.txt"), GridWorld.from_text(MAP))


def test_what_each_cell_does():
    q = jsarsa.solve(GridWorld.from_text("#3#\nHSC\n#G#", pit_reward=-5, goal_reward=1), 0.5)
    assert q[4].tolist() == [3, -100 + 0.5 * 3, 1, -5]
    walled = GridWorld.from_text("S#\n.G", mask_blocked=False, step_reward=-1, goal_reward=0)
    assert jsarsa.solve(walled)[0].tolist() == [-2, -2, -1, -2]


def test_a_slippery_map_equals_frozen_lake():
    ours = GridWorld.from_text(
        "SFFF\nFHFH\nFFFH\nHFFG", slip=2 / 3, goal_reward=1, mask_blocked=False
    )
    theirs = jsarsa.solve(envs.from_gymnasium("FrozenLake-v1"), 0.99)
    np.testing.assert_allclose(jsarsa.solve(ours, 0.99), theirs[:, ::-1], atol=1e-12)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("\nS..\n.x.\n..G", "line 3, column 2: 'x' is not a cell"),
        ("S G", "line 1, column 2: ' ' is not a cell"),
        ("S\x1b[2JG", r"column 2: '\\x1b'"),
        ("S..\n.G", "line 2, column 3: this row has 2 cells, but line 1 has 3"),
        ("..G", "no start"),
        ("S..", "no goal"),
        ("", "no start"),
        ("S#G", "no goal can be reached from the start in row 1, column 1"),
        ("SG#G", "no start can reach the goal in row 1, column 4"),
        ("slipp = 1\nSG", "line 1, column 1: .* did you mean 'slip'"),
        ("slip = 0,2\nSG", "line 1, column 7: slip must be a number"),
        ("slip = 2\nSG", r"slip must be a number in \[0, 1\]"),
        ("slip=0\nslip=1\nSG", "line 2, column 1: slip is set twice"),
    ],
)
def test_errors_say_where(text, message):
    with pytest.raises(ValueError, match=message):
        GridWorld.from_text(text)


def test_a_map_past_the_limit_is_refused():
    with pytest.raises(ValueError, match="the limit is 16,000,000 cells"):
        GridWorld.from_text(("." * 5000 + "\n") * 5000)


@settings(max_examples=400)
@given(
    st.text()
    | st.text("SG.#HC3f\n =", max_size=30)
    | st.lists(st.text("SG..#HC", min_size=3, max_size=3)).map("\n".join)
)
def test_any_text_gives_a_grid_or_a_clear_error(text):
    try:
        grid = GridWorld.from_text(text)
    except ValueError as error:
        message = str(error)
    else:
        assert np.isfinite(jsarsa.expected_return(grid, 0.9))
        return
    assert any(word in message for word in ("line", "the map"))


USUAL = envs.GridWorld("#####\n#S..#\n#.#G#\n#####")


@pytest.mark.parametrize(
    "make",
    [
        lambda: envs.GridWorld.from_text(
            "%%%%%\n%S  %\n% %G%\n%%%%%\nLegend = % WALL, Space floor"
        ),
        lambda: envs.GridWorld.from_text(
            "\ufeff\r\n  wwwww \r\n\r\n  WP  w\r\n  w w.w   \r\n  wwwww\r\n",
            legend={"w": "wall", " ": "floor", "p": "start", ".": "goal"},
        ),
        lambda: envs.GridWorld.from_text("legend = 1 wall, 0 floor,\n11111\n1S001\n101G1\n11111"),
        lambda: envs.GridWorld(["#####", "#S..#\n", "#.#G#", "#####"]),
        lambda: envs.GridWorld(
            np.array([[1] * 5, [1, 2, 0, 0, 1], [1, 0, 1, 3, 1], [1] * 5]),
            legend={1: "wall", 0: "floor", 2: "start", 3: "goal"},
        ).replace(slip=0),
    ],
)
def test_legends_and_lists_of_rows(make):
    assert make().layout == USUAL.layout


def test_rows_keep_their_places_where_a_space_is_floor():
    text = "legend = space floor\n  S##\n   #\n    G"
    assert envs.GridWorld.from_text(text).layout == "S##\n.#.\n..G"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("S%G", "'%' is not a cell .*legend = % wall"),
        ("legend = % wal\nS%G", "did you mean 'wall'"),
        ("legend = wall %\nS%G", "'wall' is not one character"),
        ("legend = %:wall\nS%G", "cannot read '%:wall'"),
        ("legend = % wall, % floor\nS%G", "two meanings"),
        ("legend = space floor\nS#\n  \n#G", "line 3 may be blank or a row of spaces"),
    ],
)
def test_a_wrong_legend_is_explained(text, message):
    with pytest.raises(ValueError, match=message):
        envs.GridWorld.from_text(text)
