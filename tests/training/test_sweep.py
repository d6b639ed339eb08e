import jax
import numpy as np
import pytest

import jsarsa
from jsarsa import envs, sweep, train
from jsarsa.studies import sweep_plan
from tests.helpers import KEY, assert_same_bits, sarsa

CLIFF = envs.CliffWalking()


def test_every_setting_equals_train_and_each_structure_compiles_once(compiles):
    grid = {
        "q.step_size": [0.1, 0.3, 1],
        "target": [jsarsa.Sampled(), jsarsa.Sigma(0.25)],
        "env.cliff_reward": [-100, -7],
    }
    data = sweep(sarsa(), CLIFF, KEY, grid, episodes=11, runs=5)
    assert sum("advance_group" in event["fun_name"] for event in compiles) == 2
    assert data["returns"].dims == (*grid, "run", "episode")
    chosen = data["returns"].sel(
        {"q.step_size": 0.3, "target": "Sigma(sigma=0.25)", "env.cliff_reward": -7}
    )
    agent = sarsa(jsarsa.Table(0.3), target=jsarsa.Sigma(0.25))
    assert_same_bits(
        chosen.values,
        train(agent, CLIFF.replace(cliff_reward=-7), KEY, episodes=11, runs=5).returns,
    )


def test_points_are_split_to_fit_memory_with_no_change_in_results(monkeypatch, tmp_path):
    points = jsarsa.random_points(
        KEY, 5, {"q.step_size": (0.01, 1), "discount": (0.5, 1)}, log=["q.step_size"]
    )
    options = {"steps": 2000, "runs": 3, "evaluate_episodes": 2}
    env = CLIFF.replace(time_limit=40)
    whole = sweep(sarsa(), env, KEY, points, **options)
    monkeypatch.setattr(sweep_plan, "PART_BYTES", 15_000)
    for _ in range(2):  # The second time, from the checkpoints.
        assert sweep(sarsa(), env, KEY, points, checkpoint=tmp_path, **options).identical(whole)
    assert len(list(tmp_path.glob("part-*.npz"))) > 2
    assert whole["evaluation"].dims == ("point", "run")
    assert whole["discount"].values.tolist() == [point["discount"] for point in points]


def test_random_points_can_be_uniform_in_the_logarithm():
    values = [point["x"] for point in jsarsa.random_points(KEY, 2000, {"x": (1e-4, 1)}, log=["x"])]
    assert np.quantile(np.log10(values), [0, 0.5, 1]) == pytest.approx([-4, -2, 0], abs=0.15)


@pytest.mark.parametrize("length", [{"steps": 3000}, {"episodes": 10}])
def test_a_diverged_run_is_marked_and_does_not_disturb_its_neighbors(length):
    agent, env = sarsa(jsarsa.Linear(jsarsa.TileCoding(), 0.1)), envs.MountainCar()
    with pytest.warns(RuntimeWarning, match="4 of 8 runs diverged"):
        data = sweep(agent, env, KEY, {"q.step_size": [0.1, 50]}, runs=4, **length)
    assert data["diverged"].values.tolist() == [[False] * 4, [True] * 4]
    calm = sweep(agent, env, KEY, {"q.step_size": [0.1, 0.05]}, runs=4, **length)
    assert_same_bits(data["returns"].values[0], calm["returns"].values[0])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"q.stepsize": [0.1]}, "did you mean 'step_size'"),
        ({"policy.epsilon": [0.1, 2]}, "epsilon must be"),
        ({"policy.epsilon": 0.1}, "needs a list"),
        ({"discount": [1, 1.0]}, "twice"),
        ({"discount.x": [1]}, "float has no setting 'x'"),
        ([{"discount": 1}, {"double": True}], "the same paths"),
        ({name: range(1000) for name in "abc"}, "the grid's size"),
    ],
)
def test_every_point_is_checked_before_any_work(settings, message):
    with pytest.raises(ValueError, match=message):
        sweep(sarsa(), CLIFF, jax.random.key(0), settings, episodes=1)
