import equinox as eqx
import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import jsarsa
from jsarsa import MLP, Box, ConvNet, Discrete, Model, Network, Spec, Transition, envs
from tests.helpers import KEY, sarsa

VECTOR = Spec(Box(-1, 1, (3,)), 2)


@pytest.mark.parametrize("optimizer", [optax.adam(0.01), optax.adamw(0.01), optax.sgd(0.1, 0.9)])
def test_an_update_is_the_optimizers_step_on_half_the_squared_error(lenient, optimizer):
    agent, (x, later) = sarsa(Network(MLP((5,)), optimizer), discount=0.9), np.eye(3, dtype="f")[:2]
    state = agent.init(KEY, VECTOR)
    weights, target = agent.weights(state), 1 + 0.9 * agent.values(state, later)[0]
    gradient = jax.grad(lambda w: (target - agent.q.model(w, jnp.array(x), VECTOR)[1]) ** 2 / 2)(
        weights
    )
    expected = optax.apply_updates(
        weights, optimizer.update(gradient, optimizer.init(weights), weights)[0]
    )
    ours = agent.weights(agent.update(state, Transition(x, 1, 1, later, 0))[0])
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-6), ours, expected)


def test_gradient_clipping():
    agent = sarsa(Network(MLP((5,)), optax.sgd, 1.0, max_gradient_norm=0.5))
    state, x = agent.init(KEY, VECTOR), np.ones(3)
    after, _ = agent.update(state, Transition(x, 1, 1000, x, 0))
    moved = jax.tree.map(jnp.subtract, agent.weights(after), agent.weights(state))
    assert optax.tree.norm(moved) == pytest.approx(0.5, rel=1e-4)


def test_the_bounded_step():
    optimizer = jsarsa.bounded_step(0.1, decay=0.5)
    first, state = optimizer.update(jnp.array([4.0, -1e6, 0]), optimizer.init(jnp.zeros(3)))
    second, _ = optimizer.update(jnp.array([1.0, 1e6, 0]), state)
    np.testing.assert_allclose([first, second], [[-0.1, 0.1, 0], [-0.05, -0.1, 0]], rtol=1e-6)


def test_sparse_initial_weights_leave_no_unit_without_an_input():
    layers = MLP((100, 100), sparsity=0.9).initialize(KEY, VECTOR)
    assert [set((np.array(layer["kernel"]) != 0).sum(0)) for layer in layers[:1]] == [{1}]
    assert (np.array(layers[1]["kernel"]) != 0).mean() == pytest.approx(0.1, abs=0.011)


@pytest.mark.parametrize("stride", [1, 2])
def test_convolutions_equal_laxs(stride):
    spec = Spec(Box(0, 255, (7, 6, 2), np.uint8), 3)
    model = ConvNet((), channels=(4,), stride=stride, layer_norm=False, bias=False)
    (conv, dense), image = model.initialize(KEY, spec), jax.random.bits(KEY, (7, 6, 2), jnp.uint8)
    hidden = jax.lax.conv_general_dilated(
        image[None].astype("f") / 255,
        conv["kernel"].reshape(3, 3, 2, 4),
        (stride,) * 2,
        "VALID",
        dimension_numbers=("NHWC", "HWIO", "NHWC"),
    )
    expected = jax.nn.relu(hidden).ravel() @ dense["kernel"]
    np.testing.assert_allclose(model([conv, dense], image, spec), expected, atol=1e-5)


def test_a_rollout_keeps_images_in_their_small_dtype():
    spec = Spec({"image": Box(0, 255, (4, 4, 1), np.uint8), "mode": Discrete(3)}, 2)
    agent = sarsa(Network(MLP((4,))), credit=jsarsa.LambdaReturn())
    assert agent.init(KEY, spec, 8).estimators[0].memory.entries.obs["image"].dtype == np.uint8


