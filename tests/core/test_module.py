import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import jsarsa
from jsarsa import envs
from jsarsa.core.module import Module
from tests.helpers import python, sarsa


def test_jit_never_confuses_two_classes_with_the_same_fields():
    def make(factor):
        class Scale(Module):
            value: float

            def scaled(self):
                return self.value * factor

        return Scale

    call, classes = jax.jit(lambda part: part.scaled()), [make(factor) for factor in range(16)]
    for _ in range(20):
        assert [float(call(kind(1.0))) for kind in classes] == list(range(16))


def test_numbers_however_written_share_one_trace():
    traces = []
    read = jax.jit(lambda agent: traces.append(1) or agent.discount)
    for discount in (0.9, 1, np.float64(0.5), jnp.float32(0.25)):
        assert read(sarsa(discount=discount)) == pytest.approx(float(discount))
    assert len(traces) == 1


def test_parts_are_immutable_and_replace_checks():
    policy = jsarsa.EpsilonGreedy(0.1)
    with pytest.raises(AttributeError):
        policy.epsilon = 0.2
    with pytest.raises(ValueError, match="epsilon"):
        policy.replace(epsilon=2)


def test_tracers_and_unflattening_are_not_checked():
    assert jax.jit(lambda x: jsarsa.EpsilonGreedy(x).epsilon)(2.0) == 2
    assert jax.tree.map(lambda x: -1, jsarsa.EpsilonGreedy(0.1)).epsilon == -1


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: jsarsa.EpsilonGreedy(1.5), r"epsilon must be a number in \[0, 1\], got 1.5"),
        (lambda: jsarsa.EpsilonGreedy("0.1"), "got '0.1'"),
        (lambda: jsarsa.EpsilonGreedy(jsarsa.LinearSchedule(2, 0, 10)), "epsilon .* got 2"),
        (lambda: jsarsa.Softmax(0), "temperature must be a number above 0"),
        (lambda: jsarsa.Fixed([0.5, 0.6]), "sum to 1"),
        (lambda: jsarsa.Table(float("nan")), "step_size .* got nan"),
        (lambda: jsarsa.Table(0.1, initial=[1, 2]), "initial"),
        (lambda: jsarsa.NStep(2.5), "n must be a whole number"),
        (lambda: jsarsa.Traces(0.9, kind="dutch"), "kind must be one of .*replacing.* got 'dutch'"),
        (lambda: jsarsa.ExponentialSchedule(1, 0, 10), "end must be a number above 0"),
        (lambda: jsarsa.Network(optimizer=optax.adam(0.1), step_size=0.2), "finished optimizer"),
        (lambda: jsarsa.Network(optimizer="adam"), "optax.adam"),
        (lambda: sarsa(discount=1.1), "discount"),
        (lambda: sarsa(target=jsarsa.Expected), r"write Expected\(\)"),
        (lambda: sarsa(q=jsarsa.MLP()), "q must be a jsarsa Q"),
        (lambda: jsarsa.ActorCritic(jsarsa.Table(), sarsa()), "leave out the critic's policy"),
        (lambda: envs.CartPole(time_limit=0), "time_limit"),
        (lambda: jsarsa.Spec(4, 2), "Discrete and Box"),
    ],
)
def test_bad_arguments_fail_at_construction(make, message):
    with pytest.raises((ValueError, TypeError), match=message):
        make()


def test_importing_changes_no_setting_makes_no_array_and_loads_no_heavy_library():
    python("""
import sys, jax, jax.extend.random, optax
before = dict(jax.config.values)
import jsarsa
assert dict(jax.config.values) == before
assert not {"matplotlib", "xarray", "pandas", "gymnasium", "rich"} & set(sys.modules)
jax.config.update("jax_num_cpu_devices", 2)  # Refused once any array has been made.
assert jax.device_count() == 2
""")
