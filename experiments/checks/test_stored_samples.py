"""Everything that a release has stored opens, whole."""

import json
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import jsarsa
from tests.training import samples

FORMATS = sorted(Path(samples.__file__).parent.glob("format-*/jobs"))
CHANGED_SINCE_FORMAT_1 = {"dense-traces", "lazy-traces", "network"}
"""Jobs whose later steps follow another rule now; CHANGELOG.md says why."""


@pytest.fixture(params=FORMATS, ids=lambda folder: folder.parent.name)
def folder(request, tmp_path):
    return shutil.copytree(request.param, tmp_path / "stored")


def recorded_format(folder):
    return json.loads((folder / "finished/versions.json").read_text())["format"]


def assert_close(found, recorded):
    np.testing.assert_allclose(found, np.array(recorded, float), rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("name", samples.JOBS)
def test_agents_and_checkpoints(folder, name):
    recorded, agent = (
        json.loads((folder / "recorded.json").read_text())[name],
        samples.JOBS[name][0],
    )
    loaded = jsarsa.load(folder / f"{name}-agents.npz", agent, samples.environment(name).spec)
    whole = samples.train(name, checkpoint=folder / f"{name}-whole.npz", callback=pytest.fail)
    for state in (loaded, whole.state):
        assert_close(samples.scores(agent, state), recorded["whole"]["scores"])
    resumed = samples.train(name, checkpoint=folder / f"{name}-half.npz")
    for curve in ("returns", "reward_rate", "evaluations"):
        assert_close(getattr(whole, curve), recorded["whole"][curve])
        before = np.array(recorded["half"][curve], float)
        known = ~np.isnan(before) & (
            before == np.array(recorded["whole"][curve])[:, : before.shape[1]]
        )
        assert_close(getattr(resumed, curve)[:, : before.shape[1]][known], before[known])
    if name != "host" and (name not in CHANGED_SINCE_FORMAT_1 or recorded_format(folder) > 1):
        assert_close(resumed.reward_rate, recorded["whole"]["reward_rate"])
    assert np.isfinite(resumed.reward_rate).all()


@pytest.mark.parametrize("name", ["dense-traces", "lazy-traces"])
def test_traces_under_way_in_several_environments_owe_what_they_did(folder, name):
    agent, recorded = samples.JOBS[name][0], json.loads((folder / "recorded.json").read_text())
    state = jsarsa.load(folder / f"{name}-agents.npz", agent, samples.environment(name).spec)
    assert_close(samples.scores(agent, agent.restart(state)), recorded[name]["whole"]["scores"])


def test_a_started_job_resumes_and_other_jobs_are_still_refused(folder):
    agent, env, _ = samples.JOBS["tiles-traces"]
    start, path = (
        jsarsa.load(folder / "tiles-traces-agents.npz", agent, env.spec),
        "tiles-traces-started.npz",
    )
    for more, reason in (
        ({}, "start"),
        ({"start": start, "evaluate_every": 9}, "evaluate_every"),
    ):
        with pytest.raises(ValueError, match=f"does not match: .*{reason}"):
            samples.train("tiles-traces", checkpoint=folder / path, **more)
    with pytest.raises(ValueError, match=r'does not match: .*agent\.credit = "OneStep"'):
        samples.train("tiles-traces", checkpoint=folder / "tiles-half.npz")
    assert samples.train("tiles-traces", checkpoint=folder / path, start=start).step == 400


def assert_same_summary(found, stored):
    old = pd.read_csv(stored)
    pd.testing.assert_frame_equal(
        pd.DataFrame(json.loads(found))[old.columns], old, check_dtype=False
    )


@pytest.mark.parametrize("name", ["finished", "swept"])
def test_finished_studies(folder, cli, name):
    shutil.copy(folder / name / "summary.csv", "before.csv")
    for command in ("evaluate --episodes 2", "resume"):
        assert_same_summary(cli(command, str(folder / name), "--json"), "before.csv")


@pytest.mark.parametrize("name", ["finished-stopped", "finished-started", "swept-stopped"])
def test_stopped_studies_end_as_they_would_have(folder, cli, name):
    assert_same_summary(cli("resume --json", str(folder / name)), folder / f"{name}.csv")


def test_a_file_that_numpy_2_0_wrote_opens(tmp_path):
    agent, env, _ = samples.JOBS["tiles"]
    with np.load(FORMATS[0] / "tiles-agents.npz") as arrays:
        np.savez(tmp_path / "a.npz", **arrays, placeholder=False)
    with (
        zipfile.ZipFile(tmp_path / "a.npz") as old,
        zipfile.ZipFile(tmp_path / "b.npz", "w") as new,
    ):
        for name in old.namelist():
            new.writestr(name.replace("placeholder", "allow_pickle"), old.read(name))
    assert agent.weights(jsarsa.load(tmp_path / "b.npz", agent, env.spec)).any()


def test_a_study_that_left_out_its_networks_step_size_keeps_the_one_it_had(cli, tmp_path):
    stored = Path(samples.__file__).parent / "format-1/network-study"
    shutil.copytree(stored, tmp_path / "study", ignore=shutil.ignore_patterns("*.csv"))
    (row,) = json.loads(cli("resume study --json"))
    assert row["mean"] == pytest.approx(pd.read_csv(stored / "summary.csv")["mean"][0])
