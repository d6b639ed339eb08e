"""What the real compiler makes of a step for an H100. docs/devices.md says how to run this."""

import math
import re
from unittest import mock

import jax.numpy as jnp
import pytest

import jsarsa
from experiments.accelerators import census
from experiments.accelerators.programs import PROGRAMS, STATES, sarsa
from experiments.accelerators.workloads import OPTIONS
from experiments.benchmarks.workloads import REPLACING, network, tiles
from jsarsa import envs
from jsarsa._xla import options as xla_options
from jsarsa._xla.looping import BLOCK
from jsarsa.execution import runner
from jsarsa.execution.compiling import Compiler
from jsarsa.execution.layout import bytes_of

CAR, GIB = envs.MountainCar.textbook(), 2**30

# Name: (what to compile, the most launches in a step).
BUDGETS = {
    "cliff": ((sarsa(jsarsa.Table()), envs.CliffWalking(), 65536), 4),
    "tiles": ((tiles(), CAR, 4096), 8),
    "tiles with λ": ((tiles(credit=REPLACING), CAR, 4096), 14),
    "network": (
        (network(credit=jsarsa.LambdaReturn(0.9, 32, 8), clip=10), envs.CartPole(), 1, 128),
        20,
    ),
}


def check_no_step_waits(program):
    """The host looks once after each block of steps, or tail, and six times in each segment."""
    between = program.count().waits
    assert between <= 6
    assert program.count(blocks=1).waits == program.count(tails=1).waits == between + 1


def is_a_whole_table(instruction):
    shapes = re.findall(r"\[([\d,]+)\]", re.match(r"\S+ = (\(.*?\)|\S+) ", instruction)[1])
    return any(math.prod(map(int, shape.split(","))) % STATES == 0 for shape in shapes)


@pytest.mark.parametrize("name", BUDGETS)
def test_train_meets_its_budgets(name):
    program, budget = census.of_train(*BUDGETS[name][0]), BUDGETS[name][1]
    print(f"| {name} | {program.launches_a_step:.1f} |")
    check_no_step_waits(program)
    # Five launches in each block draw its random words and count its steps.
    assert 2 < program.launches_a_step <= budget + 5 / BLOCK


@pytest.mark.parametrize("name", BUDGETS)
def test_a_users_own_jit_never_waits(name):
    count = census.of_own_jit(*BUDGETS[name][0], batches=1024).count()
    print(f"| {name}, own jit | {len(count.kernels) / 1024:.1f} |")
    assert count.waits == 0
    assert 2 < len(count.kernels) / 1024 <= BUDGETS[name][1] + (4 if name == "network" else 0)


@pytest.mark.parametrize("name", [name for name in PROGRAMS if name != "recurrent"])
def test_no_step_waits_or_touches_a_whole_table(name):
    agent, env, options = PROGRAMS[name]
    program = census.of_train(agent, env, 64, **{k: x for k, x in options.items() if k != "steps"})
    check_no_step_waits(program)
    assert program.launches_a_step < 48
    memory = program.memory
    assert memory.alias_size_in_bytes > 0.95 * memory.output_size_in_bytes
    if not agent.sparse or isinstance(env, envs.Blackjack):
        assert memory.temp_size_in_bytes < 2 * memory.output_size_in_bytes
        return
    on_tables = [x for x in program.count(blocks=1, tails=1).kernels if is_a_whole_table(x)]
    assert any(map(is_a_whole_table, re.findall(r"%(\S+ = \S+ )scatter\(", program.text)))
    assert [x for x in on_tables if not re.match(r"\S*(scatter|dynamic_update)", x)] == []
    # Busy branches count too. Only the one that settles a page of traces needs room for a table.
    inner = "\n".join(x for x in program.text.split("\n\n") if not x.startswith("ENTRY"))
    assert not any(map(is_a_whole_table, re.findall(r"%(\S+ = \S+ )copy\(", inner)))
    share = 1.1 if "settle" in program.text else 0.02
    assert memory.temp_size_in_bytes < share * memory.output_size_in_bytes


def test_colliding_changes_are_added_in_a_fixed_order():
    agent, env, _ = PROGRAMS["table, colliding"]
    colliding, alone = (census.of_train(agent, env, 64, n).text for n in (4, 1))
    assert re.search(r" sort\(|cub_sort", colliding)
    assert not re.search(r" sort\(|cub_sort", alone)


@pytest.mark.parametrize(
    "agent", [network(credit=jsarsa.LambdaReturn(0.9, 32, 32, 2)), PROGRAMS["recurrent"][0]]
)
def test_the_census_sees_the_wait_of_a_fit_that_holds_a_loop(agent):
    program = census.of_train(agent, envs.CartPole(), 1, 128)
    assert program.count(blocks=1).waits - program.count().waits == BLOCK + 1


def test_linear_features_are_multiplied_in_float32():
    own = jsarsa.FeatureFunction(lambda obs: jnp.tanh(jnp.arange(128.0).reshape(64, 2) @ obs))
    for features in jsarsa.Fourier(7), own:
        text = census.of_train(sarsa(jsarsa.Linear(features, 0.01)), CAR, 1, 256).text
        products = re.findall(r" dot\(.*|__cublas.*", text)
        assert products
        assert all("highest" in product.lower() for product in products)


def test_runs_are_split_by_the_compilers_estimate(monkeypatch):
    job, runs = census.blueprint(tiles(credit=REPLACING), CAR), 1_000_000
    assert 20 * GIB < runs * bytes_of(job.shapes) < 40 * GIB
    for free, resident in (80 * GIB, True), (8 * GIB, False):
        monkeypatch.setattr(runner, "_least_free", lambda job, free=free: free)
        layout = runner.layout_for(job, runs, None)
        assert layout.resident == resident
        assert layout.groups * layout.lanes >= runs
        assert free / 4 < Compiler(job, layout).step()().size <= free


def test_one_agent_compiles_for_four_gpus():
    agent = network(credit=jsarsa.LambdaReturn(rollout=32, minibatches=2))
    text = census.of_train(agent, envs.CartPole(), 1, 512, shares=4).text
    assert "all-reduce" in text
    assert "f32[128,64]" in text
    assert "f32[512,64]" not in text


@pytest.mark.parametrize("name", OPTIONS)
def test_the_options_that_are_to_be_compared_take_effect(name):
    cliff = BUDGETS["cliff"][0]
    with mock.patch.dict(xla_options.REPEATABLE, OPTIONS[name]):
        program = census.of_train(*cliff, 4)
    waits = program.count(tails=1).waits
    assert (waits == 0) == name.startswith("Loops")
    assert (waits > 7) == name.startswith("No CUDA")
    assert bool(re.search(r" sort\(|cub_sort", program.text)) != name.startswith("Results")
