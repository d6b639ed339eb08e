"""The scripts in examples/ run and show what they claim."""

import runpy
from pathlib import Path

import pytest

from tests.helpers import ROOT

pytestmark = pytest.mark.usefixtures("scratch_folder")


def example(name):
    return runpy.run_path(str(ROOT / "examples" / f"{name}.py"), run_name="__main__")


def test_the_lecture_figure():
    found = example("lecture_figure")
    assert found["exact"] == pytest.approx([-20.708, -50.8], abs=1e-3)
    assert found["final"] == pytest.approx(found["exact"], abs=3)
    assert Path("cliff.png").exists()


def test_the_mountain_car_study():
    found = example("mountain_car_study")
    assert found["again"]["credit.lambda"] > 0
    assert found["fresh"]["high"] < found["data"]["lengths"].mean()


def test_the_new_rule():
    assert min(example("new_rule")["scores"].values()) > -200


def test_the_inventory_problem():
    found = example("inventory")
    assert 0.98 * found["best"] < found["earned"] < found["best"] + 0.02


def test_the_deep_run():
    assert example("deep_run")["steps_balanced"] >= 475
