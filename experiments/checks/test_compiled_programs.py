"""What the compiler makes of the training step."""

import gc
import re
from contextlib import closing

import jax
import numpy as np
import pytest

import jsarsa
from experiments.accelerators.programs import PROGRAMS
from jsarsa import Loop, envs
from jsarsa._xla import one_kernel, one_thread
from jsarsa.execution import compiling
from jsarsa.execution.budget import Budget
from jsarsa.execution.job import Job
from jsarsa.execution.runner import CompiledRunner
from tests.helpers import KEY, assert_same_bits, corridor, sarsa

AGENTS = {
    "table": (
        sarsa(credit=jsarsa.NStep(2), double=True),
        envs.GridWorld(slip=0.1, time_limit=50),
        2,
    ),
    "tiles": (
        sarsa(jsarsa.Linear(jsarsa.TileCoding(), 0.1), credit=jsarsa.TrueOnline()),
        envs.MountainCar(),
        1,
    ),
    "network": (
        jsarsa.Normalized(
            sarsa(
                jsarsa.Network(jsarsa.MLP((8,))),
                jsarsa.LinearSchedule(1, 0, 9),
                credit=jsarsa.LambdaReturn(0.5, 4, 2),
            )
        ),
        envs.Acrobot(),
        2,
    ),
}


def opened(agent, env, num_envs, runs, budget=None):
    budget = budget or Budget.of_steps(100, num_envs)
    job = Job([Loop(agent, env, num_envs)], KEY, np.zeros(runs), np.arange(runs), budget)
    return closing(job.open())


@pytest.mark.parametrize("name", AGENTS)
def test_x64_changes_no_dtype(name):
    def dtypes():
        result = jsarsa.train(
            *AGENTS[name][:2], jax.random.key(0), steps=64, num_envs=AGENTS[name][2]
        )
        assert not result.diverged.any()
        return {leaf.dtype.itemsize for leaf in jax.tree.leaves(result.state)}

    jax.config.update("jax_enable_x64", True)
    try:
        assert dtypes() <= {1, 4}
    finally:
        jax.config.update("jax_enable_x64", False)


@pytest.mark.parametrize(
    ("parts", "num_envs", "runs"),
    [
        ({}, 1, 1),
        ({}, 1, 64),
        ({"target": jsarsa.Expected()}, 8, 1),
        ({"credit": jsarsa.NStep(4)}, 1, 64),
        ({"credit": jsarsa.Traces()}, 1, 1),
        ({"credit": jsarsa.Traces()}, 4, 1),
        ({"credit": jsarsa.LambdaReturn()}, 1, 1),
        ({"q": jsarsa.Table(jsarsa.VisitCount())}, 1, 1),
        ({"credit": jsarsa.ExperienceReplay(70_049, 2, 3)}, 1, 1),  # Nor of its buffer.
        ({"credit": jsarsa.ExperienceReplay(40_028, 2, 0.25)}, 2, 3),
    ],
)
def test_a_compiled_sparse_step_holds_no_copy_of_the_table(parts, num_envs, runs):
    with opened(sarsa(**parts), corridor(10_007, time_limit=500), num_envs, runs) as runner:
        text = runner.program.result().as_text()
    assert "20014]" in text
    assert all(size % 10_007 for size in sizes_copied_in_a_step(text))


def test_a_users_own_jit_holds_no_copy_of_a_large_table():
    loop = Loop(sarsa(), corridor(10_007, time_limit=500))
    program = jax.jit(lambda loop: loop.run(loop.init(KEY), 100)).lower(loop).compile()
    sizes = list(sizes_copied_in_a_step(program.as_text()))
    assert sizes
    assert all(size % 10_007 for size in sizes)


def test_a_compiled_step_holds_no_copy_of_the_episode_log():
    with opened(sarsa(), corridor(5), 1, 64, Budget.of_episodes(4000, 1, 10**6)) as runner:
        sizes = list(sizes_copied_in_a_step(runner.program.result().as_text()))
    assert 0 < max(sizes) < 4000


def test_an_environments_short_sums_stay_out_of_xlas_library():
    places = np.linspace(-1, 1, 8000, dtype=np.float32).reshape(-1, 2)

    def nearest(obs):
        return ((places - obs[None]) ** 2).sum(1).argmin()

    env = envs.MapObservation(envs.MountainCar(), nearest, jsarsa.Spec(jsarsa.Discrete(4000), 3))
    with opened(sarsa(), env, 1, 64) as runner:
        assert "ynn_fusion" not in runner.program.result().as_text()


