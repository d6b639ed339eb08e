"""Updates worked by hand, on every kind of q that they apply to."""

import jax
import numpy as np
import pytest
from pytest import approx  # noqa: PT013

import jsarsa
from jsarsa import Discrete, Expected, Greedy, LambdaReturn, NStep, Sigma, Spec, Traces, TrueOnline
from jsarsa import Transition as T
from tests.helpers import KEY, ONE_HOT_KINDS, one_hot_q, replayed, sarsa

every_q = pytest.mark.parametrize("kind", ONE_HOT_KINDS)


def after(kind, step_size, initial, transitions, **settings):
    agent = sarsa(one_hot_q(kind, step_size, initial), **settings)
    return replayed(agent, transitions, *np.shape(initial))


@every_q
def test_one_update_and_both_kinds_of_ending(kind):
    def update(**flags):
        return after(kind, 0.25, [[2, 0], [10, 0]], [T(0, 0, 3, 1, 0, **flags)], discount=0.9)

    assert update().values[-1, 0, 0] == approx(4.5)
    assert update(truncated=True).target == approx([12])
    assert update(terminated=True).target == approx([3])
    assert update(terminated=True, truncated=True).target == approx([3])


@every_q
def test_the_last_step_of_the_grid_taken_34_times(kind):
    steps = [T(34, 1, 2, 35, terminated=True)] * 34
    assert after(kind, 0.1, np.zeros((36, 4)), steps).values[-1, 34, 1] == approx(1.9444, abs=1e-4)


@every_q
@pytest.mark.parametrize(
    ("n", "middle", "ending", "expected"),
    [
        (3, 0, "truncated", [5, 8, 12]),
        (5, 0, "truncated", [5, 8, 12]),
        (3, 0, "terminated", [3, 4, 4]),
        (2, 20, "truncated", [7, 8, 12]),
    ],
)
def test_n_step_returns(kind, n, middle, ending, expected):
    steps = [T(0, 0, 1, 1), T(1, 0, 2, 2), T(2, 0, 4, 3, 0, **{ending: True})]
    record = after(kind, 1, [[0], [0], [middle], [16]], steps, discount=0.5, credit=NStep(n))
    assert record.values[-1, :3, 0] == approx(expected)


@every_q
def test_a_tail_that_repeats_a_pair_reads_the_current_weights(kind):
    steps = [T(0, 0, 1, 0), T(0, 0, 1, 0, terminated=True)]
    assert after(kind, 0.5, [[0]], steps, credit=NStep(3)).values[-1, 0, 0] == approx(1)


@every_q
@pytest.mark.parametrize(("truncated", "first"), [(False, 0.072), (True, 0)])
def test_traces_carry_the_last_reward_back_but_not_across_episodes(kind, truncated, first):
    steps = [T(0, 0, 0, 1, 1, truncated=truncated), T(1, 1, 1, 0, terminated=True)]
    record = after(kind, 0.1, np.zeros((2, 2)), steps, discount=0.9, credit=Traces(0.8))
    assert record.values[-1] == approx(np.array([[first, 0], [0, 0.1]]))


@pytest.mark.parametrize(
    ("kind", "credit", "expected"),
    [(kind, Traces(1), 0.75) for kind in ONE_HOT_KINDS]
    + [(kind, Traces(1, "replacing"), 1) for kind in ("table", "sparse")]
    + [(kind, TrueOnline(1), 1.375) for kind in ("table", "sparse", "dense")],
)
def test_kinds_of_trace(kind, credit, expected):
    steps = [T(0, 0, 1, 0), T(0, 0, 1, 0), T(0, 0, 1, 0, terminated=True)]
    assert after(kind, 0.5, [[0]], steps, credit=credit).values[-1, 0, 0] == approx(expected)


@pytest.mark.parametrize("kind", ["table", "sparse"])
@pytest.mark.parametrize(("trace", "expected"), [("replacing", [0.5, 1]), ("clearing", [0, 1])])
def test_replacing_or_clearing(kind, trace, expected):
    steps = [T(0, 0, 0, 0), T(0, 1, 1, 0, terminated=True)]  # With α δ = 1, Q shows the traces.
    assert after(kind, 1, [[0, 0]], steps, credit=Traces(0.5, trace)).values[-1, 0] == approx(
        expected
    )


@every_q
def test_lambda_return(kind):
    steps, credit = [T(s, 0, 1, s + 1, 0) for s in range(3)], LambdaReturn(0.5, 3, minibatches=3)
    record = after(kind, 1, [[0], [10], [20], [40]], steps, discount=0.5, credit=credit)
    assert record.values[-1, :3, 0] == approx([6.3125, 11.25, 21])


@every_q
@pytest.mark.parametrize(("target", "expected"), [(Expected(), 1.9), (Greedy(), 2)])
def test_masks_bind_targets(kind, target, expected):
    steps = [
        T(0, 0, 0, 1, next_mask=[0, 1, 1]),
        T(0, 0, 7, 1, terminated=True, next_mask=[0, 0, 0]),
    ]
    record = after(kind, 0.5, [[0, 0, 0], [9, 2, 1]], steps, epsilon=0.2, target=target)
    assert record.target == approx([expected, 7])


