"""Gradients, overrides and pooling with every rule; one forward pass a step."""

import os

import jax
import numpy as np
import optax
import pytest

import jsarsa
from experiments.checks.agents.test_own_agents import check_overrides_of_q
from experiments.checks.agents.test_protocols import NETWORK, check_pooled
from experiments.checks.training.test_gradients import CREDITS, check_gradients
from jsarsa import Loop, envs
from tests.helpers import KEY, assert_same_bits, python, sarsa

SMOOTH = jsarsa.MLP((4,), activation="tanh")
QS = {
    "table": jsarsa.Table,
    "tiles": lambda size: jsarsa.Linear(jsarsa.TileCoding(2, 40), size / 2),
    "fourier": lambda size: jsarsa.Linear(jsarsa.Fourier(2), size / 4),
    "network": lambda size: jsarsa.Network(SMOOTH, optax.sgd, size / 20, max_gradient_norm=50),
}
MEANINGLESS = {("fourier", "replacing"), ("network", "replacing"), ("network", "true online")}


@pytest.mark.parametrize(
    ("q", "credit"), [(q, c) for q in QS for c in CREDITS if (q, c) not in MEANINGLESS]
)
def test_gradients_agree_with_finite_differences(q, credit):
    check_gradients(QS[q], credit, num_envs=2)


@pytest.mark.parametrize("credit", ["one-step", "lambda return"])
def test_gradients_pass_through_adam_where_a_weight_has_had_no_gradient(credit):
    check_gradients(lambda size: jsarsa.Network(SMOOTH, step_size=size), credit, step_size=0.003)


def test_gradients_with_masks_expectations_and_two_estimators():
    grid = envs.GridWorld("S.\n.G", step_reward=-1)
    check_gradients(jsarsa.Table, "true online", grid, target=jsarsa.Expected(), double=True)


@pytest.mark.parametrize(
    "credit", [jsarsa.NStep(2), jsarsa.TrueOnline(0.5), jsarsa.LambdaReturn(0.5, 4, 2)]
)
def test_an_override_of_apply_is_honoured(credit):
    check_overrides_of_q(credit)


def test_an_override_of_apply_is_honoured_with_visit_counts():
    check_overrides_of_q(jsarsa.OneStep(), jsarsa.VisitCount())


POOLED = {
    "replacing": sarsa(jsarsa.Table(0.1), discount=0.9, credit=jsarsa.Traces(0.8, "replacing")),
    "true online": sarsa(jsarsa.Linear(jsarsa.TileCoding(2, 3), 0.05), credit=jsarsa.TrueOnline()),
    "network traces": sarsa(NETWORK, discount=0.9, credit=jsarsa.Traces(0.5)),
    "lambda return": sarsa(NETWORK, discount=0.9, credit=jsarsa.LambdaReturn(0.5, 4, 1)),
    "n-step": sarsa(credit=jsarsa.NStep(3)),
    "actor-critic": jsarsa.ActorCritic(jsarsa.Table(), jsarsa.Sarsa(jsarsa.Table())),
}


@pytest.mark.parametrize("name", POOLED)
def test_pooled_copies_learn_what_one_agent_would(name):
    check_pooled(POOLED[name])


def pool_on_devices():
    def over_devices(learn, check_vma=False):
        def on_one(*given):
            return jax.tree.map(lambda x: x[None], learn(*jax.tree.map(lambda x: x[0], given)))

        mesh, each = jax.sharding.Mesh(jax.devices(), "device"), jax.P("device")
        return jax.shard_map(on_one, mesh=mesh, in_specs=each, out_specs=each, check_vma=check_vma)

    for name in ("n-step", "replacing", "lambda return"):
        check_pooled(POOLED[name], over_devices, copies=4)
    with pytest.raises(ValueError, match="check_vma=False"):
        check_pooled(sarsa(NETWORK), lambda learn: over_devices(learn, True), copies=4)


