"""What the command prints and draws is true of all the runs."""

import json
import re
from pathlib import Path

import pandas as pd
import pytest
from matplotlib.figure import Figure

import jsarsa
from jsarsa import analysis, envs
from tests.helpers import KEY, sarsa


@pytest.fixture
def drawn(monkeypatch):
    """The axes of each figure that is saved, by its file's name."""
    axes, savefig = {}, Figure.savefig

    def keep(figure, path, **options):
        axes[path.name] = figure.axes[0]
        savefig(figure, path, **options)

    monkeypatch.setattr(Figure, "savefig", keep)
    return axes


@pytest.mark.filterwarnings("default:.*were cut")
def test_a_mean_over_the_runs_that_ended_an_episode_is_not_shown_as_the_mean(cli, drawn):
    printed = cli("run windy --set policy.epsilon=1 --set steps=5000 --out a")
    (row,) = pd.read_csv("a/summary.csv").to_dict("records")
    assert pd.isna([row["mean"], row["final"]]).all()
    assert 0 < row["mean_runs"] < 100
    assert f"? {row['mean_runs']} of 100" in printed
    assert f"({row['greedy_cut']} cut)" in printed
    assert row["greedy_cut"] > 0
    solid, dotted, _ = drawn["curves.png"].lines
    assert pd.isna(solid.get_ydata()).all()
    assert dotted.get_linestyle() == ":"
    assert "only some runs" in drawn["curves.png"].get_legend().get_texts()[0].get_text()


def test_a_continuing_task_is_ranked_and_drawn_by_its_reward_rate():
    agent = sarsa(jsarsa.Table(0.01), discount=jsarsa.AverageReward())
    data = jsarsa.sweep(
        agent, envs.AccessControl(), KEY, {"policy.epsilon": [1, 0.1]}, steps=100_000, runs=2
    )
    best = analysis.best_setting(data)
    assert (best["policy.epsilon"], best["estimate"] > 2.2) == (0.1, True)
    with pytest.raises(ValueError, match='rank by "reward_rate"'):
        analysis.best_setting(data, "returns")
    ax = analysis.learning_curves(data, ax=Figure().add_subplot())
    assert (ax.get_ylabel(), len(ax.lines[0].get_ydata())) == ("reward per step", 100)


@pytest.mark.filterwarnings("default:.*were cut")
def test_many_settings_show_the_best_curves_and_say_so(cli, drawn):
    grid = (
        "--set sweep.q.step_size=[0.01,0.1,0.2,0.3,0.5] --set sweep.policy.epsilon=[0.01,0.1,0.2]"
    )
    rows = json.loads(cli(f"run windy --json --set episodes=30 --set runs=2 {grid}"))
    ax, best = drawn["curves.png"], sorted(rows, key=lambda row: -row["mean"])[:10]
    assert ax.get_title() == "The best 10 of 15 settings, by mean return per episode"
    assert [line.get_ydata().mean() for line in ax.lines] == pytest.approx(
        [x["mean"] for x in best]
    )


STUDY = """
env = { type = "from_gymnasium", env = "FrozenLake-v1" }
train = { steps = 20, evaluate_episodes = 1 }
[agent]
policy = "Softmax"
discount = "averagereward"
q = { type = "Table", step_size = "VisitCount" }
[sweep]
env = [
    { type = "from_gymnasium", env = "FrozenLake-v1" },
    { type = "from_gymnasium", env = "Taxi-v4" },
]
"""


def test_a_file_can_name_numbers_that_are_parts_and_sweep_environments(cli):
    Path("study.toml").write_text(STUDY)
    rows = json.loads(cli("run study.toml --json"))
    assert [row["env"] for row in rows] == ["FrozenLake-v1", "Taxi-v4"]


@pytest.mark.parametrize(
    ("words", "advice"),
    [
        ("--set epsilon=0.2", "did you mean 'policy.epsilon'"),
        ("--set gamma=0.2", "did you mean 'discount'"),
        ("--set alpha=0.2", "did you mean 'q.step_size'"),
        ("--set slip=0.2", "did you mean 'env.slip'"),
        ("--episodes 5", "--set episodes=5"),
        ("--gamma=0.5", "--set discount=0.5"),
        ("--output a", "did you mean --out"),
    ],
)
def test_a_slip_gets_the_right_spelling(cli, words, advice):
    assert advice in cli(f"run gridworld {words}", status=1)


def test_no_number_wraps_in_a_narrow_terminal(cli, monkeypatch):
    def numbers(width):
        monkeypatch.setenv("COLUMNS", str(width))
        return sorted(re.findall(r"-?[\d.]+ ± [\d.]+", cli("report a")))

    cli("run cliff --set episodes=10 --set runs=3 --set env.time_limit=300 --out a")
    assert numbers(40) == numbers(200) != []
