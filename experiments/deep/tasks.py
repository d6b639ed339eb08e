"""Tasks that cannot be solved from one observation."""

import jax
import jax.numpy as jnp

import jsarsa
from jsarsa import envs

NORTH, SOUTH, EAST, WEST = range(4)
CORRIDOR, JUNCTION = 2, 3


class TMaze(envs.Environment):
    """Allen et al. (2024). The start shows 0 or 1, for the arm that pays 4; the other pays −0.1."""

    @property
    def spec(self):
        return jsarsa.Spec(jsarsa.Discrete(4), 4)

    def reset(self, key):
        cue = jax.random.randint(key, (), 0, 2)
        return (cue, jnp.int32(0)), jsarsa.TimeStep(cue)

    def step(self, key, world, action):
        cue, place = world
        ends = (place == 6) & (action < EAST)
        place = jnp.clip(place + jnp.array([0, 0, 1, -1])[action], 0, 6)
        obs = jnp.select([place == 0, place == 6], [cue, JUNCTION], CORRIDOR)
        reward = jnp.where(ends, jnp.where(action == cue, 4.0, -0.1), 0.0)
        return (cue, place), jsarsa.TimeStep(obs, reward, ends)


class MemoryChain(envs.Environment):
    """bsuite's (Osband et al. 2020): a cue of ±1 at the start, and ±1 for naming it at the end."""

    length: int = 100

    @property
    def spec(self):
        return jsarsa.Spec(jsarsa.Box(-1, 1, (2,)), 2)

    def reset(self, key):
        cue = jax.random.randint(key, (), 0, 2)
        shown = jnp.stack([1, 2 * cue - 1]).astype(jnp.float32)
        return (cue, jnp.int32(0)), jsarsa.TimeStep(shown)

    def step(self, key, world, action):
        cue, time = world
        ends, left = time == self.length, 1 - jnp.float32(time + 1) / jnp.float32(self.length)
        reward = jnp.where(ends, jnp.where(action == cue, 1.0, -1.0), 0.0)
        return (cue, time + 1), jsarsa.TimeStep(jnp.stack([left, 0.0]), reward, ends)


def _positions(obs):
    return obs[::2]


def blind_cartpole():
    """CartPole with its velocities hidden."""
    return envs.MapObservation(envs.CartPole(), _positions)
