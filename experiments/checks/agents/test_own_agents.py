"""Users' own agents and overrides, written from public names alone."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jsarsa
from jsarsa import Loop, Transition, envs
from tests.helpers import KEY, assert_same_bits, bandit, corridor, sarsa

CLIFF = envs.CliffWalking()


class Averages(jsarsa.Agent):
    """A bandit agent whose state is one bare array: each action's total and count."""

    def init(self, key, spec, num_envs=1):
        return jnp.zeros((2, spec.num_actions))

    def values(self, state, obs):
        return state[0] / jnp.maximum(state[1], 1)

    def probabilities(self, state, obs, mask=None):
        return jnp.full(state.shape[1], 1 / state.shape[1])

    def update(self, state, transition):
        t, count = transition, jnp.ones_like(transition.reward)
        count = count if t.valid is None else jnp.where(t.valid, count, 0)
        value = self.values(state, None)[t.action]
        state = state.at[:, t.action].add(jnp.stack([count * t.reward, count]))
        return state, jsarsa.UpdateInfo(t.reward - value, value, t.reward, extras={"pulls": 1})


class Passing(jsarsa.Sarsa):
    def update(self, state, transition):
        assert transition.next_action.dtype == transition.obs.dtype == jnp.int32
        state, info = super().update(state, transition)
        return state, info._replace(extras={"next_obs": transition.next_obs})


class Stubborn(jsarsa.Sarsa):
    def update(self, state, transition):
        return state, super().update(state, transition)[1]


def test_an_agent_with_a_bare_array_as_its_state_trains_plays_saves_and_goes_on(tmp_path):
    agent, env = Averages(), bandit(1, 3, 2)
    result = jsarsa.train(agent, env, KEY, episodes=60, runs=2, num_envs=4)
    np.testing.assert_array_equal(result.q_values(), [[[1, 3, 2]]] * 2)
    assert (result.metrics["pulls"] == 1).all()
    assert (result.evaluate(KEY, 3) == 3).all()
    jsarsa.save(tmp_path / "agent.npz", result.state)
    loaded = jsarsa.load(tmp_path / "agent.npz", agent, env.spec, run=1)
    assert_same_bits(loaded, result.run_state(1))
    further = jsarsa.train(agent, env, KEY, episodes=60, runs=2, num_envs=4, start=loaded)
    assert further.state[:, 1].sum(1).tolist() == [120, 120]


def test_it_also_learns_inside_normalized():
    agent = jsarsa.Normalized(Averages(), discount=0)
    values = jsarsa.train(agent, bandit(-10, 10), KEY, steps=4000).q_values()
    np.testing.assert_allclose(values, [[[-1, 1]]], atol=0.1)


def test_an_override_of_update_gets_plain_arrays_and_true_last_observations():
    parts = jsarsa.Table(0.5), jsarsa.EpsilonGreedy(), 1.0
    loops = [Loop(jsarsa.Normalized(kind(*parts)), CLIFF, 2) for kind in (jsarsa.Sarsa, Passing)]
    (usual, _), (own, log) = (jax.jit(lambda x: x.run(x.init(KEY), 4000))(one) for one in loops)
    assert_same_bits(own, usual)
    assert set(log.info["next_obs"][log.ended].tolist()) == {47}


@pytest.mark.parametrize("place", ["alone", "normalized", "critic"])
def test_an_override_of_update_is_honoured_inside_every_wrapper(place):
    agent = Stubborn(jsarsa.Table(0.5), None if place == "critic" else jsarsa.EpsilonGreedy())
    wrap = {"normalized": jsarsa.Normalized, "critic": lambda x: jsarsa.ActorCritic(x.q, x)}
    agent = wrap.get(place, lambda x: x)(agent)
    state, info = agent.update(agent.init(KEY, CLIFF.spec), Transition(0, 0, 1.0, 1, 0))
    assert info.td_error > 0
    assert not agent.values(state, 0).any()


class AlwaysLast(jsarsa.Sarsa):
    def probabilities(self, state, obs, mask=None):
        return jnp.array([0.0, 1.0])


