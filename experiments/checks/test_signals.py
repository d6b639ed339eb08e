"""A signal saves the job whatever the environment is doing. `interruptions` times it."""

import json
import os
import signal
import subprocess
import sys
import threading
import time
from functools import partial

import gymnasium
import numpy as np
import pytest

from jsarsa import envs, train
from jsarsa._xla.backend import compiling_for
from jsarsa.execution.runner import CompiledRunner
from tests.helpers import KEY, ROOT, Scripted, sarsa


@pytest.fixture(autouse=True)
def usual_ctrl_c():
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, previous)


def saved_position(path):
    with np.load(path) as file:
        return json.loads(file["manifest"].tobytes())["progress"]["position"]


class Eventful(gymnasium.Env):
    """Calls `events` with the number of each step, counted over all its copies."""

    observation_space = action_space = gymnasium.spaces.Discrete(2)

    def __init__(self, events):
        self.events = events

    def reset(self, *, seed=None, options=None):
        return 0, {}

    def step(self, action):
        self.events()
        return 0, 1.0, True, False, {}


def at_step(number, event):
    steps = []

    def count():
        steps.append(None)
        return event() if len(steps) == number else None

    return count, steps


def on_host(events, path, **options):
    env = envs.from_gymnasium(lambda: Eventful(events))
    return train(sarsa(), env, KEY, **{"steps": 2000, "window": 2000} | options, checkpoint=path)


def ctrl_c():
    os.kill(os.getpid(), signal.SIGINT)
    time.sleep(0.01)


@pytest.mark.parametrize(
    ("event", "error"), [(ctrl_c, KeyboardInterrupt), (lambda: 1 / 0, ZeroDivisionError)]
)
def test_a_host_job_saves_the_step_before_a_signal_or_an_error(tmp_path, event, error):
    events, steps = at_step(5, event)
    with pytest.raises(error):
        on_host(events, tmp_path / "run.npz")
    assert (len(steps), saved_position(tmp_path / "run.npz")) == (5, 4)
    with pytest.warns(RuntimeWarning, match="episodes restart"):
        assert on_host(events, tmp_path / "run.npz").reward_rate.tolist() == [[1]]
    assert len(steps) == 2001


def test_an_evaluation_that_is_interrupted_is_played_after_the_resume(tmp_path):
    events, steps = at_step(12, ctrl_c)
    options = {"steps": 20, "window": 20, "evaluate_every": 10, "evaluate_episodes": 5}
    with pytest.raises(KeyboardInterrupt):
        on_host(events, tmp_path / "run.npz", **options)
    assert (len(steps), saved_position(tmp_path / "run.npz")) == (12, 10)
    with pytest.warns(RuntimeWarning, match="episodes restart"):
        assert on_host(events, tmp_path / "run.npz", **options).evaluation_steps.tolist() == [
            10,
            20,
        ]


def test_a_slow_compiled_environment_gets_short_rounds_from_the_first_step(tmp_path, monkeypatch):
    advance = CompiledRunner.advance

    def interrupted(*arguments):
        done = advance(*arguments)
        ctrl_c()
        return done

    monkeypatch.setattr(CompiledRunner, "advance", interrupted)
    with pytest.raises(KeyboardInterrupt):
        train(sarsa(), Scripted(lambda *_: {}), KEY, steps=10**6, checkpoint=tmp_path / "run.npz")
    assert saved_position(tmp_path / "run.npz") == 1


def test_ctrl_c_in_a_terminal_saves_although_the_workers_die_first(tmp_path):
    code = f"""
import signal, gymnasium, jsarsa
from tests.helpers import KEY, sarsa
signal.signal(signal.SIGINT, signal.default_int_handler)
env = jsarsa.envs.from_gymnasium(gymnasium.make_vec("Blackjack-v1", 2, "async"))
announce = {{"callback": lambda _: print(flush=True), "callback_every": 1000}}
jsarsa.train(sarsa(), env, KEY, steps=10**9, checkpoint={str(tmp_path / "run.npz")!r}, **announce)
"""
    options = {"cwd": ROOT, "stdout": -1, "stderr": -1, "start_new_session": True}
    with subprocess.Popen([sys.executable, "-c", code], **options) as child:
        child.stdout.readline()
        time.sleep(0.02)
        os.killpg(child.pid, signal.SIGINT)
        try:
            assert b"KeyboardInterrupt" in child.communicate(timeout=60)[1]
        finally:
            child.kill()
    assert saved_position(tmp_path / "run.npz") >= 500


@pytest.mark.parametrize("saves", [False, True])
@pytest.mark.parametrize("platform", ["cpu", "gpu"])
def test_ctrl_c_gets_out_of_an_environment_that_hangs(tmp_path, saves, platform):
    def hang():
        threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGINT)).start()
        time.sleep(60)
        raise AssertionError("the signal did not break in")

    with pytest.raises(KeyboardInterrupt), compiling_for(platform):
        on_host(at_step(50, hang)[0], tmp_path / "run.npz" if saves else None)
    assert not saves or saved_position(tmp_path / "run.npz") == 49


class Stuck(Eventful):
    def step(self, action):
        time.sleep(1)  # The parent is then waiting for it.
        os.kill(os.getppid(), signal.SIGINT)
        time.sleep(30)
        raise AssertionError("nothing ended this worker")


def test_ctrl_c_does_not_wait_for_workers_that_hang():
    made = []

    def make():
        made.append(gymnasium.vector.AsyncVectorEnv([partial(Stuck, None)], context="spawn"))
        return made[-1]

    with pytest.raises(KeyboardInterrupt):
        train(sarsa(), envs.from_gymnasium(make), KEY, steps=9)
    assert made[-1].processes[0].exitcode == -signal.SIGTERM


def test_an_observation_outside_its_space_leaves_the_last_checkpoint_as_it_was(tmp_path):
    class Faulty(Eventful):
        def step(self, action):
            return 7 * bool(self.events()), 1.0, False, False, {}

    events = at_step(1000, lambda: True)[0]
    env, path = envs.from_gymnasium(lambda: Faulty(events)), tmp_path / "run.npz"
    options = {"steps": 2000, "window": 2000, "checkpoint": path, "checkpoint_seconds": 0}
    with pytest.raises(ValueError, match="Faulty showed an observation with the index 7"):
        train(sarsa(), env, KEY, **options)
    assert 0 < saved_position(path) < 1000
    with pytest.warns(RuntimeWarning, match="episodes restart"):
        assert np.isfinite(train(sarsa(), env, KEY, **options).q_values()).all()
