import collections
import copy

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from gymnasium.envs.toy_text import blackjack
from scipy import stats

import jsarsa
from jsarsa import envs
from jsarsa.envs.task import Task, TaskState
from tests.helpers import KEY

BUILT_IN = [
    kind
    for kind in (getattr(envs, name) for name in envs.__all__ if name[0].isupper())
    if issubclass(kind, Task) and kind is not envs.FiniteMDP
]


@pytest.mark.parametrize("kind", BUILT_IN)
def test_passes_the_checker_and_marks_an_action_that_does_not_exist(kind):
    env = kind()
    envs.check_env(env, episodes=8, steps=100)
    assert np.isnan(
        jax.jit(lambda: env.step(KEY, env.reset(KEY)[0], env.spec.num_actions))()[1].reward
    )


@pytest.mark.parametrize(
    ("env", "name", "push"),
    [
        (envs.CartPole(), "CartPole-v1", lambda obs: int(obs[3] > 0)),
        (envs.MountainCar(), "MountainCar-v0", lambda obs: 2 * int(obs[1] > 0)),
        (envs.Acrobot(), "Acrobot-v1", lambda obs: 2 * int(obs[5] > 0)),
    ],
)
@pytest.mark.filterwarnings("ignore:np.append converted:FutureWarning")  # In Gymnasium's Acrobot.
def test_control_tasks_equal_gymnasiums_step_by_step(env, name, push):
    theirs, rng, step, ends = gymnasium.make(name), np.random.default_rng(0), jax.jit(env.step), 0
    obs, time = theirs.reset(seed=0)[0], 0
    for count in range(2000):
        action = (
            push(obs) if rng.random() < count / 1500 else int(rng.integers(env.spec.num_actions))
        )
        _, ours = step(
            KEY, TaskState(tuple(np.float32(theirs.unwrapped.state)), np.int32(time)), action
        )
        obs, *outcome, _ = theirs.step(action)
        np.testing.assert_allclose(ours.obs, obs, atol=2e-4 if name == "Acrobot-v1" else 1e-6)
        assert [ours.reward, ours.terminated, ours.truncated] == outcome
        time, ends = time + 1, ends + outcome[1]
        if any(outcome[1:]):
            obs, time = theirs.reset()[0], 0
    assert ends
    assert env.time_limit == theirs.spec.max_episode_steps
    starts = jax.vmap(env.reset)(jax.random.split(KEY, 1000))[1].obs
    others = np.array([theirs.reset()[0] for _ in range(1000)])
    assert (
        min(stats.ks_2samp(*pair).pvalue for pair in zip(np.array(starts).T, others.T, strict=True))
        > 1e-4
    )


def test_blackjack_equals_gymnasiums_on_the_same_cards(monkeypatch):
    env, theirs, rng = (
        envs.Blackjack(),
        gymnasium.make("Blackjack-v1").unwrapped,
        np.random.default_rng(0),
    )
    deal, reset, step = jax.jit(env._deal, static_argnums=1), jax.jit(env.reset), jax.jit(env.step)
    deck, rewards = [], set()
    monkeypatch.setattr(blackjack, "draw_card", lambda _: deck.pop(0))
    for key, *keys in np.array(jax.random.split(jax.random.PRNGKey(0), (800, 12))):
        (state, ours), ended = reset(key), False
        *theirs.player, shown = deal(key, 3).tolist()
        while not ended:
            key, action = keys.pop(), int(rng.integers(2))
            deck[:] = deal(key, 11).tolist()
            theirs.dealer = [shown, 2 if action else deck.pop(0)]
            state, ours = step(key, state, action)
            obs, reward, ended, _, _ = theirs.step(action)
            assert (tuple(ours.obs), ours.reward, ours.terminated) == (obs, reward, ended)
            rewards.add(reward)
    assert rewards == {-1, 0, 1}
    cards = np.bincount(env._deal(KEY, 130_000))[1:]
    assert stats.chisquare(cards, [10_000] * 9 + [40_000]).pvalue > 1e-4


def outcomes_of(env, state, action, draws=20_000):
    start = TaskState(jnp.int32(state), jnp.int32(0) if env.truncates else None)
    seen = jax.vmap(lambda key: env.step(key, start, action)[1])(jax.random.split(KEY, draws))
    counts = collections.Counter(zip(*(np.array(x).tolist() for x in seen[:3]), strict=True))
    return {outcome: count / draws for outcome, count in counts.items()}