def test_pooled_copies_on_four_simulated_devices():
    code = "from experiments.checks.test_open_core import pool_on_devices; pool_on_devices()"
    python(code, env=os.environ | {"JAX_NUM_CPU_DEVICES": "4"})


class Unhurried(jsarsa.Sarsa):
    """Any method of its own keeps a loop from reusing values."""

    def update(self, state, transition):
        return super().update(state, transition)


@pytest.mark.parametrize("time_limit", [None, 12])
@pytest.mark.parametrize("target", [jsarsa.Sampled(), jsarsa.Greedy()])
def test_values_that_are_kept_for_the_next_step_are_never_stale(target, time_limit):
    def trained(kind):
        q = jsarsa.Network(jsarsa.MLP((8,)), optax.sgd, 0.01)
        inner = kind(q, jsarsa.EpsilonGreedy(0.5), 0.9, target, jsarsa.LambdaReturn(0.5, 5, 1))
        agent, env = (
            jsarsa.Normalized(inner, observations=False),
            envs.CartPole(time_limit=time_limit),
        )
        first = jsarsa.train(agent, env, KEY, episodes=7, num_envs=3, runs=2)
        return jsarsa.train(agent, env, KEY, steps=300, window=3, start=first)

    fast, plain = trained(jsarsa.Sarsa), trained(Unhurried)
    np.testing.assert_allclose(fast.mean_q, plain.mean_q, atol=1e-5)
    np.testing.assert_allclose(fast.td_error, plain.td_error, atol=1e-5)


def test_a_loop_notices_new_weights_between_its_calls():
    agent = sarsa(jsarsa.Network(jsarsa.MLP((8,))), credit=jsarsa.LambdaReturn())
    loop = Loop(agent, envs.CartPole())
    other = agent.init(jax.random.key(1), loop.env.spec)
    state = loop.run(loop.init(KEY), 2)[0]._replace(agent=other)
    log = loop.run(state, 1, observations=True)[1]
    expected = agent.values(other, log.obs[0, 0])[log.action[0, 0]]
    np.testing.assert_allclose(log.value, expected, atol=1e-6)


@pytest.mark.parametrize("target", [jsarsa.Sampled(), jsarsa.Greedy()])
def test_a_batched_network_makes_one_forward_pass_a_step(target):
    passes = []

    def apply(weights, obs):
        return (
            jax.pure_callback(
                lambda obs: passes.append(1) or np.zeros((*obs.shape[:-1], 2), np.float32),
                jax.ShapeDtypeStruct((2,), np.float32),
                obs,
                vmap_method="expand_dims",
            )
            + weights
        )

    q = jsarsa.Network(jsarsa.Model(lambda key, obs: jax.numpy.zeros(2), apply))
    agent = sarsa(q, target=target, credit=jsarsa.LambdaReturn(rollout=50, minibatches=2))
    loop = Loop(agent, envs.CartPole(), 4)
    log = jax.jit(lambda key: loop.run(loop.init(key), 400)[1])(KEY)
    assert log.ended.sum() > 10
    # For each rollout: its steps, its minibatches, and one pass to start from the new weights.
    assert len(passes) == 2 * (50 + 2 + 1)


def test_metrics_on_the_host_and_under_any_layout():
    metrics = {"size": lambda agent, state: abs(agent.weights(state)).max()}
    host = envs.from_gymnasium("CliffWalking-v1", compile=False)
    for length in ({"episodes": 3}, {"steps": 50}):
        result = jsarsa.train(sarsa(), host, KEY, metrics=metrics, **length)
        assert result.metrics["size"][0, -1] == abs(result.q_values()).max()
    alone, many = (
        jsarsa.train(
            sarsa(), envs.CliffWalking(), KEY, episodes=9, num_envs=2, runs=n, metrics=metrics
        )
        for n in (1, 40)
    )
    assert_same_bits(alone.metrics["size"][0], many.metrics["size"][0])
