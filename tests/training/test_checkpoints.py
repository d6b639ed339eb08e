import json
import signal
from functools import partial
from pathlib import Path

import jax
import numpy as np
import optax
import pytest

import jsarsa
from jsarsa import envs, train
from jsarsa.storage import layout
from tests.helpers import KEY, assert_same_bits, sarsa

SAMPLES = Path(__file__).parent / "format-1"
ENV = envs.CliffWalking(slip=0.1)
SCHEDULE = jsarsa.LinearSchedule(1, 0.1, 80)
AGENTS = {
    "traces": sarsa(epsilon=SCHEDULE, credit=jsarsa.Traces(0.8)),
    "n-step": sarsa(jsarsa.Table(jsarsa.VisitCount()), credit=jsarsa.NStep(4), double=True),
    "network": jsarsa.Normalized(
        sarsa(
            jsarsa.Network(jsarsa.MLP((4,)), step_size=0.001),
            SCHEDULE,
            credit=jsarsa.LambdaReturn(0.5, 8, 2),
        )
    ),
}
AGENT = AGENTS["traces"]


def go(agent=AGENT, stop_at=None, **options):
    if stop_at is not None:
        options |= {"callback": lambda _: True, "callback_every": stop_at}
    return train(agent, ENV, **({"key": KEY, "steps": 100, "runs": 2} | options))


def assert_same_result(first, second):
    assert_same_bits((first.state, first.reward_rate), (second.state, second.reward_rate))


@pytest.mark.parametrize("name", AGENTS)
def test_37_steps_saved_and_63_more_equal_100(tmp_path, name):
    path = tmp_path / "run.npz"
    assert np.isfinite(go(AGENTS[name], 37, checkpoint=path).reward_rate[0]).sum() == 37
    calls = []
    assert_same_result(go(AGENTS[name], checkpoint=path, callback=calls.append), go(AGENTS[name]))
    assert len(calls) == 63


@pytest.mark.parametrize("name", AGENTS)
def test_stored_samples_of_format_1_open_and_resume(tmp_path, name):
    expected = json.loads((SAMPLES / "expected.json").read_text())[name]
    agent, path = AGENTS[name], tmp_path / "run.npz"
    state = jsarsa.load(SAMPLES / f"{name}-agent.npz", agent, ENV.spec)
    np.testing.assert_allclose(agent.values(state, 36), expected["values"], rtol=1e-4)
    path.write_bytes((SAMPLES / f"{name}-checkpoint.npz").read_bytes())
    calls = []
    result = go(agent, checkpoint=path, callback=calls.append)
    assert len(calls) == 63
    assert result.reward_rate[0, :37].tolist() == expected["rewards"]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_saves_before_it_acts(tmp_path, number):
    path, calls = tmp_path / "run.npz", []

    def interrupt(result):
        calls.append(result)
        if len(calls) == 10:
            signal.raise_signal(number)

    previous = signal.signal(number, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            go(checkpoint=path, callback=interrupt)
        assert signal.getsignal(number) is signal.default_int_handler
    finally:
        signal.signal(number, previous)
    assert_same_result(go(checkpoint=path, callback=calls.append), go())
    assert len(calls) == 100


def test_a_failed_write_loses_nothing(tmp_path, monkeypatch):
    path = tmp_path / "run.npz"
    go(stop_at=20, checkpoint=path)
    before = path.read_bytes()

    def full_disk(file, **arrays):
        file.write(b"half")
        raise OSError("No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(np, "savez", full_disk)
        with pytest.raises(OSError, match="No space"):
            go(checkpoint=path, checkpoint_seconds=0)
    assert sorted(file.read_bytes() for file in tmp_path.iterdir()) == [b"", before]  # And a lock.
    assert_same_result(go(checkpoint=path), go())


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: data[: len(data) // 2],
        lambda data: data[:200] + b"x" + data[201:],
        lambda data: b"",
    ],
)
def test_a_damaged_checkpoint_is_named_and_the_previous_one_survives(tmp_path, damage):
    path = tmp_path / "run.npz"
    go(stop_at=20, checkpoint=path)
    go(stop_at=40, checkpoint=path)
    good = Path(f"{path}.previous").read_bytes()
    path.write_bytes(damage(path.read_bytes()))
    with pytest.warns(RuntimeWarning, match="run.npz is damaged"):
        assert_same_result(go(checkpoint=path), go())
    assert Path(f"{path}.previous").read_bytes() == good


def test_another_jobs_file_is_refused_and_kept(tmp_path):
    path = tmp_path / "run.npz"
    go(checkpoint=path)
    before = path.read_bytes()
    for options, message in (
        ({"agent": AGENT.replace(discount=0.5)}, 'agent.discount = "1.0", and this has "0.5"'),
        ({"runs": 3}, "runs"),
        ({"steps": 200}, "steps"),
        ({"key": jax.random.key(1)}, "key"),
    ):
        with pytest.raises(ValueError, match=f"does not match: .*{message}"):
            go(checkpoint=path, **options)
    assert path.read_bytes() == before
    notes = tmp_path / "notes.txt"
    notes.write_text("mine")
    with pytest.raises(ValueError, match="is damaged, or is not jsarsa's"):
        go(checkpoint=notes)
    assert notes.read_text() == "mine"


def test_save_and_load(tmp_path):
    result, path = go(), tmp_path / "agent"
    for state in (result.run_state(1), result.state):
        jsarsa.save(path, state, overwrite=True)
        assert_same_bits(jsarsa.load(path, AGENT, ENV.spec), state)
    with pytest.raises(FileExistsError):
        jsarsa.save(path, result.state)
    with pytest.raises(ValueError, match="does not match this agent"):
        jsarsa.load(path, sarsa(double=True), ENV.spec)
    with pytest.raises(ValueError, match="does not match"):
        jsarsa.load(path, AGENT, envs.GridWorld().spec)


def test_pickles_and_newer_formats_are_refused(tmp_path):
    np.savez(tmp_path / "pickled.npz", manifest=np.array([{}], object))
    with pytest.raises(ValueError, match="damaged"):
        jsarsa.load(tmp_path / "pickled.npz", AGENT, ENV.spec)
    np.savez(
        tmp_path / "new.npz", manifest=np.frombuffer(b'{"format": 3, "kind": "agent"}', np.uint8)
    )
    with pytest.raises(ValueError, match="upgrade jsarsa"):
        jsarsa.load(tmp_path / "new.npz", AGENT, ENV.spec)


class KeyKeeper(envs.Environment):
    """Its state holds a typed key and a Python int."""

    @property
    def spec(self):
        return jsarsa.Spec(jsarsa.Discrete(2), 2)

    def reset(self, key):
        return (key, 0), jsarsa.TimeStep(0)

    def step(self, key, state, action):
        own, time = jax.random.fold_in(state[0], 1), state[1] + 1
        return (own, time), jsarsa.TimeStep(action, jax.random.uniform(own), time > 6)


def test_an_environment_that_keeps_a_key_resumes(tmp_path):
    envs.check_env(KeyKeeper(), episodes=2, steps=8)
    call = partial(train, sarsa(), KeyKeeper(), KEY, steps=100)
    call(checkpoint=tmp_path / "run.npz", callback=lambda _: True, callback_every=37)
    assert_same_result(call(checkpoint=tmp_path / "run.npz"), call())


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda rate: optax.adam(rate), "other code or data behind agent.q.optimizer"),
        (lambda rate: partial(optax.adam, b1=rate), r'optimizer.b1 = "0.25", and this has "0.5"'),
    ],
)
def test_the_numbers_inside_an_optimizer_must_match(tmp_path, make, message):
    def resume(rate):
        agent = sarsa(jsarsa.Network(jsarsa.MLP(()), make(rate)))
        return go(agent, checkpoint=tmp_path / "run.npz")

    assert_same_bits(resume(0.25).state, resume(0.25).state)
    with pytest.raises(ValueError, match=message):
        resume(0.5)


