import jax
import jax.numpy as jnp
import pytest

import jsarsa
from jsarsa import Discrete, Spec, TimeStep, envs
from tests.helpers import KEY, sarsa


class Counter(envs.Environment):
    """Counts to 3, and hands its next state and timestep to `spoil`."""

    spoil: object = jsarsa.static(lambda state, timestep: (state, timestep))

    @property
    def spec(self):
        return Spec(Discrete(3), 2)

    def reset(self, key):
        return jnp.int32(0), TimeStep(0, mask=jnp.ones(2, bool))

    def step(self, key, state, action):
        reward = jax.random.poisson(key, 2.0)
        return self.spoil(
            state + 1, TimeStep(state + 1, reward, state == 2, mask=jnp.ones(2, bool))
        )


def outside(state, timestep):
    return state, timestep._replace(obs=state * 5)


def stuck(state, timestep):
    return state, timestep._replace(mask=timestep.mask & (state != 1))


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (
            lambda s, t: (s, t._replace(obs=jnp.zeros(2, int))),
            r"step does not match the spec.*\(2,\)",
        ),
        (lambda s, t: (s, t._replace(reward=jnp.zeros(1))), r"reward has shape \(1,\)"),
        (lambda s, t: (s.astype("f"), t), "drifts from int32.* to float32"),
        (lambda s, t: ((s, s), t), "after reset but"),
        (lambda s, t: (s, t._replace(mask=None)), "only one of reset and step gives a mask"),
        (lambda s, t: (s, t._replace(reward=jnp.nan)), "reward of nan"),
        (lambda s, t: (s if s > 1 else 0, t), "step cannot be traced: use jnp.where"),
        (lambda s, t: (s, t.obs, t.reward), r"must return \(state, jsarsa.TimeStep"),
        (outside, "obs = 5, outside the spec's 0.0 to 2.0"),
        (stuck, "no legal action at obs = 1"),
    ],
)
def test_the_checker_explains(spoil, message):
    with pytest.raises(ValueError, match=message):
        envs.check_env(Counter(spoil), episodes=2, steps=8)


def test_a_sound_environment_passes_and_gets_keys_that_work_with_poisson():
    envs.check_env(Counter())
    assert jsarsa.train(sarsa(), Counter(), KEY, steps=30_000).returns.mean() == pytest.approx(
        6, abs=0.1
    )


@pytest.mark.parametrize(
    ("spoil", "message"),
    [(outside, "the index 5 where its spec allows 0 to 2"), (stuck, "no legal action")],
)
def test_train_raises_and_names_what_was_outside_the_spec(spoil, message):
    with pytest.raises(ValueError, match=f"in run 0, the environment showed .*{message}"):
        jsarsa.train(sarsa(), Counter(spoil), KEY, episodes=5)
