import sys
from types import SimpleNamespace

import jsarsa
from tests.helpers import KEY, corridor, sarsa


def train(**options):
    jsarsa.train(sarsa(), corridor(10), KEY, steps=100, **options)


def test_a_terminal_gets_a_bar_and_a_pipe_gets_nothing(capsys, monkeypatch):
    train()
    assert capsys.readouterr() == ("", "")
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setenv("TERM", "xterm")
    train(progress=False)
    assert capsys.readouterr() == ("", "")
    train()
    out, error = capsys.readouterr()
    assert (out, "100%" in error) == ("", True)


def test_a_notebook_cell_is_updated_in_place(monkeypatch):
    shown = []
    display = SimpleNamespace(
        display=lambda first, display_id: SimpleNamespace(update=shown.append)
    )
    shell = SimpleNamespace(kernel=None)
    monkeypatch.setitem(
        sys.modules, "IPython", SimpleNamespace(get_ipython=lambda: shell, display=display)
    )
    train()
    assert "100%" in shown[-1]._repr_mimebundle_(None, None)["text/plain"]