MANY_OPERATIONS = sarsa(
    jsarsa.Linear(jsarsa.TileCoding(), 0.02), credit=jsarsa.Traces(), double=True
)


@pytest.mark.skipif(
    not one_kernel.ON_REQUEST or jax.default_backend() != "cpu", reason="XLA decides alone"
)
@pytest.mark.parametrize("allowed", [one_kernel.MOST_OPERATIONS, 100])
def test_a_sparse_step_is_one_kernel_unless_it_is_very_long(allowed, monkeypatch):
    monkeypatch.setattr(one_kernel, "MOST_OPERATIONS", allowed)
    jax.clear_caches()
    with opened(MANY_OPERATIONS, envs.MountainCar(), 1, 64) as runner:
        text = runner.program.result().as_text()
    jax.clear_caches()
    calls = re.findall(r'to_apply=%(\w+).*xla_cpu_small_call="true"', text)
    assert ("xla_metadata_call" in calls) == (allowed > 100)


def by_way_of_libraries(obs):
    same = jax.pure_callback(lambda x: x, obs, obs, vmap_method="expand_dims")
    return jax.numpy.sort(jax.numpy.stack([same + 1, same, same + 2]))[0]


def by_way_of_a_mutable_array(obs):
    return jax.new_ref(obs)[...]


@pytest.mark.parametrize("detour", [by_way_of_libraries, by_way_of_a_mutable_array])
def test_a_step_that_cannot_be_one_kernel_still_runs(detour):
    plain = envs.CliffWalking(time_limit=20)
    results = [
        jsarsa.train(sarsa(), env, KEY, steps=200, runs=2)
        for env in (plain, envs.MapObservation(plain, detour, plain.spec))
    ]
    assert_same_bits(*(result.q_values() for result in results))


def sizes_copied_in_a_step(text):
    for computation in text.split("\n\n"):
        # A page of lazy traces is settled in one dense pass, which is not a step.
        if not computation.lstrip().startswith("ENTRY") and "settle" not in computation:
            for shape in re.findall(r"= \w+\[([\d,]+)\]\S* copy\(", computation):
                yield np.prod([int(size) for size in shape.split(",")])


def test_only_a_few_programs_are_kept_and_clear_caches_drops_those():
    """Each holds hundreds of memory maps, and a process that runs out of them crashes."""

    def held():
        gc.collect()
        return len(jax.devices()[0].client.live_executables())

    def train(num_envs):
        jsarsa.train(sarsa(), envs.CliffWalking(), KEY, steps=9, num_envs=num_envs)

    train(1)
    jax.clear_caches()
    before = held()
    train(2), train(3)
    grown = held()
    compiling._kept.cache_clear()  # As happens to each program that 64 others have followed.
    assert held() == grown - 4
    train(2)
    jax.clear_caches()
    assert held() == before


@pytest.mark.parametrize(
    "name", ["waves, true online", "tiles, true online", "network, λ-return, episodes"]
)
def test_grouping_a_programs_kernels_changes_no_bit(name, monkeypatch):
    (agent, env, options), texts, grouped = PROGRAMS[name], [], one_thread.grouped
    length = {} if "episodes" in options else {"steps": 300}

    def outcome():
        compiling._kept.cache_clear()
        result = jsarsa.train(agent, env, KEY, runs=3, **length | options)
        return result.lengths, result.state

    usual = outcome()
    monkeypatch.setattr(one_thread, "MARK", "advance_group")
    monkeypatch.setattr(one_thread, "grouped", lambda x: texts.append(grouped(x)) or texts[-1])
    with one_thread.grouping_kernels():
        assert_same_bits(outcome(), usual)
    compiling._kept.cache_clear()
    assert "%group." in texts[0]


def test_an_evaluation_is_compiled_once_and_beside_the_training(monkeypatch):
    events, compiled, advance = [], compiling._compiled_once, CompiledRunner.advance
    monkeypatch.setattr(compiling, "_compiled_once", lambda *x: events.append("c") or compiled(*x))
    monkeypatch.setattr(CompiledRunner, "advance", lambda *x: events.append("a") or advance(*x))
    compiling._kept.cache_clear()
    grid = {"q.step_size": [0.1, 0.2]}
    data = jsarsa.sweep(sarsa(), corridor(3), KEY, grid, steps=9, evaluate_episodes=2)
    assert re.fullmatch("cccca+", "".join(events))
    assert (data["evaluation"] == -3).all()
