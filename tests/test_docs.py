"""The examples in the docs run and show what they claim."""

import re
import tomllib
from pathlib import Path

import pytest

import jsarsa
from jsarsa import analysis, envs
from jsarsa.cli.study import Study
from tests.helpers import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


pytestmark = pytest.mark.usefixtures("scratch_folder")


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
