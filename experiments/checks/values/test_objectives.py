"""Models with a state, other losses and auxiliary ones."""

import chex
import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import jsarsa
from jsarsa import Box, Network, Spec, StatefulModel, Transition, envs
from tests.helpers import KEY, assert_same_bits, one_hot_q, replayed, sarsa

pytestmark = pytest.mark.usefixtures("lenient")

SPEC = Spec(Box(-9, 9, (4,)), 2)
OBS = np.random.default_rng(0).normal(2, 1, (2, 6, 4)).astype("f")
BATCH = Transition(OBS[0], np.arange(6) % 2, OBS[0, :, 0], OBS[1], np.zeros(6, int))
RULES = [
    jsarsa.OneStep(),
    jsarsa.NStep(1),
    jsarsa.LambdaReturn(0.5, 1, 1),
]


class Normed(nn.Module):
    dropped: float = 0.0

    @nn.compact
    def __call__(self, x, key):
        x = nn.BatchNorm(use_running_average=key is None, momentum=0.5)(x)
        return nn.Dense(2)(nn.Dropout(self.dropped, deterministic=key is None)(x, rng=key))


def stateful(module):
    def init(key, obs):
        state = module.init(key, obs, None)
        return state.pop("params"), state

    def apply(weights, state, obs, key):
        return module.apply({"params": weights, **state}, obs, key, mutable=["batch_stats"])

    return StatefulModel(init, apply)


@pytest.mark.parametrize("credit", RULES)
def test_an_update_is_the_one_that_flax_and_optax_would_make(credit):
    def auxiliary(weights, t):
        return (weights["Dense_0"]["kernel"][:, t.action] @ t.next_obs - t.reward) ** 2

    model = stateful(Normed())
    q = Network(model, optax.sgd, 0.1, loss=optax.huber_loss, auxiliary=auxiliary)
    agent = sarsa(q, discount=0.9, credit=credit)
    state = agent.init(KEY, SPEC, 6)
    weights, statistics = state.estimators[0].q.variables
    target = BATCH.reward + 0.9 * model.apply(weights, statistics, OBS[1], None)[0][:, 0]

    def loss(weights):
        values, moved = model.apply(weights, statistics, OBS[0], KEY)
        further = jax.vmap(auxiliary, (None, 0))(
            weights, BATCH._replace(terminated=None, truncated=None)
        ).mean()
        return optax.huber_loss(values[np.arange(6), BATCH.action], target).mean() + further, (
            moved,
            further,
        )

    gradient, (moved, further) = jax.jit(jax.grad(loss, has_aux=True))(weights)
    state, info = jax.jit(agent.update)(state, BATCH)
    expected = jax.tree.map(lambda w, g: w - 0.1 * g, weights, gradient), moved
    chex.assert_trees_all_close(state.estimators[0].q.variables, expected, atol=1e-5)
    np.testing.assert_allclose(info.extras["auxiliary_loss"], further, rtol=1e-5)


def test_statistics_see_the_valid_rows_alone():
    agent = sarsa(Network(stateful(Normed())))
    state, update = agent.init(KEY, SPEC, 6), jax.jit(agent.update)
    assert_same_bits(update(state, BATCH._replace(valid=np.zeros(6, bool)))[0], state)
    later = update(state, BATCH._replace(valid=np.arange(6) % 3 == 1))[0].estimators[0].q
    mean = later.model_state["batch_stats"]["BatchNorm_0"]["mean"]
    np.testing.assert_allclose(mean, OBS[0, [1, 4]].mean(0) / 2, rtol=1e-5)


def test_dropout_differs_in_each_update_and_is_off_when_acting():
    agent = sarsa(Network(stateful(Normed(0.5)), optax.sgd, 0.0), discount=0.0)
    state, update, norms = agent.init(KEY, SPEC, 6), jax.jit(agent.update), set()
    for _ in range(3):
        state, info = update(state, BATCH)
        norms.add(float(info.extras["gradient_norm"]))
    assert len(norms) == 3
    plain = stateful(Normed()).apply(*state.estimators[0].q.variables, OBS[0], None)[0]
    np.testing.assert_allclose(agent.values(state, OBS[0, 0]), plain[0], atol=1e-6)


def test_a_models_state_is_saved_and_resumed(tmp_path):
    credit = jsarsa.ExperienceReplay(100, 8, 0.5, target_period=16)
    agent, env = sarsa(Network(stateful(Normed(0.2))), credit=credit), envs.CartPole()
    whole, file = jsarsa.train(agent, env, KEY, steps=100), tmp_path / "run.npz"
    jsarsa.train(agent, env, KEY, steps=100, checkpoint=file, callback=bool, callback_every=37)
    assert_same_bits(jsarsa.train(agent, env, KEY, steps=100, checkpoint=file).state, whole.state)
    jsarsa.save(tmp_path / "agent.npz", whole.state)
    other = agent.replace(credit=jsarsa.LambdaReturn())
    loaded = jsarsa.load(tmp_path / "agent.npz", other, env.spec)
    assert_same_bits(other.values(loaded, OBS[0, 0]), agent.values(whole.state, OBS[0, 0]))


@pytest.mark.parametrize("credit", [*RULES, jsarsa.ExperienceReplay(9, 3)])
def test_hubers_loss_clips_the_error_under_every_rule(credit):
    q = one_hot_q("network", 0.5, np.zeros((2, 2))).replace(loss=optax.huber_loss)
    for reward, value in ((10, 0.5), (-0.5, -0.25)):
        step = Transition(0, 1, reward, 1, terminated=True)
        assert replayed(sarsa(q, credit=credit), [step], 2).values[-1, 0, 1] == pytest.approx(value)


def update_of(q, **parts):
    agent = sarsa(q, **parts)
    jax.eval_shape(
        lambda: agent.update(agent.init(KEY, SPEC), Transition(OBS[0, 0], 0, 0.0, OBS[1, 0], 0))
    )


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: update_of(Network(stateful(Normed()))), "one transition at a time"),
        (lambda: update_of(Network(loss=optax.huber_loss), credit=jsarsa.Traces()), "no loss"),
        (lambda: jsarsa.ActorCritic(Network(loss=abs), jsarsa.Sarsa(Network())), "takes no loss"),
        (lambda: Network(loss="huber"), "loss must be a function"),
        (lambda: update_of(Network(auxiliary=lambda w, t: t.obs)), "auxiliary loss of one"),
        (lambda: update_of(Network(StatefulModel(lambda *_: {}, None))), r"\(weights, state\)"),
        (
            lambda: update_of(
                Network(StatefulModel(lambda *_: (jnp.ones(2), ()), lambda w, *_: w))
            ),
            r"\(values, state\)",
        ),
    ],
)
def test_mistakes_are_named(mistake, message):
    with pytest.raises((TypeError, ValueError), match=message):
        mistake()