def flax_model():
    module = nn.Sequential([nn.Dense(16), nn.tanh, nn.Dense(2)])
    return Model(
        lambda key, s: module.init(key, jax.nn.one_hot(s, 5)),
        lambda w, s: module.apply(w, jax.nn.one_hot(s, 5)),
    )


def equinox_model():
    def split(key):
        return eqx.partition(eqx.nn.MLP(5, 2, 16, 1, jnp.tanh, key=key), eqx.is_array)

    rest = split(KEY)[1]
    return Model(
        lambda key, s: split(key)[0], lambda w, s: eqx.combine(w, rest)(jax.nn.one_hot(s, 5))
    )


@pytest.mark.parametrize("make", [flax_model, equinox_model])
def test_other_libraries_models_learn_the_random_walk(lenient, make):
    q = Network(make(), optax.adam, jsarsa.LinearSchedule(0.01, 0, 40_000))
    agent, env = (
        jsarsa.Sarsa(q, jsarsa.Fixed([0.5, 0.5]), 1.0, jsarsa.Expected()),
        envs.RandomWalk(),
    )
    loop = jsarsa.Loop(agent, env, 8)
    state, _ = jax.jit(lambda: loop.run(loop.init(KEY), 40_000))()
    values = jax.vmap(agent.values, (None, 0))(state.agent, jnp.arange(5))
    np.testing.assert_allclose(values, jsarsa.solve(env, policy=[0.5, 0.5]), atol=0.02)


def test_a_model_of_the_wrong_width_is_named():
    model = Model(lambda key, obs: jnp.zeros(5), lambda weights, obs: weights)
    with pytest.raises(ValueError, match=r"has shape \(5,\), not \(2,\)"):
        sarsa(Network(model)).init(KEY, VECTOR)


def test_a_convnet_is_xlas_own_convolutions_with_the_vectors_beside_them():
    model = jsarsa.ConvNet((), (3, 5), (4, 3), (2, 1), layer_norm=False, bias=False)
    spaces = {"frames": jsarsa.Box(0, 255, (2, 13, 13), np.uint8), "lives": jsarsa.Discrete(3)}
    spec = jsarsa.Spec(spaces | {"speed": jsarsa.Box(-1, 1, (2,))}, 4)
    frames = np.random.default_rng(0).integers(256, size=(2, 13, 13), dtype=np.uint8)
    obs = spec.cast({"frames": frames, "lives": 1, "speed": [0.5, -1]})
    weights, x = model.initialize(KEY, spec), np.float32(frames[None] / 255)
    for layer, side, stride in zip(weights, (4, 3), (2, 1), strict=False):
        kernel = layer["kernel"].reshape(side, side, x.shape[1], -1).transpose(3, 2, 0, 1)
        x = jax.nn.relu(jax.lax.conv(x, kernel, (stride, stride), "VALID"))
    features = np.append(np.moveaxis(x[0], 0, -1), [0, 1, 0, 0.5, -1])
    expected = features @ np.asarray(weights[-1]["kernel"])
    np.testing.assert_allclose(model(weights, obs, spec), expected, atol=1e-6)


def test_a_convnet_asks_where_it_cannot_tell_the_channels():
    def inputs(shape, **options):
        spec = jsarsa.Spec(jsarsa.Box(0, 1, shape), 2)
        return (
            len(jax.eval_shape(jsarsa.ConvNet(**options).initialize, KEY, spec)[0]["kernel"]) // 9
        )

    shapes = (4, 84, 84), (10, 10, 4), (4, 4, 31), (10, 10, 10), (9, 12)
    assert list(map(inputs, shapes)) == [4, 4, 31, 10, 1]
    assert [inputs((6, 7, 12), channels_first=first) for first in (True, False)] == [6, 12]
    with pytest.raises(ValueError, match="give channels_first"):
        inputs((6, 7, 12))
    with pytest.raises(ValueError, match="kernel needs 1 or 1 numbers"):
        jsarsa.ConvNet(kernel=(8, 4))
