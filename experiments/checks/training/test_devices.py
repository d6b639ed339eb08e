"""Where a job runs. experiments/checks has several devices, and every accelerator branch."""

import dataclasses

import jax
import numpy as np
import pytest

import jsarsa
from jsarsa import envs, train
from jsarsa._xla.backend import compiling_for
from jsarsa.execution import driver, placement
from jsarsa.execution.layout import Layout, fitted
from jsarsa.execution.runner import CompiledRunner
from tests.helpers import KEY, assert_same_bits, corridor, sarsa

CLIFF, POLE, GIB = envs.CliffWalking(), envs.CartPole(), 2**30
NETWORK = sarsa(jsarsa.Network(), credit=jsarsa.LambdaReturn())
WIDE = NETWORK.replace(q=jsarsa.Network(jsarsa.MLP((2048, 2048))))


def check_accelerator_branches(agent, env, **options):
    usual = train(agent, env, KEY, window=options.get("steps") and 212, **options)
    with compiling_for("gpu"):
        found = train(agent, env, KEY, window=options.get("steps") and 212, **options)
    weights = [jax.tree.leaves(agent.weights(result.state)) for result in (found, usual)]
    assert any(leaf.any() for leaf in weights[0])
    if isinstance(env.spec.obs, jsarsa.Discrete):
        assert_same_bits(*weights)
    for ours, theirs in zip(*weights, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-4)
    for name, curve in usual.dataset().items():
        np.testing.assert_allclose(found.dataset()[name], curve, rtol=1e-4, atol=1e-5)


def test_an_accelerators_branches_give_the_cpus_results():
    agent = sarsa(jsarsa.Table(0.3), credit=jsarsa.Traces(0.7))
    check_accelerator_branches(agent, CLIFF, steps=700, runs=3)


def test_an_accelerators_runs_stay_on_it_and_rounds_never_cut_a_block(monkeypatch):
    pieces, reads, advance, read = [], [], CompiledRunner.advance, CompiledRunner.read

    def watched(self, plan, deadline):
        pieces.extend(plan.batches[: plan.pieces].tolist())
        return advance(self, plan, deadline)

    monkeypatch.setattr(CompiledRunner, "advance", watched)
    monkeypatch.setattr(CompiledRunner, "read", lambda *given: reads.append(1) or read(*given))
    monkeypatch.setattr(driver, "_first_pace", lambda job: 5)
    monkeypatch.setattr(driver, "ROUND_SECONDS", 0)
    with compiling_for("gpu"):
        agent = sarsa(jsarsa.Table(0.3), credit=jsarsa.Traces(0.7))
        train(agent, CLIFF, KEY, steps=150, window=100, runs=3)
    assert pieces == [32, 32, 32, 4, 32, 18]
    assert len(reads) == 1


def test_a_result_says_where_it_ran_also_when_it_comes_from_a_file(tmp_path):
    options = {"steps": 9, "checkpoint": tmp_path / "run.npz"}
    for device in "CPU", jax.devices()[0], jax.devices():
        result = train(sarsa(), corridor(3), KEY, **options, device=device)
        assert result.device == result.dataset().attrs["device"] == "cpu"
        assert "on cpu" in repr(result)
    data = jsarsa.sweep(sarsa(), corridor(3), KEY, {"discount": [0, 1]}, steps=9, device="cpu")
    assert data.attrs["device"] == "cpu"


@pytest.mark.parametrize(
    ("device", "message"),
    [
        ("quantum", "device='quantum' is not available"),
        ("", "device='' is not available"),
        (0, "one of jax.devices"),
        ([], "one of jax.devices"),
        (jax.devices() * 2, "different devices"),
    ],
)
def test_a_bad_device_is_named(device, message):
    with pytest.raises((ValueError, TypeError), match=message):
        train(sarsa(), CLIFF, KEY, steps=9, device=device)


@dataclasses.dataclass(frozen=True)
class Card:
    id: int
    platform = "gpu"
    device_kind = "card"
    process_index = 0


CARDS = tuple(map(Card, range(4)))


@pytest.mark.parametrize(
    ("agent", "env", "runs", "num_envs", "device", "used", "shares"),
    [
        (sarsa(), CLIFF, 30, 1, None, "cpu", 1),
        (sarsa(), CLIFF, 65536, 1, None, "4 x card", 1),
        (sarsa(), CLIFF, 1, 65536, None, "card", 1),
        (sarsa(), CLIFF, 1, 8, "gpu", "card", 1),
        (sarsa(), CLIFF, 1, 6, CARDS, "3 x card", 3),
        (NETWORK, POLE, 1, 8, None, "cpu", 1),
        (NETWORK, POLE, 2, 256, None, "2 x card", 1),
        (NETWORK, POLE, 2, 256, CARDS, "4 x card", 2),
        (NETWORK.replace(credit=jsarsa.LambdaReturn(0.5, 2, 4)), POLE, 1, 4, CARDS, "2 x card", 2),
        (WIDE, POLE, 1, 1, None, "card", 1),
        (WIDE, POLE, 1, 1024, None, "4 x card", 4),
    ],
)
def test_a_job_goes_where_it_is_fastest(
    monkeypatch, agent, env, runs, num_envs, device, used, shares
):
    loop = jsarsa.Loop(agent, env, num_envs)
    shapes = jax.eval_shape(loop.init, KEY)
    monkeypatch.setattr(jax, "devices", lambda platform=None: list(CARDS))
    monkeypatch.setattr(placement, "cores", lambda: 16)
    chosen = placement.place(loop, shapes, runs, device)
    assert (str(chosen), chosen.shares) == (used, shares)
    with jax.default_device(jax.local_devices()[0]):
        assert (str(placement.place(loop, shapes, runs, device)) == "cpu") == (device is None)


@pytest.mark.parametrize(
    ("state", "scratch", "expected"),
    [(1, 1, (1, 32, True)), (1, 9, (8, 4, True)), (2, 0, (1, 32, True)), (5, 5, (4, 8, False))],
)
def test_blocks_are_as_wide_as_memory_allows(state, scratch, expected):
    def needed(layout):
        return layout.lanes * (state + scratch) * GIB

    layout = fitted(Layout(1, 1, 32), state * GIB, 80 * GIB, needed)
    assert (layout.groups, layout.lanes, layout.resident) == expected


def test_a_run_that_cannot_fit_is_refused_with_its_size():
    with pytest.raises(ValueError, match=r"one run needs 90.00 GiB .* 80.00 GiB is free"):
        fitted(Layout(1, 1, 32), 90 * GIB, 80 * GIB, lambda _: pytest.fail("it was compiled"))
    with pytest.raises(ValueError, match=r"one run needs 99.00 GiB"):
        fitted(Layout(1, 1, 32), GIB, 80 * GIB, lambda layout: layout.lanes * 99 * GIB)


@pytest.mark.parametrize(("tasks", "visible"), [("2", "all"), ("8", "0")])
def test_under_slurm_one_task_for_each_host_sees_all_its_gpus(monkeypatch, tasks, visible):
    settings = {"jax_cuda_visible_devices": "0"}  # As `jax.distributed.initialize` leaves it.
    monkeypatch.setattr(jax.distributed, "initialize", lambda: None)
    monkeypatch.setattr(jax.config, "update", settings.__setitem__)
    monkeypatch.setenv("SLURM_NTASKS", tasks)
    monkeypatch.setenv("SLURM_STEP_NUM_NODES", "2")
    jsarsa.join_cluster()
    assert settings["jax_cuda_visible_devices"] == visible
    assert settings.keys() <= jax.config.values.keys()
