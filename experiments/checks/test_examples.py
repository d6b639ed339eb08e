"""The scripts in examples/ run and show what they claim."""

import json
import re
import runpy
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from tensorboardX.proto.event_pb2 import Event

import jsarsa
from experiments.figures.random_walk import FIGURES, errors
from jsarsa import analysis, envs
from tests.helpers import KEY, ROOT, sarsa

pytestmark = pytest.mark.usefixtures("scratch_folder")


def example(name):
    return runpy.run_path(str(ROOT / "examples" / f"{name}.py"), run_name="__main__")


def test_the_lecture_figure():
    found = example("lecture_figure")
    assert found["exact"] == pytest.approx([-20.708, -50.8], abs=1e-3)
    assert found["final"] == pytest.approx(found["exact"], abs=3)
    assert Path("cliff.png").exists()


def test_the_taxi_comparison_is_run_grown_opened_and_watched(cli, monkeypatch):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    cli("run --out taxi", str(ROOT / "examples/taxi_comparison.toml"))
    best, _, traces, plain = json.loads(cli("resume taxi --runs 40 --json"))
    assert (best["runs"], best["setting"], traces["agent"]) == (40, "α = 1", "Sarsa(λ)")
    assert plain["difference_high"] < traces["difference_low"] < 0
    winner = jsarsa.open_study("taxi")
    assert winner.returns.mean() == pytest.approx(best["mean"], 1e-5)
    steps = int(re.search(r"in (\d+) steps", cli("watch taxi"))[1])
    with Image.open("taxi/episode.gif") as gif:
        assert 5 < gif.n_frames <= steps + 1


def test_the_log_tells_what_the_other_policy_earns():
    found = example("would_it_do_better")
    truth = found["simulate"]([0, 1, 1], 20_000).groupby("machine")["profit"].sum()
    assert abs(found["proposed"].value - truth.mean()) < found["proposed"].margin + 2 * truth.sem()
    assert found["gain"].low > 0


@pytest.mark.parametrize("task", [envs.CartPole, envs.MountainCar, envs.Acrobot])
def test_a_control_tasks_episode_moves(task):
    result = jsarsa.train(sarsa(jsarsa.Network()), task(time_limit=30), KEY, steps=1)
    log = analysis.animate_episode(result, KEY, "episode.gif")
    with Image.open("episode.gif") as gif:
        assert 3 < gif.n_frames <= len(log) + 1


def test_a_grid_is_seen_being_learned(cli):
    cli("run gridworld --set episodes=6 --set runs=2 --set env.time_limit=500 --out a")
    cli("watch a --learning --run 1")
    with Image.open("a/learning.gif") as gif:
        assert gif.n_frames == 6


def test_the_new_rule():
    assert min(example("new_rule")["scores"].values()) > -200


def test_the_inventory_problem():
    found = example("inventory")
    assert 0.98 * found["best"] < found["earned"] < found["best"] + 0.02


def test_the_deep_run():
    found = example("deep_run")
    assert np.median(found["scores"]) >= 475
    assert found["steps_balanced"] >= 10 * 475


def test_the_tuned_step_size_is_as_good_as_the_best_of_a_grid():
    found = example("tune_step_size")
    grid = [found["loss"](np.float32(x), found["fresh"]) for x in np.arange(-4, 1, 0.25)]
    assert found["loss"](found["logit"], found["fresh"]) < 1.05 * min(grid) < grid[0] / 2


def test_tensorboard_gets_every_point_of_every_curve():
    result, logged = example("tensorboard_log")["result"], {}
    data = next(Path("runs/cartpole").iterdir()).read_bytes()
    while data:  # A record is a length, a checksum, an event and another checksum.
        end = 12 + int.from_bytes(data[:8], "little")
        event, data = Event.FromString(data[12:end]), data[end + 4 :]
        for value in event.summary.value:
            logged.setdefault(value.tag, {})[event.step] = value.simple_value
    assert set(logged) == {"returns", "greedy", "gradient_norm"}
    for name, curve in result.metrics.items():
        assert logged[name] == dict(zip(result.steps, curve[0], strict=True))


@pytest.mark.parametrize("figure", FIGURES)
def test_the_random_walk_figures(figure):
    rule, references = FIGURES[figure]
    for setting, (size, reference) in references.items():
        assert errors(rule(setting), [size], 10_000).mean() == pytest.approx(reference, abs=0.002)
