"""The examples in the docs, and the scripts in examples/, run and show what they claim."""

import re
import runpy
import tomllib
from pathlib import Path

import pytest
from matplotlib import pyplot

import jsarsa
from jsarsa import analysis, envs
from jsarsa.cli.study import Study
from tests.helpers import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


@pytest.fixture(autouse=True)
def scratch_folder(tmp_path, monkeypatch, lenient):
    monkeypatch.chdir(tmp_path)
    yield
    pyplot.close("all")


def blocks(page, language):
    return re.findall(
        rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE
    )


@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page, "python")], ids=lambda page: page.name
)
def test_python_examples_run_and_print_what_their_comments_say(page, capsys):
    code = "\n".join(blocks(page, "python"))
    exec(compile(code, page.name, "exec"), {"__name__": "__main__"})
    printed = capsys.readouterr().out.splitlines()
    for claim in re.findall(r"# prints (.*)", code):
        assert claim in printed


def test_toml_examples_build():
    studies = [
        Study.build(tomllib.loads(text), Path(), None)
        for page in PAGES
        for text in blocks(page, "toml")
    ]
    assert any(study.sweep for study in studies)


def test_every_public_name_has_a_docstring_of_its_own():
    for package in (jsarsa, envs, analysis):
        for name in set(package.__all__) - {"envs"}:
            assert not (getattr(package, name).__doc__ or name + "(").startswith(name + "("), name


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
