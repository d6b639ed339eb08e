"""The examples in the docs run and show what they claim."""

import doctest
import inspect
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
    assert {study.compares for study in studies} == {True, False}


PUBLIC = {
    name: getattr(package, name)
    for package in (jsarsa, envs, analysis)
    for name in package.__all__
    if name != "envs"
}


def methods(kind):
    for name, member in inspect.getmembers_static(kind if inspect.isclass(kind) else None):
        for wrapped in ("fget", "func", "__func__"):
            member = getattr(member, wrapped, member)
        if inspect.isfunction(member) and (name == "__call__" or not name.startswith("_")):
            yield name, member


def test_every_public_name_and_method_has_a_docstring():
    for name, thing in PUBLIC.items():
        assert not (thing.__doc__ or name + "(").startswith(name + "("), name
        for method, _ in methods(thing):
            versions = (vars(kind)[method] for kind in thing.__mro__ if method in vars(kind))
            assert any(version.__doc__ for version in versions), f"{name}.{method}"


def test_every_public_signature_can_be_read():
    functions = [thing for thing in PUBLIC.values() if inspect.isfunction(thing)]
    functions += [function for thing in PUBLIC.values() for _, function in methods(thing)]
    assert all(str(inspect.signature(function)).startswith("(") for function in functions)


def test_what_public_functions_return_is_exported():
    functions = [thing for thing in PUBLIC.values() if inspect.isfunction(thing)]
    starts = ("init", "run", "update", "reset", "changes")
    functions += [f for thing in PUBLIC.values() for name, f in methods(thing) if name in starts]
    returned = {
        name
        for function in functions
        for name in re.findall(r"jsarsa\.[\w.]*\.(\w+)", str(function.__annotations__["return"]))
    }
    assert "StepLog" in returned
    # What is left is the rules' own scratch.
    scratch = {"ReplayMemory", "Rollout", "SwiftMemory", "TailMemory", "TraceMemory"}
    assert returned - set(PUBLIC) == scratch


@pytest.mark.parametrize("name", [name for name in PUBLIC if ">>>" in PUBLIC[name].__doc__])
def test_docstring_examples_run_and_print_what_they_show(name):
    names = {"__name__": "__main__"}
    exec(*blocks(ROOT / "docs/api.md", "python"), names)
    example = doctest.DocTestParser().get_doctest(PUBLIC[name].__doc__, names, name, None, None)
    assert doctest.DocTestRunner().run(example).failed == 0