def test_deleting_the_file_starts_again(tmp_path):
    path, calls = tmp_path / "run.npz", []
    go(stop_at=20, checkpoint=path)
    go(stop_at=40, checkpoint=path)
    path.unlink()
    go(checkpoint=path, callback=calls.append)
    assert len(calls) == 100


def test_a_kill_between_the_renames_loses_nothing(tmp_path):
    path, calls = tmp_path / "run.npz", []
    go(stop_at=40, checkpoint=path)
    path.rename(f"{path}.next")
    assert_same_result(go(checkpoint=path, callback=calls.append), go())
    assert len(calls) == 60


def test_a_second_job_on_one_file_is_refused(tmp_path):
    def intrude(result):
        with pytest.raises(ValueError, match=r"another job is writing to .*run\.npz"):
            go(checkpoint=tmp_path / "run.npz")
        return True

    assert go(checkpoint=tmp_path / "run.npz", callback=intrude).step == 1


def test_an_error_in_a_callback_saves_first(tmp_path):
    path, calls = tmp_path / "run.npz", []
    with pytest.raises(ZeroDivisionError):
        go(checkpoint=path, callback=lambda _: 1 / 0, callback_every=30)
    assert_same_result(go(checkpoint=path, callback=calls.append), go())
    assert len(calls) == 70


def test_a_stop_inside_a_window_or_an_episode_count_resumes_to_the_same_bits(tmp_path):
    for name, length in (
        ("a", {"steps": 900, "window": 450}),
        ("b", {"steps": None, "episodes": 3}),
    ):
        go(stop_at=37, checkpoint=tmp_path / name, **length)
        assert_same_result(go(checkpoint=tmp_path / name, **length), go(**length))


@pytest.mark.parametrize("name", ["n-step", "network"])
def test_a_finished_job_reopens_with_the_agents_that_it_ended_with(tmp_path, name):
    assert_same_result(*(go(AGENTS[name], checkpoint=tmp_path / "run.npz") for _ in range(2)))


def test_scratch_of_another_version_is_settled_and_only_the_episodes_restart(tmp_path, monkeypatch):
    path, seen = tmp_path / "run.npz", []
    stopped = go(stop_at=37, checkpoint=path)
    monkeypatch.setitem(layout.SCRATCH_VERSIONS, "TraceMemory", 99)
    with pytest.warns(RuntimeWarning, match="its episodes under way restart"):
        result = go(checkpoint=path, callback=seen.append)
    assert (len(seen), result.step) == (63, 100)
    assert_same_bits(result.reward_rate[:, :37], stopped.reward_rate)
    assert (seen[0].q_values() != stopped.q_values()).sum((1, 2)).tolist() == [1, 1]
