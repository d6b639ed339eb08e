"""A saved agent holds what was learned, for any agent that reads its weights alike."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import jsarsa
from jsarsa import MLP, RBF, Linear, Network, TileCoding, envs, load, save, train
from tests.helpers import KEY, assert_same_bits, sarsa

CAR, CLIFF = envs.MountainCar(), envs.CliffWalking()


def own(scale):
    return Linear(jsarsa.FeatureFunction(lambda obs: obs * scale), 0.1)


@pytest.mark.parametrize(
    ("first", "second", "message"),
    [
        (
            *(Linear(TileCoding(8, x), 0.1) for x in ((4, 16), (16, 4))),
            'tiles.0 = "4", and this has "16"',
        ),
        (*(Linear(TileCoding(high=x), 0.1) for x in (None, 1)), "high"),
        (*(Linear(RBF(3, x), 0.1) for x in (1, 0.5)), "width"),
        (*(Network(MLP(4, activation=x)) for x in ("relu", "tanh")), "activation"),
        (own(1), own(2), "other code behind features"),
    ],
)
def test_weights_are_refused_for_other_features(tmp_path, first, second, message):
    save(tmp_path / "a.npz", state := sarsa(first).init(KEY, CAR.spec))
    with pytest.raises(ValueError, match=message):
        load(tmp_path / "a.npz", sarsa(second), CAR.spec)
    with pytest.raises(ValueError, match=message):
        train(sarsa(second), CAR, KEY, steps=1, start=state)


def test_the_same_features_need_not_be_the_same_function(tmp_path):
    first = train(sarsa(own(1)), CAR, KEY, steps=5)
    save(tmp_path / "a.npz", first.state)
    agent = sarsa(own(1))
    assert_same_bits(
        agent.weights(load(tmp_path / "a.npz", agent, CAR.spec)), agent.weights(first.state)
    )
    assert train(agent, CAR, KEY, steps=5, start=first).step == 5


def test_saved_weights_are_settled_and_serve_any_policy_schedule_or_credit_rule(tmp_path):
    loop, path = jsarsa.Loop(sarsa(credit=jsarsa.Traces()), CLIFF), tmp_path / "a.npz"
    state = jax.jit(lambda: loop.run(loop.init(KEY), 100)[0].agent)()
    save(path, state)
    weights = loop.agent.weights(state)
    np.testing.assert_allclose(np.load(path)["weights"], weights, rtol=1e-6)
    assert_same_bits(load(path, loop.agent, CLIFF.spec), state)
    for agent in (
        sarsa(jsarsa.Table(jsarsa.VisitCount()), jsarsa.LinearSchedule(1, 0, 9)),
        jsarsa.Sarsa(jsarsa.Table(), jsarsa.Softmax(), credit=jsarsa.LambdaReturn()),
    ):
        np.testing.assert_allclose(agent.weights(load(path, agent, CLIFF.spec)), weights, rtol=1e-6)
    still = sarsa(jsarsa.Table(0), credit=jsarsa.NStep())
    further = train(still, CLIFF, KEY, steps=3, start=state, num_envs=3)
    np.testing.assert_allclose(further.q_values()[0], weights, rtol=1e-6)


def test_a_network_loads_under_another_optimizer_and_numpy_reads_its_parts(tmp_path):
    scheduled = sarsa(Network(MLP(4)), jsarsa.LinearSchedule(1, 0, 9))
    save(tmp_path / "a.npz", state := jsarsa.Normalized(scheduled).init(KEY, CAR.spec))
    other = jsarsa.Normalized(sarsa(Network(MLP(4, sparsity=0.5), optax.sgd)))
    loaded = load(tmp_path / "a.npz", other, CAR.spec)
    assert_same_bits(
        other.values(loaded, jnp.ones(2)), jsarsa.Normalized(scheduled).values(state, jnp.ones(2))
    )
    documented = {
        "inner.weights.0.kernel",
        "inner.optimizer.0.mu.1.bias",
        "inner.clock.steps.total",
    }
    assert documented | {"observations.0.mean.total", "returns.variance.total"} < set(
        np.load(tmp_path / "a.npz")
    )


def test_one_run_can_be_taken_from_a_file(tmp_path):
    result, path = train(sarsa(), CLIFF, KEY, steps=50, runs=3), tmp_path / "a.npz"
    save(path, result.state)
    assert_same_bits(sarsa().values(load(path, sarsa(), CLIFF.spec), 36), result.q_values()[:, 36])
    assert_same_bits(load(path, sarsa(), CLIFF.spec, run=2), result.run_state(2))
    with pytest.raises(ValueError, match="run must be a whole number from 0 to 2"):
        load(path, sarsa(), CLIFF.spec, run=3)


def test_what_another_credit_rule_may_hold_back_is_not_dropped_in_silence(tmp_path):
    class Hoarder(jsarsa.OneStep):
        def init(self, key, q, q_state, spec, num_envs):
            return jnp.zeros(3)

    save(tmp_path / "a.npz", sarsa(credit=Hoarder()).init(KEY, CLIFF.spec))
    with pytest.warns(RuntimeWarning, match="memory of another credit rule"):
        load(tmp_path / "a.npz", sarsa(), CLIFF.spec)


def test_large_fields_of_features_are_not_copied_into_every_run():
    class Embedding(jsarsa.Features):
        table: np.ndarray

        def __call__(self, obs, spec):
            return jnp.asarray(self.table)[obs]

    state = sarsa(Linear(Embedding(np.ones((10**5, 2), "f")), 0.1)).init(KEY, CLIFF.spec)
    assert sum(leaf.size for leaf in jax.tree.leaves(state)) < 20