@pytest.mark.parametrize("credit", [NStep(2), Traces(1), TrueOnline(1), LambdaReturn(1, 2, 2)])
@pytest.mark.parametrize(
    ("target", "expected"),
    [
        # From state 0 (reward 1) to state 1, worth [4, 2] with π = [0.75, 0.25], where the
        # action worth 2 is taken and ends the episode with reward 10. G = 1 + v + c (10 − 2).
        (jsarsa.Sampled(), 1 + 2 + 1 * 8),
        (Expected(), 1 + 3.5 + 0.25 * 8),
        (Sigma(0.5), 1 + 2.75 + 0.625 * 8),
        (Greedy(), 1 + 4 + 0 * 8),
        (Expected(corrected=False), 1 + 10),
        (Greedy(corrected=False), 1 + 10),
    ],
)
def test_each_target_with_each_multi_step_rule(credit, target, expected):
    steps = [T(0, 0, 1, 1), T(1, 1, 10, 0, terminated=True)]
    record = after("table", 1, [[0, 0], [4, 2]], steps, epsilon=0.5, target=target, credit=credit)
    assert record.values[-1] == approx(np.array([[expected, 0], [4, 10]]))


def batch_update(q, obs, reward, **settings):
    agent = sarsa(q, **settings)
    state = agent.init(KEY, Spec(Discrete(2), 1), num_envs=3)
    obs, zero = np.array(obs), np.zeros(3, int)
    for rewards in np.atleast_2d(reward):
        state, _ = agent.update(state, T(obs, zero, rewards, zero, zero, terminated=True))
    return jax.vmap(agent.values, (None, 0))(state, np.arange(2))[:, 0]


@pytest.mark.parametrize(
    ("kind", "credit", "expected"),
    [
        ("table", jsarsa.OneStep(), [1, 2]),
        ("sparse", NStep(2), [1, 2]),
        ("table", Traces(0.5), [1, 2]),
        ("dense", jsarsa.OneStep(), [2 / 3, 2 / 3]),
        ("network", jsarsa.OneStep(), [2 / 3, 2 / 3]),
    ],
)
def test_environments_that_share_weights_take_a_mean(kind, credit, expected):
    q = one_hot_q(kind, 0.5, np.zeros((2, 1)))
    assert batch_update(q, [0, 0, 1], [1, 3, 4], credit=credit) == approx(expected)


def test_visit_counts_average_every_hit():
    q = jsarsa.Table(jsarsa.VisitCount())
    assert batch_update(q, [0, 0, 1], [[1, 3, 4], [5, 7, 0]]) == approx([4, 2])


def test_average_reward_on_a_cycle():
    agent = sarsa(jsarsa.Table(0.1), discount=jsarsa.AverageReward(0.05))
    record = replayed(agent, [T(0, 0, 0, 1, 0), T(1, 0, 2, 0, 0)] * 500, 2, 1)
    assert record.state.average_reward == approx(1, abs=1e-4)
    assert record.values[-1, 1, 0] - record.values[-1, 0, 0] == approx(1, abs=1e-4)


def test_double_estimators_choose_with_one_and_value_with_the_other():
    agent = sarsa(jsarsa.Table(1), target=Greedy(), double=True)
    state = agent.init(KEY, Spec(Discrete(2), 2))
    tables = (np.float32([0, 0, 5, 1]), np.float32([0, 0, 2, 7]))
    pairs = zip(state.estimators, tables, strict=True)
    state = state._replace(
        estimators=tuple(e._replace(q=e.q._replace(weights=jax.numpy.array(w))) for e, w in pairs)
    )
    record = jsarsa.replay(agent, state, [T(0, 0, 0, 1)] * 400)
    assert set(record.target) == {1, 2}
    assert (record.target == 2).mean() == approx(0.5, abs=0.1)
    assert [table[0, 0] for table in agent.weights(record.state)] == [2, 1]


@every_q
@pytest.mark.parametrize(("advantage", "weight"), [(False, 4), (True, 1)])
def test_the_actor_follows_q_as_it_was_before_the_update(kind, advantage, weight):
    critic = jsarsa.Sarsa(jsarsa.Table(1, initial=[[4, 2]]))
    agent = jsarsa.ActorCritic(one_hot_q(kind, 0.1, [[0, 0]]), critic, advantage, entropy=0)
    state = replayed(agent, [T(0, 0, -50, 0, terminated=True)], 1).state
    assert agent.preferences(state, 0) == approx(0.1 * weight * np.array([0.5, -0.5]))
    assert agent.values(state, 0) == approx([-50, 2])


def test_the_entropy_bonus_is_the_gradient_of_the_entropy():
    logits = np.float32([1, 0, -2])
    agent = jsarsa.ActorCritic(
        jsarsa.Table(1, initial=[logits]), jsarsa.Sarsa(jsarsa.Table()), entropy=0.5
    )
    state = replayed(agent, [T(0, 0, 0, 0, 0)], 1, 3).state
    gradient = jax.grad(lambda x: -(jax.nn.softmax(x) * jax.nn.log_softmax(x)).sum())(logits)
    assert agent.preferences(state, 0) == approx(logits + 0.5 * np.array(gradient), abs=1e-6)


@pytest.mark.parametrize(("unit", "expected"), [("steps", 0.4), ("episodes", 0.8)])
def test_schedules_count_all_of_a_runs_environments(unit, expected):
    agent = sarsa(epsilon=jsarsa.LinearSchedule(1, 0, 5, unit))
    state, zero = agent.init(KEY, Spec(Discrete(1), 2), num_envs=4), np.zeros(4, int)
    batch = T(zero, zero, 0, zero, zero, terminated=[1, 0, 0, 1], valid=[1, 1, 1, 0])
    assert agent.epsilon(agent.update(state, batch)[0]) == approx(expected)
