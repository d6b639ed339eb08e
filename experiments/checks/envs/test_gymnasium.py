import logging

import gymnasium
import jax
import numpy as np
import pytest
from gymnasium import spaces, wrappers
from gymnasium.envs.toy_text import FrozenLakeEnv
from gymnasium.vector import AutoresetMode, SyncVectorEnv

import jsarsa
from jsarsa import envs
from tests.helpers import KEY, assert_same_bits, sarsa


class TwoSteps(gymnasium.Env):
    """Shows 5, 6 and then 7, where it is truncated. Its actions are -1 and 0; only 0 is legal."""

    observation_space, action_space = spaces.Discrete(3, start=5), spaces.Discrete(2, start=-1)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.obs = 5
        return self.obs, {"action_mask": np.int8([0, 1])}

    def step(self, action):
        self.obs += 1
        mask = np.int8([1, 0] if self.obs == 7 else [0, 1])
        return self.obs, 1.0 + 100 * action, False, self.obs == 7, {"action_mask": mask}


@pytest.mark.parametrize("mode", [None, *AutoresetMode])
def test_every_reset_mode_bootstraps_from_the_true_last_observation(mode):
    source = TwoSteps if mode is None else SyncVectorEnv([TwoSteps], autoreset_mode=mode)
    q = jsarsa.Table(jsarsa.VisitCount(), initial=[[0, 0], [0, 0], [10, 50]])
    result = jsarsa.train(
        sarsa(q, 1.0), envs.from_gymnasium(source, mask=True), KEY, steps=6, window=6
    )
    assert result.q_values()[0, 1].tolist() == [0, 11]
    assert (result.returns, result.lengths, result.reward_rate) == (2, 2, 1)
    updates = 4 if mode == AutoresetMode.NEXT_STEP else 6
    assert result.state.estimators[0].q.visits.sum() == updates
    assert result.policy()(KEY, 6, [0, 1]) == 0


class Composite(gymnasium.Env):
    """Pays 1 for naming the last integer that it shows."""

    action_space = spaces.Discrete(2)

    def __init__(self, space):
        self.observation_space = space

    def reset(self, *, seed=None, options=None):
        self.observation_space.seed(seed) if seed is not None else None
        self.obs = self.observation_space.sample()
        return self.obs, {}

    def step(self, action):
        return (
            self.obs,
            float(action == np.ravel(jax.tree.leaves(self.obs)[-1])[-1] % 2),
            True,
            False,
            {},
        )


@pytest.mark.parametrize(
    ("space", "q"),
    [
        (
            spaces.Tuple([spaces.MultiBinary(1), spaces.MultiDiscrete([3, 2], start=[-1, 4])]),
            jsarsa.Table(0.5),
        ),
        (
            spaces.Dict(z=spaces.Discrete(2), a=spaces.Box(0, 1, (2,), np.float64)),
            jsarsa.Network(jsarsa.MLP((8,)), step_size=0.01),
        ),
    ],
)
def test_composite_observations(space, q):
    env = envs.from_gymnasium(lambda: Composite(space))
    result = jsarsa.train(sarsa(q, 0.5), env, KEY, episodes=600, num_envs=2)
    assert result.evaluate(KEY, 30).mean() == 1


class Steered(FrozenLakeEnv):
    def step(self, action):
        return super().step(0)


@pytest.mark.parametrize(
    ("source", "reason"),
    [
        (lambda: gymnasium.make("Taxi-v4", fickle_passenger=True), "fickle passenger"),
        (
            lambda: wrappers.TransformReward(gymnasium.make("FrozenLake-v1"), abs),
            "TransformReward wrapper",
        ),
        (Steered, "its own step"),
    ],
)
def test_a_table_that_is_not_the_whole_story_is_not_compiled(caplog, source, reason):
    with caplog.at_level(logging.WARNING):
        assert reason in envs.from_gymnasium(source).description
    assert reason in caplog.text


