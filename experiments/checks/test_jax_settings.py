"""JAX's own settings are honored."""

import jax
import numpy as np
import pytest

import jsarsa
from jsarsa import envs, train
from jsarsa.execution import compiling
from tests.helpers import KEY, Scripted, assert_same_bits, python, sarsa
from tests.training.test_calls import ENV


def test_a_compiler_option_that_jax_does_not_know_costs_speed_only(monkeypatch):
    usual = train(sarsa(), ENV, KEY, steps=9).q_values()
    options = {
        "xla_gone": True,
        "xla_cpu_scheduler_type": "GONE",
        "xla_cpu_prefer_vector_width": 256,
    }
    monkeypatch.setattr(compiling, "step_options", lambda *_: options)
    assert_same_bits(train(sarsa(), ENV, KEY, steps=9).q_values(), usual)
    assert train(sarsa(), envs.from_gymnasium("Blackjack-v1"), KEY, steps=9).q_values().any()


def test_devices_and_meshes_are_honored_and_a_lost_hint_is_no_error():
    code = """
import sys, jax; jax.config.update("jax_num_cpu_devices", 3)
sys.modules["jax.experimental.xla_metadata"] = None
import jsarsa
from tests.helpers import KEY, corridor, sarsa
from jsarsa.execution.runner import CompiledRunner
read, used = CompiledRunner.read, set()
def spy(self, select):
    used.update(device.id for device in self.groups[0].log.diverged.devices())
    return read(self, select)
CompiledRunner.read = spy
def go(context):
    used.clear()
    with context:
        env = corridor(20_000, time_limit=4)
        result = jsarsa.train(sarsa(), env, jax.random.key(0), steps=9, runs=2)
        played, values = result.evaluate(jax.random.key(0), 1).sum(), result.q_values().sum()
    print(sorted(used), result.state.key.device.id if len(used) == 1 else "-", played, values)
go(jax.default_device(jax.devices()[2]))
go(jax.set_mesh(jax.make_mesh((2,), ("x",), devices=jax.devices()[1:])))
"""
    single, meshed = python(code).splitlines()
    assert single.startswith("[2] 2 -8")
    assert meshed == "[1, 2] -" + single[5:]


def test_with_jit_disabled_users_code_sees_real_numbers():
    times = []

    def show(time, action):
        times.extend([] if isinstance(time, jax.core.Tracer) else [int(time)])
        return {}

    usual = train(sarsa(), Scripted(show), KEY, steps=3).q_values()
    with jax.disable_jit(), jax.debug_nans(True):
        assert_same_bits(train(sarsa(), Scripted(show), KEY, steps=3).q_values(), usual)
    assert times == [0, 1, 2]


def test_debug_nans_passes_a_healthy_run_and_stops_at_a_sick_one():
    softly = jsarsa.Sarsa(jsarsa.Table(), jsarsa.Softmax())
    wild = sarsa(jsarsa.Linear(jsarsa.TileCoding(), 1e30))
    with jax.debug_nans(True):
        np.testing.assert_array_equal(
            train(softly, ENV, KEY, steps=3).returns, [[np.nan, np.nan, -3]]
        )
        with pytest.raises(FloatingPointError):
            train(wild, ENV, KEY, steps=9, window=9)
