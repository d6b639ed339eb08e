"""A study's folder never loses work, and never passes one study off as another."""

import json
import shutil
from pathlib import Path

import pytest
import xarray as xr

from jsarsa.cli import execution
from tests.helpers import failing

SMALL = "run gridworld --json --set steps=300 --set runs=2 --set env.time_limit=20"


def contents(folder):
    return {str(path): path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def test_the_old_study_stays_until_the_new_one_can_replace_it(cli, monkeypatch):
    old = cli(SMALL, "--out", "a")
    before = contents("a")
    assert "GiB is free" in cli(SMALL, "--set", "runs=1e8", "--out", "a", "--overwrite", status=1)
    assert contents("a") == before
    with monkeypatch.context() as patch:
        patch.setattr(execution, "save", failing(KeyboardInterrupt))
        assert "jsarsa resume a" in cli(
            SMALL, "--set", "seed=1", "--out", "a", "--overwrite", status=130
        )
    assert cli("report a --json") == old
    assert cli("resume a --json") == cli(SMALL, "--set", "seed=1", "--out", "b") != old
    assert [name[1:] for name in sorted(contents("a"))] == [
        name[1:] for name in sorted(contents("b"))
    ]


@pytest.mark.parametrize("stage", [".ready", ".arriving"])
def test_a_replacement_that_was_killed_as_it_moved_in_arrives(cli, stage):
    cli(SMALL, "--out", "a")
    new = cli(SMALL, "--set", "seed=1", "--out", "b")
    shutil.move("b", f"a/{stage}")
    Path("a/settings.toml").unlink()
    assert cli("report a --json") == new


def test_a_refused_study_leaves_its_place_free(cli):
    cli(SMALL, "--set", "runs=1e8", "--out", "a", status=1)
    cli(SMALL, "--out", "a")


def test_evaluate_plays_the_stored_agents_and_never_trains(cli, monkeypatch):
    (stored,) = json.loads(cli(SMALL, "--out", "a"))
    cli(SMALL, "--out", "swept", "--set", "sweep.discount=[0.5]")
    for name in ("a", "swept"):
        shutil.rmtree(f"{name}/checkpoints")
    for name in ("train", "sweep"):
        monkeypatch.setattr(execution, name, failing(AssertionError))
    assert json.loads(cli("evaluate a --json"))[0]["greedy"] == stored["greedy"]
    assert "part-0.npz is gone" in cli("evaluate swept", status=1)


def test_each_stage_of_a_chain_has_fresh_streams(cli):
    curves = set()
    for stage in range(4):
        start = ["--start", str(stage - 1)] * bool(stage)
        more = "--set", "policy.epsilon=1", "--set", "steps=3000", "--out", str(stage)
        cli(SMALL, *more, *start)
        curves.add(xr.load_dataset(f"{stage}/results.nc")["lengths"].values.tobytes())
    assert len(curves) == 4
