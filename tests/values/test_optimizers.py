"""Optimizers and models as users bring them: each works, or says why not."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from flax import linen as nn

import jsarsa
from jsarsa import MLP, Discrete, Network, Spec, Transition
from tests.helpers import KEY, assert_same_bits, bandit, sarsa

pytestmark = pytest.mark.usefixtures("lenient")
STEPS = [Transition(0, 0, 1.0, 0, terminated=True)] * 8


def history(optimizer, step_size=None, model=None):
    agent = sarsa(Network(model or MLP(()), optimizer, step_size))
    return jsarsa.replay(agent, agent.init(KEY, Spec(Discrete(1), 1)), STEPS).values.ravel()


@pytest.mark.parametrize(
    ("optimizer", "schedule"),
    [
        (optax.inject_hyperparams(optax.adam), jsarsa.LinearSchedule(0.1, 0, 4)),
        (optax.adam, optax.linear_schedule(0.1, 0, 4)),
        (jsarsa.bounded_step, optax.linear_schedule(0.1, 0, 4)),
    ],
)
def test_weights_stand_still_once_a_schedule_reaches_zero(optimizer, schedule):
    assert (np.diff(history(optimizer, schedule)) != 0).tolist() == [True] * 4 + [False] * 4


def test_multi_steps_learns_at_every_second_step():
    assert (np.diff(history(optax.MultiSteps(optax.sgd(0.1), 2))) != 0).tolist() == [
        False,
        True,
    ] * 4


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        ((optax.lbfgs,), "needs more than gradients"),
        ((optax.chain(optax.adam(0.1), optax.contrib.reduce_on_plateau()),), "plateau"),
        ((optax.lookahead(optax.sgd(0.1), 5, 0.5),), "fast and a slow set"),
        ((optax.contrib.schedule_free_adamw,), "evaluated at another"),
        ((optax.scale_by_adam,), "first argument of scale_by_adam is b1"),
        ((optax.rprop, jsarsa.LinearSchedule(1, 0, 9)), "cannot follow a schedule"),
    ],
)
def test_an_optimizer_that_cannot_work_says_why(arguments, reason):
    with pytest.raises(ValueError, match=reason):
        history(*arguments)


def test_an_optax_schedule_elsewhere_names_ours():
    with pytest.raises(ValueError, match=r"use jsarsa\.LinearSchedule"):
        jsarsa.Table(optax.constant_schedule(0.1))


@pytest.mark.parametrize("running", [True, False])
def test_running_statistics_are_never_trained(running):
    module = nn.Sequential([lambda obs: jnp.ones(2) + obs, nn.BatchNorm(running), nn.Dense(1)])
    with pytest.raises(ValueError, match="'batch_stats', which is state"):
        history(optax.adam, model=jsarsa.Model(module.init, module.apply))


def test_optimizer_states_with_keys_or_bfloat16_go_everywhere(tmp_path):
    optimizer = optax.chain(
        optax.adam(0.1, mu_dtype=jnp.bfloat16), optax.add_noise(1e-6, 0.5, key=0)
    )
    agent, env = sarsa(Network(MLP(()), optimizer)), bandit(0, 1)
    first, again = (
        jsarsa.train(agent, env, KEY, steps=200, checkpoint=tmp_path / "run.npz") for _ in range(2)
    )
    assert again.evaluate(KEY, 3).tolist() == [[1] * 3]
    jsarsa.save(tmp_path / "agent.npz", first.state)
    loaded = jsarsa.load(tmp_path / "agent.npz", agent, env.spec)
    assert jax.tree.all(
        jax.tree.map(lambda x, y: x.dtype == y.dtype and (x == y).all(), loaded, again.state)
    )
    whole = jsarsa.train(agent, env, KEY, steps=400).q_values()
    assert_same_bits(jsarsa.train(agent, env, KEY, steps=200, start=again).q_values(), whole)
    assert jsarsa.train(agent, env, KEY, steps=200, start=loaded).q_values().argmax() == 1
    assert all(array.dtype.kind != "V" for array in dict(np.load(tmp_path / "agent.npz")).values())