def test_the_slippery_cliff_keeps_outcomes_that_share_a_next_state_apart():
    theirs = gymnasium.make("CliffWalkingSlippery-v1")
    expected = collections.Counter()
    for chance, *outcome in theirs.unwrapped.P[36][0]:
        expected[tuple(outcome)] += chance
    assert {(36, -1, False), (36, -100, False)} <= set(expected)
    assert outcomes_of(envs.from_gymnasium(theirs), 36, 0) == pytest.approx(
        dict(expected), abs=0.015
    )


def test_wind_and_gusts():
    assert outcomes_of(envs.WindyGridWorld(), 36, 1, 1) == {(17, -1, False): 1}
    gusty = outcomes_of(envs.WindyGridWorld(stochastic_wind=True), 36, 1)
    assert gusty == pytest.approx({(s, -1, False): 1 / 3 for s in (7, 17, 27)}, abs=0.015)


def test_long_outcome_lists_are_drawn_in_proportion():
    chances = np.array([0.1, 0, 0.2, 0, 0, 0.05, 0.05, 0.1, 0.1, 0.1, 0.3, 0])
    env = envs.FiniteMDP(np.zeros((1, 1, 12), int), chances[None, None], np.arange(12)[None, None])
    expected = {(0, reward, False): p for reward, p in enumerate(chances) if p}
    assert outcomes_of(env, 0, 0) == pytest.approx(expected, abs=0.015)


def test_maximization_bias_pays_a_normal_reward():
    rewards = [reward for _, reward, _ in outcomes_of(envs.MaximizationBias(), 1, 3)]
    assert stats.kstest(rewards, stats.norm(-0.1).cdf).pvalue > 1e-4


GOOD = [
    [[(1.0, 1, 0, False)], [(1.0, 0, 0, False)]],
    [[(1.0, 0, 1, True)], [(0.5, 0, 0, False), (0.5, 1, 0, False)]],
]


@pytest.mark.parametrize(
    ("outcome", "message"),
    [
        ((0.4, 1, 0, False), "state 1, action 1 has probabilities that sum to 0.9"),
        ((np.nan, 1, 0, False), "state 1, action 1 has a probability of nan"),
        ((-0.5, 1, 0, False), "state 1, action 1 has a probability of -0.5"),
        ((0.5, 2, 0, False), "state 1, action 1 leads to state 2"),
        ((0.5, -1, 0, False), "state 1, action 1 leads to state -1"),
        ((0.5, 0.5, 0, False), "state 1, action 1 has the outcome"),
        ((0.5, 1, np.inf, False), "state 1, action 1 has a reward of inf"),
        ((0.5, 1), "state 1, action 1 has the outcome"),
    ],
)
def test_a_bad_outcome_names_its_state_and_action(outcome, message):
    table = copy.deepcopy(GOOD)
    table[1][1][1] = outcome
    with pytest.raises(ValueError, match=message):
        envs.FiniteMDP.from_lists(table)


def test_other_faults_of_an_mdp():
    for options, message in (
        ({"start": 2}, "start must be a state from 0 to 1"),
        ({"start": [0.5, 0.6]}, "sum to 1"),
        ({"mask": [[1, 1], [0, 0]]}, "state 1 has no legal action"),
    ):
        with pytest.raises(ValueError, match=message):
            envs.FiniteMDP.from_lists(GOOD, **options)
    with pytest.raises(ValueError, match="the limit is"):
        envs.FiniteMDP.from_dense(np.broadcast_to(0.0, (10**6, 4, 10**6)), 0)


def test_dense_and_listed_forms_agree():
    dense = envs.FiniteMDP.from_dense(
        [[[0, 1, 0], [1, 0, 0]], [[0, 0, 1], [0.5, 0.5, 0]], np.zeros((2, 3))],
        [[0, 0], [1, 0], [0, 0]],
        [2],
    )
    np.testing.assert_allclose(
        jsarsa.solve(dense, 0.9)[:2], jsarsa.solve(envs.FiniteMDP.from_lists(GOOD), 0.9)
    )
