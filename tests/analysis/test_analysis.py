import jax
import numpy as np
import pytest
import xarray as xr
from matplotlib.figure import Figure
from scipy import stats

import jsarsa
from jsarsa import analysis, envs
from tests.helpers import KEY, sarsa


def dataset(returns, failed=False, **coordinates):
    """`returns` is `[*settings, run, episode]`."""
    axes, returns = (*coordinates, "run"), np.asarray(returns, float)
    failed = np.broadcast_to(failed, returns.shape[:-1])
    variables = {
        "returns": ((*axes, "episode"), returns),
        "diverged": (axes, failed),
        "cut": (axes, failed & False),
    }
    return xr.Dataset(variables, {**coordinates, "episode": np.arange(returns.shape[-1])})


def new_axes(**options):
    return Figure().add_subplot(**options)


def test_the_mean_and_its_interval_equal_scipys_and_count_what_is_missing():
    values = np.random.default_rng(0).normal(size=(12, 2))
    values[:3, 1] = np.nan
    found = analysis.summarize(dataset(values, np.arange(12) < 3), confidence=0.9)
    expected = stats.ttest_1samp(values[:, 0], 0).confidence_interval(0.9)
    assert (found["low"][0], found["high"][0]) == pytest.approx(tuple(expected))
    assert np.isnan([found[name][1] for name in ("estimate", "low", "high")]).all()
    assert found["partial"][1] == pytest.approx(values[3:, 1].mean())
    assert (found["runs"].values.tolist(), found["failed"]) == ([12, 9], 3)


def test_the_interquartile_mean_equals_scipys_and_its_interval_covers():
    values = np.random.default_rng(0).standard_t(2, size=(21, 4000))
    found = analysis.summarize(dataset(values), statistic="iqm")
    np.testing.assert_allclose(found["estimate"], stats.trim_mean(values, 0.25))
    assert ((found["low"] < 0) & (found["high"] > 0)).mean() == pytest.approx(0.95, abs=0.015)


def test_paired_differences_equal_scipys():
    rng = np.random.default_rng(0)
    first = rng.normal(size=(9, 1)) * 100
    second = first + rng.normal(size=(9, 1))
    found = analysis.paired_difference(dataset(first), dataset(second), over_time=True)
    expected = stats.ttest_rel(first[:, 0], second[:, 0]).confidence_interval()
    assert (found["low"], found["high"]) == pytest.approx(tuple(expected))


def test_a_setting_does_not_win_by_losing_its_worst_runs():
    data = dataset(
        [[[1], [1]], [[9], [np.nan]], [[2], [3]]],
        [[False] * 2, [False, True], [False] * 2],
        alpha=[0.1, 0.9, 0.5],
    )
    assert analysis.best_setting(data)["alpha"] == 0.5
    assert analysis.best_setting(data, lowest=True)["alpha"] == 0.1


def test_the_winner_is_run_again_on_fresh_streams():
    study = (sarsa(), envs.CliffWalking(), KEY, {"q.step_size": [0.01, 0.5]})
    data = jsarsa.sweep(*study, episodes=30, runs=4)
    again = analysis.rerun_best(data, *study, episodes=30, runs=4)
    assert again["q.step_size"] == 0.5
    assert (again["returns"].values != data["returns"].values[1]).any()


def test_curves_show_estimates_failures_and_names_as_plain_text():
    returns = np.arange(2 * 3 * 4).reshape(2, 3, 4)
    data = dataset(returns, [[False] * 3, [True, True, False]], name=["_a", r"$\bad$"])
    ax = analysis.learning_curves(data, ax=new_axes())
    np.testing.assert_array_equal([line.get_ydata() for line in ax.lines], returns.mean(1))
    labels = [text.get_text() for text in ax.get_legend().get_texts()]
    assert labels == ["name = _a", r"name = \$\bad\$, 2 runs failed"]
    ax.figure.draw_without_rendering()


def test_curves_bridge_the_windows_in_which_no_episode_ended():
    returns = np.arange(80.0) + np.zeros((3, 1))
    returns[0, ::2] = returns[1, 1::2] = np.nan
    data = dataset(returns).rename(episode="step")
    for window, size in ((None, 2), (10, 10)):
        (line,) = analysis.learning_curves(data, window=window, ax=new_axes()).lines
        np.testing.assert_allclose(line.get_ydata(), np.arange(80).reshape(-1, size).mean(1))


def test_a_result_in_place_of_its_dataset_is_explained():
    result = jsarsa.train(sarsa(), envs.CliffWalking(), KEY, steps=9)
    with pytest.raises(TypeError, match=r"result.dataset\(\), got a Result"):
        jsarsa.analysis.learning_curves(result)


