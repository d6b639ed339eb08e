import importlib.metadata

import jax
import numpy as np
import pytest

import jsarsa
from jsarsa import envs
from tests.helpers import KEY, sarsa

gymnax = pytest.importorskip("gymnax")
pytestmark = pytest.mark.usefixtures("lenient")
current = pytest.mark.skipif(importlib.metadata.version("gymnax") < "1", reason="needs gymnax 1")


@current
@pytest.mark.parametrize("wrapped", [False, True])
def test_a_time_limit_truncates_and_shows_the_true_last_observation(wrapped):
    from gymnax.wrappers import FlattenObservationWrapper

    theirs, params = gymnax.make("MountainCar-v0")
    theirs = FlattenObservationWrapper(theirs) if wrapped else theirs

    def third_step(limit):
        env = envs.from_gymnax(theirs, params.replace(max_steps_in_episode=limit))
        state, _ = env.reset(KEY)
        for key in jax.random.split(KEY, 3):
            state, timestep = env.step(key, state, 2)
        return timestep

    cut, free = third_step(3), third_step(200)
    assert (cut.terminated, cut.truncated, free.truncated) == (False, True, False)
    np.testing.assert_array_equal(cut.obs, free.obs)


@current
def test_minatar_runs_compiled_and_its_parameters_can_be_swept():
    env = envs.from_gymnax(*gymnax.make("Breakout-MinAtar"))
    agent = sarsa(
        jsarsa.Network(jsarsa.ConvNet((8,), channels=(2,))), credit=jsarsa.LambdaReturn(0.5, 8, 2)
    )
    data = jsarsa.sweep(
        agent,
        env,
        KEY,
        {"env.params.max_steps_in_episode": [2, 3]},
        steps=240,
        num_envs=4,
        window=240,
    )
    assert data["lengths"].values.ravel().tolist() == [2, 3]


def test_continuous_actions_are_refused():
    with pytest.raises(TypeError, match="discrete actions"):
        envs.from_gymnax(*gymnax.make("Pendulum-v1"))


def test_the_five_value_interface_is_refused():
    env, params = gymnax.make("CartPole-v1")
    step = env.step
    env.step = lambda *arguments: step(*arguments)[:5]
    with pytest.raises(RuntimeError, match="time limit as termination"):
        envs.from_gymnax(env, params)
