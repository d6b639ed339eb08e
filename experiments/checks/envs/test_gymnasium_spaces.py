"""Spaces, masks and vector environments as people write them."""

from collections import OrderedDict
from functools import partial

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces, wrappers
from gymnasium.vector import AutoresetMode, SyncVectorEnv

import jsarsa
from experiments.checks.envs.test_gymnasium import TwoSteps
from jsarsa import envs
from tests.helpers import KEY, sarsa

CELL = spaces.Box(-1, 2, (2,), int)


class Line(gymnasium.Env):
    """Four cells, from −1. Reaching the last pays 1. `show` makes an observation of a cell."""

    action_space = spaces.Discrete(2)

    def __init__(self, space, show):
        self.observation_space, self.show = space, show

    def reset(self, *, seed=None, options=None):
        self.cell = -1
        return self.show(self.cell), {}

    def step(self, action):
        self.cell = max(-1, self.cell + 2 * action - 1)
        return self.show(self.cell), float(self.cell == 2), self.cell == 2, False, {}


def learned(make):
    agent = sarsa(jsarsa.Table(1.0), 1.0, 0.9, target=jsarsa.Greedy())
    return jsarsa.train(agent, envs.from_gymnasium(make), KEY, steps=400)


@pytest.mark.parametrize(
    ("space", "shows"),
    [
        (CELL, [lambda x: np.array([x, 0]), lambda x: [x, 0]]),
        (
            spaces.Dict(b=CELL, a=spaces.Discrete(2)),
            [lambda x: {"a": 1, "b": [x, 0]}, lambda x: OrderedDict(b=[x, 0], a=np.array(1))],
        ),
        (
            spaces.Tuple([spaces.Discrete(4, start=-1), spaces.Discrete(1)]),
            [lambda x: [x, 0], lambda x: np.array([x, 0])],
        ),
    ],
)
def test_a_table_learns_from_all_that_a_space_contains(space, shows):
    for show in shows:
        result = learned(partial(Line, space, show))
        assert np.unique(result.q_values()).tolist() == pytest.approx([0, 0.729, 0.81, 0.9, 1])
        assert result.policy()(KEY, show(-1)) == 1


def test_the_value_of_the_start_in_a_box_of_integers():
    result = learned(partial(Line, CELL, lambda x: np.array([x, 0])))
    start = result.agent.values(result.run_state(), np.array([-1, 0]))
    assert start.tolist() == pytest.approx([0.729, 0.81])
    assert result.q_values()[0, 1].tolist() == start.tolist()


@pytest.mark.parametrize(
    ("space", "show", "message"),
    [
        (CELL, lambda x: np.array([0, 2 * x]), r"Line showed .* obs\[1\] is outside its Box"),
        (CELL, lambda x: np.array([0, x / 2]), "holds -0.5, but its space has only integers"),
        (
            spaces.Dict(a=CELL),
            lambda x: {"b": [x, 0]},
            "(?s)lacks the form of Dict.*environment Line",
        ),
        (spaces.Box(0, 1, (2,)), lambda x: np.zeros(2), "a small Box of integers"),
        (spaces.Box(0, 255, (9, 9), np.uint8), lambda x: np.zeros((9, 9)), "a small Box"),
    ],
)
def test_what_a_table_cannot_read_is_named(space, show, message):
    with pytest.raises((TypeError, ValueError), match=message):
        learned(partial(Line, space, show))


class Dials(gymnasium.Env):
    """Pays the sum of two dials, but the highest setting of each is illegal."""

    observation_space = spaces.Discrete(1)
    action_space = spaces.MultiDiscrete([3, 4], start=[10, 0])

    def __init__(self, mask):
        self.mask = mask

    def action_masks(self):
        return self.mask

    def reset(self, *, seed=None, options=None):
        return 0, {}

    def step(self, action):
        assert self.action_space.contains(action)
        reward = action.sum()
        action[:] = 99  # It is the environment's to change.
        return 0, reward, True, False, {}


@pytest.mark.parametrize("vector", [False, True])
@pytest.mark.parametrize(
    "mask", [[1, 1, 0, 1, 1, 1, 0], (np.int8([1, 1, 0]), np.int8([1, 1, 1, 0]))]
)
def test_several_choices_at_once_obey_an_action_masks_method(mask, vector):
    def make():
        return wrappers.TimeLimit(Dials(mask), 5)

    env = envs.from_gymnasium(SyncVectorEnv([make]) if vector else make, mask=True)
    result = jsarsa.train(sarsa(jsarsa.Table(1.0), 1.0), env, KEY, steps=200)
    assert result.q_values().reshape(3, 4).tolist() == [[10, 11, 12, 0], [11, 12, 13, 0], [0] * 4]
    assert result.policy()(KEY, 0, mask).tolist() == [11, 2]


def test_a_continuous_action_names_the_wrapper_that_makes_it_work():
    with pytest.raises(TypeError, match=r"gymnasium.wrappers.DiscretizeAction"):
        envs.from_gymnasium("Pendulum-v1")
    env = envs.from_gymnasium(wrappers.DiscretizeAction(gymnasium.make("Pendulum-v1"), 5))
    agent = sarsa(jsarsa.Network(jsarsa.MLP(())))
    assert jsarsa.train(agent, env, KEY, episodes=1).lengths == 200


@pytest.mark.parametrize("listed", [False, True])
def test_each_vector_environment_keeps_its_own_mode_and_may_list_its_infos(listed):
    made = {mode: SyncVectorEnv([TwoSteps], autoreset_mode=mode) for mode in AutoresetMode}
    for mode, env in made.items():
        env = wrappers.vector.DictInfoToList(env) if listed else env
        q = jsarsa.Table(jsarsa.VisitCount(), initial=[[0, 0], [0, 0], [10, 50]])
        result = jsarsa.train(sarsa(q), envs.from_gymnasium(env, mask=True), KEY, steps=6, window=6)
        assert result.q_values()[0, 1].tolist() == [0, 11]
        assert result.state.estimators[0].q.visits.sum() == (4 if mode.name == "NEXT_STEP" else 6)


class Counting(gymnasium.Env):
    """Pays the number of the step, and ends at `length`. Only the step's parity is legal."""

    observation_space, action_space = spaces.Discrete(1), spaces.Discrete(2)

    def __init__(self, length):
        self.length = length

    def reset(self, *, seed=None, options=None):
        self.time = 0
        return 0, {"action_mask": np.int8([1, 0])}

    def step(self, action):
        assert action == self.time % 2
        self.time += 1
        mask = np.arange(2) == self.time % 2
        return 0, self.time, self.time == self.length, False, {"action_mask": mask}


@pytest.mark.parametrize("mode", AutoresetMode)
def test_a_copy_that_is_cut_leaves_the_others_episodes_whole(mode):
    vector = SyncVectorEnv([partial(Counting, n) for n in (3, 10**9, 4)], autoreset_mode=mode)
    result = jsarsa.train(sarsa(), envs.from_gymnasium(vector, mask=True), KEY, steps=3)
    with pytest.warns(RuntimeWarning, match="4 of 12 evaluation episodes"):
        assert result.evaluate(KEY, 12, max_steps=5).tolist() == [[6, 15, 10] * 4]
