import gc
import json
import sys
from pathlib import Path

import filelock
import xarray as xr


def test_the_main_job(cli):
    printed = cli("run gridworld")
    assert "takes 10 steps and ends in cell 36" in printed
    assert printed.count("*") == 10
    assert "Distance from the exact values" in printed
    assert "± 0 " not in printed
    assert "In every run, mean return = last tenth = greedy = 2." in printed
    stored = {path.name for path in Path("results/gridworld").iterdir()}
    assert {
        "settings.toml",
        "versions.json",
        "results.nc",
        "summary.csv",
        "agents.npz",
        "curves.png",
        "policy.png",
    } <= stored
    assert cli("report results/gridworld") == printed
    (summary,) = json.loads(cli("evaluate results/gridworld --episodes 100 --json"))
    assert (summary["runs"], summary["greedy"]) == (100, 2)

    before = Path("results/gridworld/results.nc").read_bytes()
    assert "already holds a study" in cli("run gridworld --out results/gridworld", status=1)
    further = json.loads(cli("run gridworld --start results/gridworld --set steps=100 --json"))
    assert further[0]["greedy"] == 2
    assert Path("results/gridworld-2/start.npz").exists()
    assert Path("results/gridworld/results.nc").read_bytes() == before
    Path("results/gridworld/notes.txt").write_text("mine")
    cli("run gridworld --out results/gridworld --overwrite --set seed=1")
    assert Path("results/gridworld/results.nc").read_bytes() != before
    assert Path("results/gridworld/notes.txt").exists()


def test_list_show_and_a_wrong_name(cli):
    assert "gridworld-network" in cli("list")
    assert 'type = "CliffWalking"' in cli("show CLIFF")
    assert "did you mean 'cliff'" in cli("run clif", status=1)
    assert "holds no study" in cli("report .", status=1)


def test_a_map_runs_and_an_unreachable_goal_stops_before_training(cli):
    Path("lake.txt").write_text("SFFF\nFHFH\nFFFH\nHFFG\n")
    assert "takes 6 steps and ends in cell 16" in cli("run lake.txt")
    Path("walled.txt").write_text("S#G\n")
    assert "walled.txt: no goal can be reached" in cli("run walled.txt --out no", status=1)
    assert not Path("no").exists()


def test_other_peoples_folders_and_running_jobs_are_left_alone(cli):
    Path("mine").mkdir()
    Path("mine/summary.csv").write_text("mine")
    assert "holds other files" in cli("run gridworld --out mine --overwrite", status=1)
    assert [path.read_text() for path in Path("mine").iterdir()] == ["mine"]
    with filelock.FileLock("busy/.lock"):
        assert "another job is writing" in cli("run gridworld --out busy", status=1)


MODULE = """
import jsarsa
class Mine(jsarsa.envs.RandomWalk):
    name: str = jsarsa.static("")
"""
STUDY = r"""
description = "[red]$x^$ \u001b[2J"
env = "my_task:Mine"
agent = { q = "Table", policy = "Softmax" }
train = { episodes = 5, runs = 2, evaluate_episodes = 2 }
sweep = { "env.name" = ["=1+1"], "q.step_size" = [0.1, 0.2] }
"""


def test_a_users_module_is_imported_only_when_named_and_text_stays_text(cli):
    Path("my_task.py").write_text(MODULE)
    Path("study.toml").write_text(STUDY)
    printed = cli("run study.toml --out out")
    assert r"[red]$x^$ \x1b[2J" in printed
    assert Path("out/summary.csv").read_text().splitlines()[1].startswith("'=1+1,0.1,2,0,0,")
    whole = xr.load_dataset("out/results.nc")

    del sys.modules["my_task"]
    assert cli("report out") == printed
    assert "--import" in cli("evaluate out", status=1)
    Path("out/results.nc").unlink()
    assert "unfinished" in cli("report out", status=1)
    assert "--import" in cli("resume out", status=1)
    assert "my_task" not in sys.modules
    cli("resume out --import my_task")
    assert xr.load_dataset("out/results.nc").identical(whole)


def test_whole_parts_can_be_swept_on_a_grid_world(cli):
    swept = 'sweep.q=[{type="Table", step_size=0.2}, {type="Table", step_size=0.4}]'
    rows = json.loads(cli("run gridworld --json --set runs=2 --set steps=2000 --set", swept))
    assert [row["q"] for row in rows] == ["Table(step_size=0.2)", "Table(step_size=0.4)"]


def test_a_missing_extra_names_its_install_command(cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "gymnasium", None)
    assert 'pip install "jsarsa[gymnasium]"' in cli("run taxi", status=1)


def test_a_command_hides_none_of_its_callers_objects_from_the_collector(cli):
    mine = []
    cli("report nowhere", status=1)
    assert gc.isenabled()
    assert any(tracked is mine for tracked in gc.get_objects())
