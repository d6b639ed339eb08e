"""What the tests, and the longer ones in experiments/checks, share."""

import os

import jax
import pytest
from hypothesis import HealthCheck, settings
from matplotlib import pyplot

from jsarsa.cli import cache, commands

COMPILE = "/jax/core/compile/backend_compile_duration"

os.environ["MPLBACKEND"] = "Agg"
# Every test also checks that nothing relies on implicit promotion.
jax.config.update("jax_numpy_dtype_promotion", "strict")
jax.config.update("jax_numpy_rank_promotion", "raise")

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=25,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


_compiled = []
jax.monitoring.register_event_duration_secs_listener(
    lambda event, *_, **__: _compiled.append(None) if event == COMPILE else None
)


@pytest.fixture(autouse=True)
def _bounded_caches():
    """JAX keeps each program's memory maps, and a process that runs out of them crashes."""
    if len(_compiled) > 1000:
        _compiled.clear()
        jax.clear_caches()


@pytest.fixture
def lenient():
    """For other people's libraries, which need JAX's usual promotion rules."""
    with jax.numpy_dtype_promotion("standard"), jax.numpy_rank_promotion("allow"):
        yield


@pytest.fixture
def compiles():
    """A list that grows by one for each program compiled."""
    seen = []

    def listen(event, seconds, **details):
        if event == COMPILE:
            seen.append(details)

    jax.monitoring.register_event_duration_secs_listener(listen)
    yield seen
    jax.monitoring.unregister_event_duration_listener(listen)


@pytest.fixture
def cli(capsys, monkeypatch, tmp_path):
    """Run the command in a scratch folder; return what it prints, having checked its status."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(cache, "enable", lambda: None)  # No cache at home.

    def call(line, *more, status=0):
        with pytest.raises(SystemExit) as stop:
            commands.call([*line.split(), *more])
        out, error = capsys.readouterr()
        assert stop.value.code == status, error
        return error if status else out

    return call


@pytest.fixture
def scratch_folder(tmp_path, monkeypatch, lenient):
    monkeypatch.chdir(tmp_path)
    yield
    pyplot.close("all")
