"""The code that is meant for accelerators, run on a CPU and lowered for a TPU."""

import re

import jax
import numpy as np
import pytest

import jsarsa
from experiments.accelerators.programs import PROGRAMS
from experiments.checks.training.test_devices import check_accelerator_branches
from jsarsa import train
from jsarsa._xla.backend import compiling_for
from jsarsa.execution import driver, runner
from jsarsa.execution.layout import bytes_of
from tests.helpers import KEY, assert_same_bits


@pytest.mark.parametrize("name", PROGRAMS)
def test_they_give_the_cpus_results_and_lower_for_a_tpu(name, monkeypatch):
    traced, lower = [], jax.stages.Traced.lower

    def watched(program, **options):
        traced.extend([program] * (program.fun_name == "advance_group"))
        return lower(program, **options)

    monkeypatch.setattr(jax.stages.Traced, "lower", watched)
    agent, env, options = PROGRAMS[name]
    check_accelerator_branches(agent, env, runs=3, **options)
    text = traced[-1].lower(lowering_platforms=("tpu",)).as_text(debug_info=True)
    assert "guard" in text
    assert not re.search(r"@\w*callback|stablehlo.(infeed|outfeed|send)|inlineable", text)


@pytest.mark.parametrize(
    "name", ["table, n-step", "tiles, true online", "network, λ-return, episodes"]
)
def test_a_users_own_program_gets_the_branches_of_the_platform_it_is_lowered_for(name):
    loop = jsarsa.Loop(*PROGRAMS[name][:2], 2)
    traced = jax.jit(lambda key: loop.run(loop.init(key), 80)).trace(KEY)
    texts = {x: traced.lower(lowering_platforms=(x,)).as_text() for x in ("cpu", "cuda", "tpu")}
    loops = {platform: text.count("stablehlo.while") for platform, text in texts.items()}
    assert loops["cuda"] < loops["cpu"] > loops["tpu"]
    with compiling_for("gpu"):
        simulated = jax.jit(lambda key: loop.run(loop.init(key), 80))(KEY)[1]
    np.testing.assert_allclose(
        simulated.td_error, traced.lower().compile()(KEY)[1].td_error, atol=1e-5
    )


def test_gradients_pass_through_them():
    def error(step_size):
        agent, env, _ = PROGRAMS["table, traces"]
        loop = jsarsa.Loop(agent.replace(q=jsarsa.Table(step_size)), env)
        return (loop.run(loop.init(KEY), 24)[1].td_error ** 2).sum()

    with compiling_for("gpu"):
        found = float(jax.jit(jax.grad(error))(0.3))
    assert 0 != found == pytest.approx(float(jax.jit(jax.grad(error))(0.3)), rel=1e-5)


@pytest.mark.parametrize("name", ["table, traces, colliding", "network, λ-return, episodes"])
def test_where_they_stop_and_resume_changes_no_bit(name, tmp_path, monkeypatch):
    agent, env, options = PROGRAMS[name]
    with compiling_for("gpu"):
        whole, file = train(agent, env, KEY, **options), tmp_path / "run.npz"
        train(agent, env, KEY, **options, checkpoint=file, callback=bool, callback_every=148)
        monkeypatch.setattr(driver, "ROUND_SECONDS", 0)
        resumed = train(agent, env, KEY, **options, checkpoint=file)
    assert_same_bits(*((x.returns, agent.weights(x.state)) for x in (whole, resumed)))


@pytest.mark.parametrize(("room", "groups", "resident"), [(50, 1, True), (6, 3, False)])
def test_runs_that_do_not_fit_take_turns(monkeypatch, room, groups, resident):
    agent, env, options = PROGRAMS["table, episodes"]
    layouts, layout_for = [], runner.layout_for
    monkeypatch.setattr(runner, "_least_free", lambda job: room * bytes_of(job.shapes))
    monkeypatch.setattr(
        runner, "layout_for", lambda *x: layouts.append(layout_for(*x)) or layouts[-1]
    )
    monkeypatch.setattr(driver, "ROUND_SECONDS", 0)
    check_accelerator_branches(agent, env, runs=11, **options)
    assert layouts[-1].resident == resident
    assert layouts[-1].groups >= groups