def test_an_override_of_probabilities_decides_every_action():
    loop = Loop(jsarsa.Normalized(AlwaysLast(jsarsa.Table(), jsarsa.EpsilonGreedy(1))), corridor(3))
    assert loop.run(loop.init(KEY), 20)[1].action.all()


class Floored(jsarsa.Table):
    floor: float = -1e9

    def apply(self, state, direction, valid=None):
        state = super().apply(state, direction, valid)
        return state._replace(weights=jnp.maximum(state.weights, self.floor))


class Doubled(jsarsa.Table):
    def values(self, state, obs):
        assert obs.shape == ()
        return 2 * super().values(state, obs)


@jax.jit
def table_after_learning(agent):
    loop = Loop(agent, corridor(4), 3)
    state = loop.run(loop.init(KEY), 120)[0].agent
    return jax.vmap(agent.values, (None, 0))(state, jnp.arange(4))


def check_overrides_of_q(credit, step_size=0.25):
    def learned(q):
        return table_after_learning(sarsa(q, epsilon=1, credit=credit))

    usual = learned(jsarsa.Table(step_size))
    assert usual.min() < -1.5
    np.testing.assert_allclose(learned(Floored(step_size)), usual, atol=1e-5)
    assert learned(Floored(step_size, floor=-1.5)).min() == -1.5


@pytest.mark.parametrize("credit", [jsarsa.OneStep(), jsarsa.Traces(0.5, "replacing")])
def test_an_override_of_apply_on_a_table_is_honoured(credit):
    """experiments/checks has the other rules."""
    check_overrides_of_q(credit)


@pytest.mark.parametrize("credit", [jsarsa.OneStep(), jsarsa.Traces(0.5)])
def test_an_override_of_values_on_a_table_learns_by_its_own_gradient(credit):
    agent = sarsa(Doubled(0.125), credit=credit)
    steps = [Transition(0, 0, 0, 1, 0), Transition(1, 0, 1, 2, terminated=True)]
    found = jsarsa.replay(agent, agent.init(KEY, CLIFF.spec), steps).values[-1, :, 0]
    assert found.tolist() == [0.25 * isinstance(credit, jsarsa.Traces), 0.5]


class Counted(NamedTuple):
    inner: object
    steps: jax.Array


class Counting(jsarsa.Wrapper):
    def init(self, key, spec, num_envs=1):
        return Counted(self.inner.init(key, spec, num_envs), jnp.int32(0))

    def update(self, state, transition):
        inner, info = self.inner.update(state.inner, transition)
        return Counted(inner, state.steps + 1), info


def test_a_wrapper_changes_nothing_else_and_is_stored_with_settled_weights(tmp_path):
    inner, path = sarsa(credit=jsarsa.Traces()), tmp_path / "run.npz"
    stop = {"callback": lambda _: True, "callback_every": 70}
    jsarsa.train(Counting(inner), CLIFF, KEY, steps=200, checkpoint=path, **stop)
    wrapped = jsarsa.train(Counting(inner), CLIFF, KEY, steps=200, checkpoint=path)
    assert wrapped.state.steps == 200
    assert_same_bits(wrapped.state.inner, jsarsa.train(inner, CLIFF, KEY, steps=200).state)
    with np.load(path) as file:
        np.testing.assert_array_equal(file["inner.weights"], wrapped.q_values())


@pytest.mark.parametrize(
    ("base", "missing"),
    [
        (jsarsa.Agent, "update"),
        (jsarsa.Wrapper, "init"),
        (jsarsa.Q, "apply"),
        (jsarsa.Credit, "update"),
        (jsarsa.Target, "continuation"),
        (jsarsa.Policy, "probabilities"),
        (jsarsa.Features, "__call__"),
        (envs.Environment, "step"),
    ],
)
def test_a_missing_method_fails_at_construction(base, missing):
    with pytest.raises(TypeError, match=f"Unfinished.*{missing}"):
        type("Unfinished", (base,), {})()
