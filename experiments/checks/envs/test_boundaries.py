"""What a JAX environment or its spec can get wrong is named where it enters."""

import jax.numpy as jnp
import numpy as np
import pytest

import jsarsa
from jsarsa import Box, Discrete, Linear, Spec, TileCoding, Transition, envs, train
from tests.helpers import KEY, Scripted, bandit, sarsa

SQUARE = Box(0, 1, (2,))
TILES, NETWORK = Linear(TileCoding(2, 2), 0.1), jsarsa.Network(jsarsa.MLP(()))


@pytest.mark.parametrize("features", [TileCoding(), jsarsa.Fourier(), jsarsa.RBF()])
@pytest.mark.parametrize("bound", [np.finfo("f").max, np.finfo("d").max, np.iinfo("i").max])
def test_the_largest_number_is_no_bound(features, bound):
    with pytest.raises(ValueError, match="give finite bounds with low= and high="):
        sarsa(Linear(features, 0.1)).init(KEY, Spec(Box([0, -1], [1, bound]), 2))


@pytest.mark.parametrize(
    "q",
    [
        TILES,
        Linear(jsarsa.Fourier(1), 0.1),
        Linear(jsarsa.FeatureFunction(lambda obs: obs[0], sparse_size=9), 0.1),
        jsarsa.Network(jsarsa.Model(lambda key, obs: jnp.eye(2), lambda w, obs: w[obs[0]])),
    ],
)
def test_an_unreadable_observation_is_nan_in_the_pure_functions(q):
    agent, fine = sarsa(q), (1, np.zeros(2))
    state = agent.init(KEY, Spec((Discrete(2), SQUARE), 2))
    assert np.isfinite(agent.values(state, fine)).all()
    for obs in ((7, np.zeros(2)), (1, np.array([0, np.nan]))):
        assert np.isnan(agent.values(state, obs)).all()
        if q.sparse:
            assert not agent.weights(agent.update(state, Transition(obs, 0, 1, fine, 0))[0]).any()


@pytest.mark.parametrize(
    ("q", "space", "shown", "message"),
    [
        (TILES, SQUARE, {"obs": np.array([0, np.nan])}, r"obs\[1\] is NaN"),
        (NETWORK, SQUARE, {"obs": np.array([np.inf, 0])}, r"obs\[0\] is infinite"),
        (TILES, Discrete(2), {"obs": 7}, "observation with the index 7"),
        (NETWORK, Box(0, 255, (), np.uint8), {"obs": jnp.float32(0.9)}, "holds 0.9"),
        (NETWORK, Box(0, 255, (), np.uint8), {"obs": 300}, "holds 300"),
        (None, Discrete(2), {"reward": np.nan}, "a reward of nan"),
        (None, Discrete(2), {"reward": None}, "None as its reward"),
        (None, Discrete(2), {"reward": np.ones(2)}, r"reward has shape \(2,\)"),
    ],
)
def test_train_names_what_was_shown(q, space, shown, message):
    def show(time, action):
        return {k: v if v is None else jnp.where(time < 9, v, v) for k, v in shown.items()}

    with pytest.raises((ValueError, TypeError), match=message):
        train(sarsa(q), Scripted(show, space), KEY, steps=5)


def test_an_infinity_that_tiles_clip_and_a_terminal_nan_do_no_harm():
    env = Scripted(
        lambda time, _: {"obs": jnp.full(2, jnp.where(time == 2, np.nan, np.inf))}, SQUARE
    )
    assert not train(sarsa(TILES), env, KEY, steps=30).diverged.any()


def test_replay_names_a_nan():
    agent = sarsa(TILES)
    with pytest.raises(ValueError, match="transition 0 has obs"):
        jsarsa.replay(
            agent, agent.init(KEY, Spec(SQUARE, 2)), [Transition([0, np.nan], 0, 0, [0, 0], 0)]
        )


class CutShort(envs.FiniteMDP):
    def step(self, key, state, action):
        state, shown = super().step(key, state, action)
        return state, shown._replace(truncated=True)


def test_a_subclass_inherits_no_promise_about_code_that_it_replaces():
    env = CutShort(np.ones((2, 1, 1), int), 1, -1)
    agent = sarsa(jsarsa.Table(1, initial=[[-5], [10]]), discount=0.9)
    assert train(agent, env, KEY, steps=1).q_values()[0, 0, 0] == pytest.approx(8)
    assert (env.truncates, env.verified, env.drawn_keys) == (True, False, False)
    with pytest.raises(ValueError, match="has its own step"):
        jsarsa.solve(env, 0.9)

    class Renamed(envs.CliffWalking):
        name: str = jsarsa.static("")

    assert (Renamed().truncates, Renamed.verified) == (False, True)


def test_a_broken_promise_is_named():
    class Boastful(CutShort):
        truncates = False

    for call in (envs.check_env, lambda env: train(sarsa(), env, KEY, steps=2)):
        with pytest.raises(ValueError, match="`truncates` is false"):
            call(Boastful(np.ones((2, 1, 1), int), 1, -1))


@pytest.mark.parametrize("prize", [3_000_000_000, np.array(-(2**40)), 10**30, 1e39])
def test_a_field_that_32_bits_cannot_hold_is_refused(prize):
    with pytest.raises(ValueError, match=r"env\.prize holds"):
        train(sarsa(), Scripted(lambda *_: {}, prize=prize), KEY, steps=1)


def test_so_is_a_built_in_one():
    for make in (lambda: envs.GridWorld(goal_reward=1e39), lambda: bandit(1e39)):
        with pytest.raises(ValueError, match=r"1e\+39"):
            make()


SCALE = 1.0


def test_a_global_that_changes_between_calls_is_read_again(monkeypatch):
    env = Scripted(lambda *_: {"reward": SCALE})
    features = jsarsa.FeatureFunction(lambda obs: jnp.full(1, SCALE))
    agent = sarsa(Linear(features, 0, initial=1))
    for scale in (1.0, 5.0):
        monkeypatch.setitem(globals(), "SCALE", scale)
        result = train(agent, env, KEY, episodes=1)
        assert result.returns == result.evaluate(KEY, 1) == 3 * scale
        assert (result.q_values() == scale).all()
        assert jsarsa.replay(agent, result.run_state(), [Transition(0, 0, 0, 0, 0)]).value == scale


class Beyond(jsarsa.EpsilonGreedy):
    def sample(self, key, values, mask, obs, spec):
        return jnp.int32(len(values))


@pytest.mark.parametrize("runs", [1, 8])
@pytest.mark.parametrize(
    "agent",
    [
        jsarsa.Sarsa(jsarsa.Table(), Beyond()),
        sarsa(Linear(jsarsa.FeatureFunction(lambda obs: obs + 20, sparse_size=48), 0.1)),
    ],
    ids=["action", "feature"],
)
def test_your_own_codes_indices_are_checked_on_a_built_in_task_too(agent, runs):
    with pytest.warns(RuntimeWarning, match=f"{runs} of {runs} runs diverged"):
        train(agent, envs.CliffWalking(), KEY, steps=20, runs=runs)
