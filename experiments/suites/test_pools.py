"""EnvPool, and ale-py's vector environment."""

from functools import partial

import envpool
import jax
import numpy as np
import pytest
from ale_py.vector_env import AtariVectorEnv

import jsarsa
from jsarsa import envs
from tests.helpers import KEY, assert_same_bits, sarsa

pytestmark = pytest.mark.filterwarnings("ignore:.*precision lowered")
LINEAR = jsarsa.Network(jsarsa.MLP(()))


def first_steps(env, key, steps):
    with env.open(env.width) as copies:
        loop = jsarsa.Loop(sarsa(LINEAR, 1.0), copies, env.width)
        run = jax.jit(lambda key: loop.run(loop.init(key), steps * env.width, observations=True))
        return jax.device_get(run(key)[1])


def test_envpool_is_seeded_by_the_key_and_its_limit_truncates(tmp_path):
    make = partial(envpool.make_gymnasium, "MountainCar-v0", num_envs=4, max_episode_steps=5)
    env = envs.from_gymnasium(make)
    one, again, other = (first_steps(env, jax.random.key(seed), 12) for seed in (0, 0, 1))
    assert_same_bits(one, again)
    assert len(np.unique([one.obs[0, :, 0], other.obs[0, :, 0]])) == 8
    assert one.lengths[:, 0].tolist() == [1, 2, 3, 4, 5, 0] * 2
    assert one.ended.sum() == 8
    assert not one.terminated.any()
    result = jsarsa.train(sarsa(LINEAR), env, KEY, steps=48, runs=2, checkpoint=tmp_path / "a.npz")
    assert (result.evaluate(KEY, 6) == -5).all()


@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
def test_ale_frames_reach_a_convnet_and_its_limit_truncates(mode):
    options = {"max_num_frames_per_episode": 40, "noop_max": 0, "use_fire_reset": False}
    env = envs.from_gymnasium(partial(AtariVectorEnv, "pong", 2, autoreset_mode=mode, **options))
    log = first_steps(env, KEY, 24)
    assert set(log.lengths[log.ended]) == {10}
    assert not log.terminated.any()
    # Each observation is the one before, moved on by a frame. That holds for the last ones too.
    real = log.lengths > 0
    np.testing.assert_array_equal(log.next_obs[real][:, :3], log.obs[real][:, 1:])
    model = jsarsa.ConvNet(8, channels=(4, 4), kernel=(8, 4), stride=(4, 2))
    result = jsarsa.train(sarsa(jsarsa.Network(model)), env, KEY, episodes=4)
    assert result.lengths.tolist() == [[10] * 4]


def test_pools_that_answer_for_some_copies_only_are_refused():
    for make in (
        partial(envpool.make_gymnasium, "CartPole-v1", num_envs=4, batch_size=2),
        partial(AtariVectorEnv, "pong", 4, batch_size=2),
    ):
        with pytest.raises(ValueError, match="leave out batch_size"):
            envs.from_gymnasium(make)


def test_a_checkpoint_is_never_served_for_another_game(tmp_path):
    def run(source):
        env = envs.from_gymnasium(source)
        jsarsa.train(sarsa(LINEAR), env, KEY, steps=4, checkpoint=tmp_path / "run.npz")

    run(partial(AtariVectorEnv, "pong", 2))
    with pytest.raises(ValueError, match="does not match"):
        run(partial(AtariVectorEnv, "qbert", 2))
    with pytest.raises(ValueError, match="could not tell this AtariVectorEnv"):
        run(AtariVectorEnv("qbert", 2))
