"""What a Python environment can get wrong is named where it enters."""

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector import SyncVectorEnv

import jsarsa
from jsarsa import envs
from tests.helpers import KEY, sarsa

NETWORK = jsarsa.Network(jsarsa.MLP(()))


class Fixed(gymnasium.Env):
    """Returns what it is given, for ever."""

    action_space = spaces.Discrete(2)

    def __init__(self, space=None, obs=0, reward=1.0):
        self.observation_space, self.obs, self.reward = space or spaces.Discrete(4), obs, reward
        self.steps = 0

    def reset(self, *, seed=None, options=None):
        return np.zeros(self.observation_space.shape, int), {}

    def step(self, action):
        self.steps += 1
        return self.obs, self.reward, False, False, {}


def train(source, q=None, **options):
    return jsarsa.train(sarsa(q), envs.from_gymnasium(source), KEY, steps=4, **options)


def test_one_object_for_several_copies_is_refused():
    env = Fixed()
    for source, options in (
        (lambda: env, {"runs": 4}),
        (lambda: gymnasium.wrappers.TimeLimit(env, 9), {"num_envs": 2}),
        (lambda: env, {"evaluate_every": 2}),
        (SyncVectorEnv([lambda: env] * 2), {}),
    ):
        with pytest.raises(ValueError, match="one and the same Fixed"):
            train(source, **options)
    assert train(lambda: env).reward_rate.tolist() == [[1] * 4]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"obs": 0.25}, "an observation holds 0.25"),
        ({"obs": 2**32}, "an observation holds 4294967296"),
        ({"obs": 7}, "observation with the index 7"),
        ({"obs": None}, "an observation that is not numbers"),
        ({"space": spaces.Box(0, 255, (1,), np.uint8), "obs": [0.9]}, "an observation holds 0.9"),
        ({"space": spaces.Box(0, 1, (1,)), "obs": [np.nan]}, r"obs\[0\] is NaN"),
        (
            {"space": spaces.Box(0, 1, (5, 5, 3)), "obs": np.zeros((3, 5, 5))},
            r"an observation of shape \(3, 5, 5\), where \(5, 5, 3\)",
        ),
        ({"reward": None}, "a reward that is not numbers"),
        ({"reward": np.ones(2)}, r"a reward of shape \(2,\)"),
        ({"reward": np.nan}, "a reward of nan"),
    ],
)
def test_a_wrong_observation_or_reward_is_named(arguments, message):
    with pytest.raises((TypeError, ValueError), match=message):
        train(Fixed(**arguments), NETWORK if "space" in arguments else None)


@pytest.mark.parametrize("wrapped", [False, True])
@pytest.mark.parametrize(
    "methods",
    [
        {"reset": lambda self: 0},
        {"reset": lambda self, **_: 0},
        {"reset": lambda self, **_: np.zeros(2)},
        {"step": lambda self, action: (0, 1.0, False, {})},
    ],
)
def test_the_old_api_is_named_with_its_remedy(methods, wrapped):
    env = type("Old", (Fixed,), methods)()
    with pytest.raises(TypeError, match=r"old Gym API .* returns \(obs, info\)"):
        train(gymnasium.wrappers.TimeLimit(env, 9) if wrapped else env)


@pytest.mark.parametrize("vector", [False, True])
def test_an_evaluation_takes_max_steps_and_no_more(vector):
    env = Fixed()
    result = train(SyncVectorEnv([lambda: env]) if vector else env)
    with pytest.warns(RuntimeWarning, match="3 of 3 evaluation episodes .* within 5 steps"):
        assert result.evaluate(KEY, 3, max_steps=5).tolist() == [[5] * 3]
    assert env.steps >= 4 + 15
