"""Comparing named agents, adding to a study, and opening it."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from PIL import Image

import jsarsa
from jsarsa.cli import execution
from tests.helpers import KEY, assert_same_bits, failing

SMALL = "run cliff --json --set episodes=8 --set env.time_limit=50 --set runs=2"
SIZES = "sweep.q.step_size"
ODD = "=$a_b$ 100% [red]"
COMPARISON = f"""
env = {{ type = "CliffWalking", time_limit = 50 }}
agent = {{ q = "Table", policy = "EpsilonGreedy", discount = 1.0 }}
train = {{ episodes = 8, runs = 3, evaluate_episodes = 1 }}
sweep = {{ "q.step_size" = [0.1, 0.9] }}
[agents._wild]
policy.epsilon = 1.0
[agents."{ODD}"]
sweep = {{ "policy.epsilon" = [0.0, 0.5, 0.9] }}
"""


@pytest.fixture
def trained(monkeypatch):
    """The number of runs in each job that is trained, and not read from a checkpoint."""
    from jsarsa.execution.checkpoints import Checkpoint

    sizes, save = [], Checkpoint.save
    monkeypatch.setattr(
        Checkpoint, "save", lambda file, runs: (sizes.append(len(file.job.seed)), save(file, runs))
    )
    return sizes


def results(folder):
    return xr.load_datatree(f"{folder}/results.nc")


def test_added_runs_and_settings_give_the_study_that_had_them_from_the_start(cli, trained):
    small = f"{SMALL} --set sweep.target=['Greedy'] --set {SIZES}=[0.5]"
    whole = cli(f"{small} --set {SIZES}=[0.2,0.5] --set runs=5 --out whole")
    cli(f"{small} --out grown")
    trained.clear()
    cli("resume grown --runs 3")
    assert cli(f"resume grown --json --runs 5 --set {SIZES}=[0.2,0.5]") == whole
    assert sorted(trained) == [1, 2, 5]
    assert results("grown").identical(results("whole"))
    assert cli("evaluate grown --json --episodes 2") == cli("evaluate whole --json --episodes 2")
    for size in (0.2, 0.5):
        opened = jsarsa.open_study("grown", setting={"q.step_size": size, "target": "q-learning"})
        again = jsarsa.train(opened.agent, opened.env, KEY, episodes=8, runs=5)
        assert opened.agent.q.step_size == size
        assert_same_bits((opened.state, opened.returns), (again.state, again.returns))
    assert len(trained) == 3


def test_a_single_setting_grows_and_then_becomes_a_sweep(cli, trained):
    single = "run gridworld --set steps=500 --set env.time_limit=20 --set evaluate_episodes=2"
    whole = cli(f"{single} --json --set runs=5 --out whole")
    cli(f"{single} --set runs=2 --out grown")
    assert cli("resume grown --json --runs 5") == whole
    assert results("grown").identical(results("whole"))
    assert_same_bits(*(dict(np.load(f"{name}/agents.npz")) for name in ("grown", "whole")))
    rows = json.loads(cli(f"resume grown --json --set {SIZES}=[0.1,0.3]"))
    assert rows[0] == {"q.step_size": 0.1} | {
        name: x for name, x in json.loads(whole)[0].items() if name != "point"
    }
    assert trained == [5, 2, 3, 5]
    assert not {"agents.npz", "policy.png"} & {file.name for file in Path("grown").iterdir()}


def test_growth_that_is_refused_or_stopped_loses_nothing(cli, monkeypatch):
    before = cli(f"{SMALL} --set sweep.target=['Greedy'] --out a")
    for change, words in (
        ("--runs 1", "has 2 runs already"),
        ("--set episodes=9", "episodes would change from 8 to 9"),
        ("--set q.step_size=0.3", "would be changed or dropped"),
        ("--set sweep.target=['Sampled']", "would be changed or dropped"),
    ):
        assert words in cli(f"resume a {change}", status=1)
        assert cli("resume a --json") == before
    with monkeypatch.context() as patch:
        patch.setattr(execution, "sweep", failing(ValueError("too large")))
        assert "too large" in cli("resume a --runs 9", status=1)
        assert cli("resume a --json") == before
        patch.setattr(execution, "sweep", failing(KeyboardInterrupt))
        cli("resume a --runs 4", status=130)
    assert cli("report a --json") == before
    assert len(jsarsa.open_study("a").returns) == 2
    assert json.loads(cli("resume a --json"))[0]["runs"] == 4


def test_named_agents_are_tuned_run_again_grown_and_opened(cli):
    Path("study.toml").write_text(COMPARISON)
    printed = cli("run study.toml --out a")
    assert f"The best is {ODD}, by" in printed
    assert f"{ODD} is best at an end of its grid: ε = 0." in printed
    table = pd.read_csv("a/summary.csv")
    assert table["agent"].tolist() == [f"'{ODD}", "_wild"]
    assert table["setting"][0].endswith("ε = 0")
    assert table["difference"].tolist() == pytest.approx(table["mean"] - table["mean"][0])
    assert r"\textbf{=\$a\_b\$ 100\% [red]}" in Path("a/table.tex").read_text("utf-8")
    assert Path("a/sensitivity.pdf").read_bytes().startswith(b"%PDF")
    assert cli("report a") == printed

    winner, tuned = (jsarsa.open_study("a", ODD, x) for x in (None, {"policy.epsilon": 0}))
    assert winner.returns.mean() == pytest.approx(table["mean"][0])
    assert repr(winner.agent) == repr(tuned.agent)
    assert (winner.returns != tuned.returns).any()
    assert json.loads(cli("evaluate a --json --episodes 1"))[0]["greedy"] == table["greedy"][0]
    with pytest.raises(ValueError, match="did you mean '_wild'"):
        jsarsa.open_study("a", "wild")
    with pytest.raises(ValueError, match=r"it has 0\.1, 0\.9"):
        jsarsa.open_study("a", "_wild", {"q.step_size": 0.5})

    Path("study.toml").write_text(COMPARISON + "[agents.Third]\nq.initial = 1\n")
    cli("resume a --file study.toml --runs 4")
    cli("run study.toml --set runs=4 --out b")
    assert results("a").identical(results("b"))
    cli("run gridworld --set steps=10 --set runs=1 --set env.time_limit=2 --out a --overwrite")
    assert not [*Path("a").glob("*.pdf"), *Path("a/checkpoints").glob("job-*")]


def test_a_sweeps_winner_is_watched_listed_and_trained_further(cli):
    Path("row.txt").write_text("S.G\n.H.\n")
    row = "run row.txt --set steps=2000 --set env.time_limit=20"
    printed = cli(f"{row} --set sweep.policy.epsilon=[1.0,0.0] --out a")
    assert "The best is ε = 0," in printed
    assert "earns 2 in 2 steps, and ends in cell 3, a goal" in cli("watch a")
    with Image.open("a/episode.gif") as gif:
        assert gif.n_frames == 3
    assert cli("values a").splitlines()[1].endswith(",right")
    cli(f"{row} --start a --setting policy.epsilon=1 --out b")
    wild = jsarsa.open_study("a", setting={"policy.epsilon": 1})
    assert_same_bits(np.load("b/start.npz")["weights"], wild.agent.weights(wild.state))
    assert "no more of those" in cli("resume b --runs 3", status=1)


def test_a_route_into_a_pit_is_reported_as_that(cli):
    Path("pit.txt").write_text("step_reward = -1\nS.....G\nH......\n")
    assert "takes 1 step and falls into the pit in cell 8" in cli("run pit.txt --set steps=5000")
