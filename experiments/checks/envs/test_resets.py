"""A costly reset is worked out only where an episode has ended."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jsarsa
from jsarsa import envs
from jsarsa._xla import sparing
from tests.helpers import KEY, assert_same_bits, sarsa

WIDE = 32


class World(envs.Environment):
    """Draws a large world, whose size it pays in each step. Episodes end by chance."""

    ending: float = 0.05
    scale: float = 1.0
    seen: object = jsarsa.static(None)
    spec = jsarsa.Spec(jsarsa.Discrete(4), 2)

    def reset(self, key):
        world = jax.random.randint(key, (1000,), 0, 4, jnp.int32)
        if self.seen is not None:
            jax.debug.callback(self.seen, world[0])
        size = self.scale * world.sum().astype(jnp.float32)
        return (world, size), jsarsa.TimeStep(world[0], mask=jnp.arange(2) <= world[1])

    def step(self, key, state, action):
        ends, legal = jax.random.bernoulli(key, self.ending), jnp.ones(2, bool)
        return state, jsarsa.TimeStep(state[0][action + 2], state[1], ends, mask=legal)


def played(env, keys):
    loop = jsarsa.Loop(sarsa(), env, WIDE)
    return jax.jit(jax.vmap(lambda key: loop.run(loop.init(key), 40 * WIDE)))(keys)


@pytest.mark.parametrize("ending", [0.05, 1.0])
def test_results_are_those_of_a_reset_in_every_step(ending, monkeypatch):
    keys = jax.random.split(KEY, 2)
    spared = played(World(ending), keys)
    monkeypatch.setattr(sparing, "COSTLY", np.inf)
    assert_same_bits(played(World(ending), keys), spared)


def test_resets_are_about_as_many_as_the_ends():
    resets = []
    log = played(World(seen=lambda _: resets.append(None)), KEY[None])[1]
    jax.effects_barrier()
    assert 0 < log.ended.sum() <= len(resets) - WIDE <= 2 * log.ended.sum()


def test_gradients_pass_through_such_a_reset():
    earned, slope = jax.value_and_grad(
        lambda x: played(World(scale=x), KEY[None])[1].reward.mean()
    )(2.0)
    assert slope == pytest.approx(earned / 2)
