"""Metrics, the numbers in infos, and the pure `evaluate`."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import jsarsa
from jsarsa import Loop, Transition, envs
from tests.helpers import KEY, Scripted, assert_same_bits, bandit, corridor, one_hot_q, sarsa

COUNTING = sarsa(jsarsa.Table(jsarsa.VisitCount()))
CLIFF = envs.CliffWalking()


def visits(agent, state):
    return state.estimators[0].q.visits.sum()


def _timed(time, action):
    return {"info": {"time": time, "last": {"step": time == 2}, "image": jnp.zeros((2, 2))}}


TIMED = Scripted(_timed)


def test_a_metric_is_read_after_each_episode_and_changes_nothing():
    metrics = {"visits": visits, "table": lambda agent, state: agent.weights(state)}
    result = jsarsa.train(COUNTING, CLIFF, KEY, episodes=5, runs=3, metrics=metrics)
    np.testing.assert_array_equal(result.metrics["visits"], result.lengths.cumsum(1))
    np.testing.assert_array_equal(result.metrics["table"][:, -1], result.q_values())
    assert result.dataset()["table"].dims == ("run", "episode", "table_0", "table_1")
    assert_same_bits(result.state, jsarsa.train(COUNTING, CLIFF, KEY, episodes=5, runs=3).state)


@pytest.mark.parametrize(
    ("length", "read", "time"),
    [
        ({"steps": 14, "window": 4}, [4, 8, 12, 14], [0.5, 1, 1.5, 0]),
        ({"episodes": 5}, [6, 6, 12, 12, 15], [1] * 5),
    ],
)
def test_metrics_and_infos_with_several_environments_and_a_resume(length, read, time, tmp_path):
    call = {"num_envs": 2, "checkpoint": tmp_path / "run.npz", **length}
    stop = {"callback": lambda _: True, "callback_every": 10}
    half = jsarsa.train(COUNTING, TIMED, KEY, metrics={"n": visits}, **call, **stop)
    assert half.metrics["n"][0, :2].tolist() == read[:2]
    assert half.metrics["n"].shape == half.returns.shape
    for other, reason in ((None, "metrics"), ({"n": lambda *given: visits(*given) + 1}, "code")):
        with pytest.raises(ValueError, match=f"does not match.*{reason}"):
            jsarsa.train(COUNTING, TIMED, KEY, metrics=other, **call)
    for _ in range(2):
        result = jsarsa.train(COUNTING, TIMED, KEY, metrics={"n": visits}, **call)
        assert set(result.metrics) == {"n", "time", "last.step"}
        assert (result.metrics["n"][0].tolist(), result.metrics["time"][0].tolist()) == (read, time)


def test_a_metric_that_reads_a_global_is_never_stale_and_a_new_lambda_compiles_nothing(compiles):
    def measured(offset):
        metrics = {"n": lambda agent, state: visits(agent, state) + offset}
        return (
            jsarsa.train(COUNTING, corridor(2), KEY, steps=1, metrics=metrics).metrics["n"].item()
        )

    assert [measured(1), measured(2)] == [2, 3]
    compiles.clear()
    assert (measured(1), compiles) == (2, [])


def test_a_sweep_gives_each_metric_its_own_setting_and_marks_curves_that_a_setting_lacks():
    qs = [jsarsa.Table(0.5), jsarsa.Table(0.25), one_hot_q("network", 0.125, [[0]])]
    metrics = {"rate": lambda agent, state: agent.q.step_size}
    data = jsarsa.sweep(sarsa(), bandit(2), KEY, {"q": qs}, episodes=2, metrics=metrics)
    assert data["rate"][:, 0, 0].values.tolist() == [0.5, 0.25, 0.125]
    np.testing.assert_array_equal(data["gradient_norm"][1:, 0], [[np.nan] * 2, [2, 1.75]])


def test_the_gradient_norm_is_that_of_optax_before_clipping():
    q = jsarsa.Network(jsarsa.MLP((4,)), max_gradient_norm=1e-3)
    agent, obs = sarsa(q), jnp.arange(4.0)
    state = agent.init(KEY, envs.CartPole().spec)
    info = agent.update(state, Transition(obs, 1, 5.0, obs, 0))[1]
    expected = abs(info.td_error) * optax.tree.norm(q.gradient(state.estimators[0].q, obs, 1))
    assert info.extras["gradient_norm"] == pytest.approx(float(expected), rel=1e-5)


def test_the_log_holds_infos_and_on_request_observations():
    loop = Loop(sarsa(), corridor(3, time_limit=2))
    log = loop.run(loop.init(KEY), 4, observations=True)[1]
    assert [x.ravel().tolist() for x in (log.obs, log.next_obs)] == [[0, 1, 0, 1], [1, 2, 1, 2]]
    assert (log.ended.sum(), log.terminated.sum()) == (2, 0)
    loop = Loop(sarsa(), TIMED, 2)
    log = loop.run(loop.init(KEY), 6)[1]
    assert log.obs is None
    assert (log.info["time"][:, 0].tolist(), log.info["image"].shape) == ([0, 1, 2], (3, 2, 2, 2))


@pytest.mark.parametrize(
    ("metrics", "env", "message"),
    [
        (visits, CLIFF, "must be like"),
        ({"n": 3}, CLIFF, "it has 'n': 3"),
        ({"returns": visits}, CLIFF, "already the name"),
        ({"time": visits}, TIMED, "already the name"),
        ({"n": lambda *given: float(visits(*given))}, CLIFF, "'n' runs inside the compiled loop"),
        ({"n": lambda *given: None}, CLIFF, "'n' must return a number"),
        ({"n": lambda state: 0}, CLIFF, r"'n' must take \(agent, state\)"),
        (None, Scripted(lambda *_: {"info": {"why": "fell"}}), r"info\['why'\] must be a number"),
        (None, Scripted(lambda *_: {"info": 3.0}), "must be a dict"),
    ],
)
def test_misuse_is_named(metrics, env, message):
    with pytest.raises((TypeError, ValueError), match=message):
        jsarsa.train(COUNTING, env, KEY, steps=1, metrics=metrics)


def test_evaluate_is_pure_and_agrees_with_the_exact_return():
    env = envs.CliffWalking(slip=0.1)
    exact = jsarsa.solve(env, epsilon=0.1)

    @jax.jit
    @jax.vmap
    def played(epsilon):
        agent = sarsa(jsarsa.Table(initial=exact), epsilon)
        return jsarsa.evaluate(agent, agent.init(KEY, env.spec), env, KEY, 4000, greedy=False)

    returns = played(jnp.array([0.1, 0.3]))
    error = returns[0].mean() - jsarsa.expected_return(env, epsilon=0.1)
    assert abs(error) < 3 * returns[0].std() / 4000**0.5
    assert returns[1].mean() < returns[0].mean() - 5


def test_evaluate_marks_what_never_ends_unless_it_is_told_where_to_cut():
    agent = sarsa(jsarsa.Table(initial=np.tile([0, 0, 0, 1], (48, 1))))
    states = jax.vmap(lambda key: agent.init(key, CLIFF.spec))(jax.random.split(KEY))
    assert np.isnan(jsarsa.evaluate(agent, states, CLIFF, KEY, 1)).all()
    assert jsarsa.evaluate(agent, states, CLIFF, KEY, 1, max_steps=7).tolist() == [[-7], [-7]]
    with pytest.raises(ValueError, match="was made for"):
        jsarsa.evaluate(agent, states, corridor(2), KEY)
    outside = Scripted(lambda *_: {"obs": 5})
    assert np.isnan(jsarsa.evaluate(COUNTING, COUNTING.init(KEY, outside.spec), outside, KEY, 1))
