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
    (arrows,) = analysis.policy_arrows(env, jsarsa.solve(env, 0.9) - 9, ax=new_axes()).collections
    assert np.sign([arrows.U, arrows.V]).T.tolist() == [[1, 0], [0, 1]]


def test_the_value_surface_spans_the_box():
    agent = sarsa(
        jsarsa.Linear(jsarsa.FeatureFunction(lambda obs: obs), 0.1, initial=[[1, 0, 0], [0, 0, 0]])
    )
    state = agent.init(jax.random.key(0), envs.MountainCar().spec)
    ax = analysis.value_surface(agent, state, ax=new_axes(projection="3d"))
    assert ax.zz_dataLim.intervalx == pytest.approx([0, 0.6])
    assert ax.xy_dataLim.intervalx == pytest.approx([-1.2, 0.6])
