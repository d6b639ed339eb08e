"""Results have the same bits however runs are laid out."""

import os

import numpy as np
import pytest

import jsarsa
from experiments.accelerators.one_agent import JOBS
from jsarsa import envs, train
from jsarsa._xla.lanes import LIGHT_LANES
from jsarsa.execution import driver
from jsarsa.execution.layout import cores
from jsarsa.execution.runner import CompiledRunner
from tests.helpers import KEY, assert_same_bits, python, sarsa
from tests.training.test_train import first_runs


@pytest.mark.parametrize(
    ("parts", "length"),
    [
        ({}, {"episodes": 30}),
        ({"target": jsarsa.Expected(), "credit": jsarsa.Traces(0.7)}, {"steps": 1500}),
        ({"target": jsarsa.Sigma(0.3), "credit": jsarsa.NStep(3)}, {"steps": 1500, "num_envs": 3}),
        ({"credit": jsarsa.Traces(0.7, "replacing")}, {"steps": 4000, "num_envs": 40}),
        ({"credit": jsarsa.TrueOnline(0.7), "double": True}, {"steps": 1500}),
        ({"credit": jsarsa.LambdaReturn()}, {"steps": 3000, "num_envs": 6}),
        ({"credit": jsarsa.Traces(0.7)}, {"steps": 1500, "num_envs": 2}),
    ],
)
def test_a_run_depends_on_the_key_and_its_number_alone(monkeypatch, parts, length):
    agent = sarsa(jsarsa.Table(0.3), jsarsa.LinearSchedule(0.7, 0.1, 900), 0.93, **parts)
    env = envs.CliffWalking(slip=0.1, step_reward=-0.7)
    alone = train(agent, env, KEY, **length)
    monkeypatch.setattr(driver, "ROUND_SECONDS", 0)
    many = train(agent, env, KEY, runs=70, **length)
    assert_same_bits(first_runs(many, 1), first_runs(alone, 1))
    assert len(np.unique(many.q_values(), axis=0)) == 70


@pytest.mark.parametrize("target", [jsarsa.Sampled(), jsarsa.Expected()])
def test_the_widest_blocks_give_the_same_bits_also_at_a_known_pace(target):
    agent = sarsa(jsarsa.Table(0.3), discount=0.93, target=target)
    env = envs.CliffWalking(slip=0.1, step_reward=-0.7)
    alone, runs = train(agent, env, KEY, steps=30_000), LIGHT_LANES * cores()
    for _ in range(2):
        many = train(agent, env, KEY, steps=30_000, runs=runs)
        assert_same_bits(first_runs(many, 1), first_runs(alone, 1))


def test_your_own_code_starts_with_one_step_however_fast_it_was(monkeypatch):
    lengths, advance = [], CompiledRunner.advance

    def watched(self, plan, deadline):
        lengths.append(plan.length)
        return advance(self, plan, deadline)

    agent = sarsa(jsarsa.Linear(jsarsa.FeatureFunction(lambda obs: obs, sparse_size=48), 0.1))
    train(agent, envs.CliffWalking(), KEY, steps=1000)
    monkeypatch.setattr(CompiledRunner, "advance", watched)
    train(agent, envs.CliffWalking(), KEY, steps=1000)
    assert lengths[0] == 1


def test_the_same_results_on_four_devices():
    code = """
import jax; jax.config.update("jax_num_cpu_devices", {})
import jsarsa, hashlib
from tests.helpers import KEY, sarsa
r = jsarsa.train(sarsa(jsarsa.Table(0.3)), jsarsa.envs.CliffWalking(), KEY, episodes=20, runs=37)
print(hashlib.sha256(r.returns.tobytes() + r.q_values().tobytes()).hexdigest())
"""
    assert python(code.format(4)) == python(code.format(1))


@pytest.mark.parametrize("name", JOBS)
def test_one_agent_on_four_devices_matches_one_device_and_resumes(name, tmp_path):
    code = (
        f"from experiments.accelerators.one_agent import check; check({name!r}, {str(tmp_path)!r})"
    )
    python(code, env=os.environ | {"JAX_NUM_CPU_DEVICES": "4"})