def test_curves_have_a_readers_words_and_frame_what_changes():
    time = np.arange(1000)
    curves = np.array([[-20 - 2000 * 0.8**time], [-50 - 2000 * 0.8**time]]).repeat(2, 1)
    ax = analysis.learning_curves(dataset(curves, target=["Sampled()", "Greedy()"]), ax=new_axes())
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["Sarsa", "Q-learning"]
    assert ax.get_ylabel() == "return per episode (means of 5)"
    assert ax.lines[0].get_xydata()[1] == pytest.approx([7, curves[0, 0, 5:10].mean()])
    assert -200 < ax.get_ylim()[0] < -50 < -20 < ax.get_ylim()[1]
    assert 30 < ax.get_xlim()[1] < 100
    assert "to 999" in ax.get_xlabel()
    steady = analysis.learning_curves(dataset([time / 2, time / 2 + 1]), ax=new_axes())
    assert (steady.get_xlim()[1] > 999, steady.get_ylim()[0] < 0) == (True, True)


def test_a_comparison_reports_fresh_runs_of_each_agents_best_setting():
    env, grid = envs.CliffWalking(), {"q.step_size": [0.01, 0.5]}
    agents = {"_tuned": (sarsa(), grid), "wild": sarsa(epsilon=0.5)}
    found = analysis.compare(agents, env, KEY, episodes=30, runs=4)
    again = analysis.rerun_best(
        found.tuning["_tuned"], sarsa(), env, KEY, grid, episodes=30, runs=4
    )
    np.testing.assert_array_equal(found.data["returns"][0], again["returns"])
    assert (found.winner, found.agents["_tuned"].q.step_size) == ("_tuned", 0.5)
    means, row = found.data["returns"].mean("episode").values, found.table().iloc[1]
    expected = stats.ttest_rel(means[1], means[0]).confidence_interval()
    assert (row["difference_low"], row["difference_high"]) == pytest.approx(expected, 1e-5)
    legend = found.curves(ax=new_axes()).get_legend()
    assert [text.get_text() for text in legend.get_texts()] == list(agents)
    (line,) = found.sensitivity("q.step_size", ax=new_axes()).lines
    tuning = found.tuning["_tuned"]["returns"].mean(("run", "episode"))
    np.testing.assert_allclose(line.get_ydata(), tuning, 1e-5)
    with pytest.raises(ValueError, match="sweeps the environment"):
        analysis.compare({"a": (sarsa(), {"env.slip": [0]})}, env, KEY, episodes=1)


def test_a_table_of_values_has_the_environments_own_labels():
    agent, env = sarsa(jsarsa.Table(initial=np.arange(704 * 2).reshape(-1, 2))), envs.Blackjack()
    table = analysis.value_table(agent, agent.init(KEY, env.spec), env)
    row = table.set_index(["player", "dealer", "usable ace"]).loc[20, 10, True]
    stick = 2 * ((20 * 11 + 10) * 2 + 1)
    assert row.to_dict() == {"stick": stick, "hit": stick + 1, "greedy": "hit"}


def test_blackjacks_picture_shades_the_hits():
    q = np.zeros((32, 11, 2, 2))
    q[:17, :, 0, 1] = 1
    ax = analysis.blackjack_policy(q.reshape(-1, 2), usable_ace=False, ax=new_axes())
    assert ax.collections[0].get_array().all(1).tolist() == [True] * 6 + [False] * 5
    assert {line.get_ydata()[0] for line in ax.lines} == {16.5}


def test_sensitivity_and_heat_map():
    returns = np.random.default_rng(0).normal(size=(3, 2, 4, 5))
    data, means = dataset(returns, a=[0.5, 0.1, 0.9], b=[1, 2]), returns.mean((2, 3))
    lines = analysis.sensitivity(data, "a", ax=new_axes()).lines
    np.testing.assert_allclose([line.get_ydata() for line in lines], means[[1, 0, 2]].T)
    np.testing.assert_allclose(
        analysis.heat_map(data, "a", "b", ax=new_axes()).images[0].get_array(), means.T
    )


def test_arrows_point_along_the_best_legal_moves():
    env = envs.GridWorld.from_text("S.\n#G")
    ax = analysis.policy_arrows(env, jsarsa.solve(env, 0.9) - 9, ax=new_axes())
    (arrows,) = ax.collections
    assert ax.lines[0].get_xydata().tolist() == [[0, 0], [1, 0], [1, 1]]
    assert [text.get_text() for text in ax.texts] == ["1\nstart", "2", "4", "goal"]
    assert np.sign([arrows.U, arrows.V]).T.tolist() == [[1, 0], [0, 1]]


def test_the_value_surface_spans_the_box():
    agent = sarsa(
        jsarsa.Linear(jsarsa.FeatureFunction(lambda obs: obs), 0.1, initial=[[1, 0, 0], [0, 0, 0]])
    )
    state = agent.init(jax.random.key(0), envs.MountainCar().spec)
    ax = analysis.value_surface(agent, state, ax=new_axes(projection="3d"))
    assert ax.zz_dataLim.intervalx == pytest.approx([0, 0.6])
    assert ax.xy_dataLim.intervalx == pytest.approx([-1.2, 0.6])
