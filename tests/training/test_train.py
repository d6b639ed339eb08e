import signal
import subprocess
import sys

import jax
import numpy as np
import pytest

import jsarsa
from jsarsa import envs, train
from jsarsa.execution import driver
from jsarsa.execution.budget import Budget
from tests.helpers import KEY, ROOT, assert_same_bits, corridor, sarsa

CLIFF = envs.CliffWalking()


def test_figure_6_3():
    """Sutton and Barto: mean return of the first 100 episodes, read off the figure to ±0.3."""
    for step_size, published in {0.1: -139.3, 0.5: -71.3, 0.9: -68.7, 1.0: -72.2}.items():
        means = train(
            sarsa(jsarsa.Table(step_size)), CLIFF, KEY, episodes=100, runs=2000
        ).returns.mean(1)
        assert abs(means.mean() - published) < 0.3 + 3 * means.std() / np.sqrt(2000)


def test_sarsa_converges_to_the_best_epsilon_greedy_values():
    env = envs.GridWorld.from_text("S..\n.H.\n..G", slip=0.2, pit_reward=-1)
    agent = sarsa(jsarsa.Table(jsarsa.VisitCount(0.7)), 0.3, 0.9)
    learned = train(agent, env, KEY, steps=2_000_000, runs=8, num_envs=4).q_values().mean(0)
    assert np.nanmax(abs(learned - jsarsa.solve(env, 0.9, epsilon=0.3))) < 0.02


@pytest.mark.parametrize("credit", [jsarsa.OneStep(), jsarsa.NStep(3), jsarsa.Traces(0.5)])
def test_many_environments_do_not_make_a_step_size_diverge(credit):
    agent = jsarsa.Sarsa(jsarsa.Table(0.5), jsarsa.Fixed([0.5, 0.5]), 1.0, credit=credit)
    learned = train(agent, envs.RandomWalk(), KEY, steps=1_000_000, num_envs=2048).q_values()[0]
    np.testing.assert_allclose(
        learned, jsarsa.solve(envs.RandomWalk(), policy=[0.5, 0.5]), atol=0.06
    )


def test_windows_hold_means_and_nan_where_no_episode_ended():
    agent = sarsa(jsarsa.Table(0, initial=3), jsarsa.LinearSchedule(1, 0, 16))
    result = train(agent, corridor(10), KEY, steps=12, window=4)
    np.testing.assert_array_equal(result.returns, [[np.nan, np.nan, -10]])
    np.testing.assert_array_equal(result.lengths, [[np.nan, np.nan, 10]])
    np.testing.assert_allclose(result.td_error, [[1, 1, np.sqrt((3 + 16) / 4)]])
    assert result.steps.tolist() == [4, 8, 12]
    assert result.epsilon.tolist() == [[0.75, 0.5, 0.25]]
    assert (result.reward_rate.tolist(), result.mean_q.tolist()) == ([[-1] * 3], [[3] * 3])


def test_each_environment_has_a_fixed_quota_of_episodes():
    """Half the episodes take 1 step and half 50; the first to finish would be the short ones."""
    env = corridor(50, start=np.eye(50)[[0, 49]].mean(0))
    result = train(sarsa(jsarsa.Table(jsarsa.VisitCount())), env, KEY, episodes=1500, num_envs=1000)
    assert result.lengths.mean() == pytest.approx(25.5, abs=2.5)
    assert int(result.state.estimators[0].q.visits.sum()) == result.lengths.sum()


def first_runs(result, runs):
    return jax.tree.map(
        lambda leaf: leaf[:runs], (result.state, result.returns, result.lengths, result.td_error)
    )


def test_a_run_is_the_same_alone_and_among_others():
    """experiments/checks has many more agents and layouts."""
    alone, many = (train(sarsa(), CLIFF, KEY, episodes=30, runs=runs) for runs in (1, 70))
    assert_same_bits(first_runs(many, 1), first_runs(alone, 1))


@pytest.mark.parametrize("unit", ["steps", "episodes"])
def test_training_further_equals_training_at_once(unit):
    agent = sarsa(epsilon=jsarsa.LinearSchedule(1, 0.1, 80), credit=jsarsa.Traces(0.5))
    first = train(agent, CLIFF, KEY, runs=2, **{unit: 37})
    further = train(agent, CLIFF, KEY, start=first, **{unit: 63})
    assert_same_bits(further.state, train(agent, CLIFF, KEY, runs=2, **{unit: 100}).state)


def test_starting_from_an_agents_state_keeps_its_values_and_clears_its_traces():
    agent = sarsa(credit=jsarsa.Traces(1))
    first = train(agent, corridor(10), KEY, steps=5)
    frozen = agent.replace(q=jsarsa.Table(0))
    assert_same_bits(
        train(frozen, corridor(10), KEY, steps=1, start=first.run_state(), runs=2).q_values()[1],
        first.q_values()[0],
    )
    after = train(agent, corridor(10), KEY, steps=1, start=first.state)
    assert (after.q_values() != first.q_values()).sum() == 1
    with pytest.raises(ValueError, match="another kind of agent"):
        train(sarsa(), corridor(10), KEY, steps=1, start=first)