def test_compiled_tables_keep_limits_maps_and_masks():
    lake = wrappers.TimeLimit(gymnasium.make("FrozenLake-v1", desc=["SFG"], is_slippery=False), 500)
    assert envs.from_gymnasium(lake).time_limit == 100
    assert jsarsa.expected_return(envs.from_gymnasium(lake), 0.5) == 0.5
    assert envs.from_gymnasium("CliffWalking-v1").time_limit is None
    assert envs.from_gymnasium("Taxi-v4").reset(KEY)[1].mask is None
    first = envs.from_gymnasium("Taxi-v4", mask=True).reset(KEY)[1]
    assert (
        first.mask.tolist()
        == gymnasium.make("Taxi-v4").unwrapped.action_mask(int(first.obs)).tolist()
    )


def test_refusals():
    host = envs.from_gymnasium(gymnasium.make("Blackjack-v1"))
    for call, message in (
        (lambda: envs.from_gymnasium("Pendulum-v1"), "discrete actions"),
        (lambda: jsarsa.Loop(sarsa(), host), "Blackjack-v1 is stepped on the host.*env.open"),
        (lambda: jsarsa.solve(host), "solve needs"),
        (lambda: jsarsa.train(sarsa(), host, KEY, steps=5, runs=2), "an id or a function"),
        (lambda: jsarsa.train(sarsa(), gymnasium.make("Taxi-v4"), KEY, steps=5), "from_gymnasium"),
    ):
        with pytest.raises((TypeError, ValueError), match=message):
            call()


def test_host_runs_repeat_and_say_when_their_episodes_restart():
    env = envs.from_gymnasium("Blackjack-v1")
    few, many = (jsarsa.train(sarsa(), env, KEY, steps=300, runs=runs) for runs in (1, 2))
    assert_same_bits(few.q_values()[0], many.q_values()[0])
    assert (many.q_values()[0] != many.q_values()[1]).any()
    with pytest.warns(RuntimeWarning, match="episodes restart"):
        further = jsarsa.train(sarsa(), env, KEY, steps=300, start=few)
    assert np.count_nonzero(further.q_values()) > np.count_nonzero(few.q_values())


def test_a_compiled_agent_earns_the_same_in_gymnasiums_own_frozen_lake():
    agent = sarsa(jsarsa.Table(0.05, initial=1), discount=0.99, target=jsarsa.Expected())
    result = jsarsa.train(agent, envs.from_gymnasium("FrozenLake-v1"), KEY, steps=500_000)
    ours, env, policy, theirs = (
        result.evaluate(KEY, 4000),
        gymnasium.make("FrozenLake-v1"),
        result.policy(),
        [],
    )
    for seed in range(400):
        obs, ended = env.reset(seed=seed)[0], [False]
        while not any(ended):
            obs, reward, *ended, _ = env.step(int(policy(KEY, obs)))
        theirs.append(reward)
    assert ours.mean() > 0.5
    assert abs(ours.mean() - np.mean(theirs)) < 4 * ours.std() * np.sqrt(1 / 400 + 1 / 4000)


def test_a_checkpoint_knows_a_host_environments_options(tmp_path):
    def resume(slippery):
        env = envs.from_gymnasium("FrozenLake-v1", is_slippery=slippery, compile=False)
        return jsarsa.train(sarsa(), env, KEY, steps=8, checkpoint=tmp_path / "run.npz")

    resume(True)
    with pytest.raises(ValueError, match=r"env.options.is_slippery"):
        resume(False)


def test_copies_are_closed_when_a_reset_fails():
    closed = []

    class Broken(gymnasium.Wrapper):
        def reset(self, **options):
            raise OSError("no simulator")

        def close(self):
            closed.append(self)

    env = envs.from_gymnasium(lambda: Broken(gymnasium.make("FrozenLake-v1")))
    with pytest.raises(OSError, match="no simulator"):
        jsarsa.train(sarsa(), env, KEY, steps=8, runs=3)
    assert len(closed) == 1 + 3
