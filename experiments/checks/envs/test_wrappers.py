import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jsarsa
from jsarsa import envs
from tests.helpers import KEY, assert_same_bits, corridor, sarsa

LINEAR = sarsa(jsarsa.Network(jsarsa.MLP(())), 1.0)


def logged(env, agent=LINEAR, steps=200, num_envs=2):
    loop = jsarsa.Loop(agent, env, num_envs)
    return jax.jit(lambda: loop.run(loop.init(KEY), steps, observations=True))()


def test_the_base_changes_nothing_and_a_subclass_inherits_no_promise():
    env = envs.CliffWalking(slip=0.5)
    assert_same_bits(logged(envs.Wrapper(env), sarsa())[1], logged(env, sarsa())[1])

    class Cutting(envs.Wrapper):
        def step(self, key, state, action):
            state, shown = self.env.step(key, state, action)
            return state, shown._replace(truncated=True)

    assert (envs.Wrapper(env).truncates, Cutting(env).truncates) == (False, True)


def test_a_time_limit_truncates_keeps_an_inner_one_and_can_be_swept():
    env = envs.TimeLimit(corridor(9, time_limit=4), 2)
    data = jsarsa.sweep(sarsa(), env, KEY, {"env.time_limit": [2, 3, 7]}, episodes=1)
    assert data["lengths"].values.ravel().tolist() == [2, 3, 4]
    result = jsarsa.train(sarsa(jsarsa.Table(1.0, initial=5.0)), env, KEY, episodes=1)
    assert result.q_values()[0, 1].min() == 4


def test_maps_of_observations_and_rewards():
    spec = jsarsa.Spec(jsarsa.Discrete(2), 2)
    env = envs.MapObservation(corridor(4), lambda obs: obs % 2, spec)
    log = logged(envs.MapReward(env, lambda reward: 3 * reward), sarsa(), 4, 1)[1]
    assert (log.obs.ravel().tolist(), log.returns[-1]) == ([0, 1, 0, 1], -12)
    inferred = envs.MapObservation(corridor(4), lambda obs: {"half": obs / 2})
    assert logged(inferred, steps=4, num_envs=1)[1].obs["half"].ravel().tolist() == [0, 0.5, 1, 1.5]


def test_each_episode_follows_gymnasiums_physics_under_its_own_draw():
    def physics(key):
        return {"gravity": jax.random.uniform(key, (), jnp.float32, 2, 30)}

    log = jax.device_get(logged(envs.Randomized(envs.CartPole(), physics), num_envs=1)[1])
    theirs, found = gymnasium.make("CartPole-v1").unwrapped, []

    def spin(t, gravity):
        theirs.reset(seed=0)
        theirs.gravity, theirs.state = gravity, log.obs[t, 0]
        return theirs.step(log.action[t, 0])[0][3]

    for t in np.flatnonzero(abs(log.obs[:, 0, 2]) > 0.02):
        gravity = 10 * (log.next_obs[t, 0, 3] - spin(t, 0)) / (spin(t, 10) - spin(t, 0))
        found.append((log.ended[:t].sum(), gravity))
    episode, gravity = np.transpose(found)
    each = [gravity[episode == one] for one in np.unique(episode)]
    assert max(map(np.ptp, each)) < 0.01
    assert np.ptp([one[0] for one in each]) > 10


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (
            lambda: envs.TimeLimit(envs.from_gymnasium("Blackjack-v1"), 5),
            "Gymnasium's own wrappers",
        ),
        (lambda: envs.TimeLimit(envs.CartPole, 5), "an instance of"),
        (lambda: envs.TimeLimit(envs.CartPole(), 0), "time_limit must be"),
        (lambda: envs.MapReward(envs.CartPole(), 0.1), "must be a function"),
        (lambda: envs.Randomized(envs.CartPole(), lambda key: {"gravty": 1.0}), "mean 'gravity'"),
        (lambda: envs.Randomized(envs.GridWorld(), lambda key: {"slip": 0.1}), "cannot be drawn"),
    ],
)
def test_refusals(make, message):
    with pytest.raises((TypeError, ValueError), match=message):
        make()