def test_new_numbers_more_steps_and_a_restored_state_compile_nothing(compiles):
    def go(number, steps, **options):
        agent = sarsa(
            jsarsa.Table(number),
            jsarsa.LinearSchedule(1, number, steps),
            number,
            credit=jsarsa.Traces(number, "replacing"),
        )
        env = envs.GridWorld(slip=number, goal_reward=steps, time_limit=steps)
        return train(agent, env, jax.random.key(steps), steps=steps, runs=3, **options)

    first = go(0.5, 40)
    assert compiles
    compiles.clear()
    go(1, 7000)
    go(np.float32(0.25), 100, start=first)
    assert compiles == []


def test_budgets_and_their_memory_do_not_depend_on_the_number_of_steps():
    small, huge = Budget.of_steps(1000, 1), Budget.of_steps(10**13 + 7, 1)
    assert jax.eval_shape(small.recorder().init) == jax.eval_shape(huge.recorder().init)
    assert huge.plan(2**40, 2**40 + 2**33, 256).length == 2**33


def test_an_endless_episodes_return_does_not_stick():
    result = train(
        sarsa(),
        envs.FiniteMDP(np.zeros((1, 1, 1), int), 1, -1, time_limit=2**24 + 1000),
        KEY,
        steps=2**24 + 1000,
    )
    assert result.returns[0, -1] == -(2**24 + 1000)
    assert (result.reward_rate == -1).all()


def test_a_looping_policy_is_cut_and_says_so():
    stuck = sarsa(jsarsa.Table(0, initial=np.tile([0, 0, 0, 1], (48, 1))), epsilon=0)
    with pytest.warns(RuntimeWarning, match="1 of 1 runs reached max_steps"):
        result = train(stuck, CLIFF, KEY, episodes=3)
    assert result.cut.all()
    assert np.isnan(result.returns).all()
    with pytest.warns(
        RuntimeWarning, match="5 of 5 evaluation episodes .* 10,000 steps and were cut"
    ):
        assert (result.evaluate(KEY, 5) <= -10_000).all()


def test_ctrl_c_ends_an_episode_that_never_would():
    code = """
import jsarsa
from tests.helpers import KEY, sarsa
import signal; signal.signal(signal.SIGINT, signal.default_int_handler)
env = jsarsa.envs.FiniteMDP([[[0]]], 1, -1)
announce = {"callback_every": 10**6, "callback": lambda _: print(flush=True)}
jsarsa.train(sarsa(), env, KEY, episodes=1, max_steps=10**15, **announce)
"""
    with subprocess.Popen([sys.executable, "-c", code], cwd=ROOT, stdout=-1, stderr=-1) as child:
        child.stdout.readline()
        child.send_signal(signal.SIGINT)
        try:
            assert b"KeyboardInterrupt" in child.communicate(timeout=60)[1]
        finally:
            child.kill()


def test_evaluation_and_callbacks_never_change_what_is_learned():
    agent, seen = sarsa(target=jsarsa.Greedy()), []
    plain = train(agent, CLIFF, KEY, steps=30_000, runs=2)
    watched = train(
        agent,
        CLIFF,
        KEY,
        steps=30_000,
        runs=2,
        evaluate_every=15_000,
        evaluate_episodes=2,
        callback=lambda result: seen.append(np.isfinite(result.reward_rate[0]).sum()),
    )
    assert_same_bits(first_runs(watched, 2), first_runs(plain, 2))
    assert seen == list(range(1, 101))
    assert watched.evaluation_steps.tolist() == [15_000, 30_000]
    assert watched.evaluations[:, -1].tolist() == [-13, -13]
    stopped = train(
        agent, CLIFF, KEY, steps=30_000, runs=2, callback=lambda _: True, callback_every=900
    )
    assert np.isfinite(stopped.reward_rate).sum(1).tolist() == [3, 3]
    assert plain.evaluate(KEY, 200, greedy=False).mean() == pytest.approx(-50.8, abs=15)


def test_the_last_evaluation_of_episodes_does_not_depend_on_timing(monkeypatch):
    def marks():
        options = {"episodes": 3, "evaluate_every": 2**22, "evaluate_episodes": 1}
        return train(sarsa(), corridor(10), KEY, **options).evaluation_steps.tolist()

    assert marks() == [2**22]
    monkeypatch.setattr(driver, "bytes_of", lambda state: 10**9)  # Makes the first round tiny.
    assert marks() == [2**22]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "either steps= or episodes="),
        ({"steps": 5, "episodes": 5}, "either"),
        ({"steps": 0}, "steps must be a whole number"),
        ({"steps": 5, "runs": 10**9}, "runs must be"),
        ({"episodes": 5, "window": 2}, "window"),
        ({"steps": 5, "start": 3}, "start must be"),
        ({"steps": 5, "key": 0}, r"jax.random.key\(0\)"),
    ],
)
def test_bad_calls_are_named(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        train(sarsa(), CLIFF, **({"key": KEY} | options))


def test_jobs_that_no_machine_could_hold_are_refused_at_once():
    with pytest.raises(ValueError, match=r"100,000,000 runs .* GiB is free"):
        train(sarsa(), envs.CliffWalking(), KEY, steps=10, runs=10**8)
    with pytest.raises(ValueError, match=r"traces of 4,000,000 environments .* limit"):
        train(sarsa(credit=jsarsa.Traces()), envs.CliffWalking(), KEY, steps=1, num_envs=4 * 10**6)


def test_evaluations_that_are_cut_give_one_warning():
    env = envs.AccessControl()
    with pytest.warns(RuntimeWarning, match="6 of 6 evaluation episodes") as caught:
        train(sarsa(), env, KEY, steps=768, evaluate_every=256, evaluate_episodes=2)
    assert len(caught) == 1
