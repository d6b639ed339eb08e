"""The classic control tasks, with the dynamics and time limits that Gymnasium gives them."""

import math
from dataclasses import KW_ONLY
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jsarsa._xla.hints import stored
from jsarsa._xla.looping import inner_scan
from jsarsa._xla.series import cos, sin
from jsarsa.core.fields import choice, number
from jsarsa.core.module import Number
from jsarsa.core.spec import Box, Spec
from jsarsa.envs.task import Task, time_limit


def _real(*numbers: Any) -> tuple[Array, ...]:
    return tuple(jnp.asarray(value, jnp.float32) for value in numbers)


def _near_zero(key: Array, radius: float) -> tuple[Array, ...]:
    return tuple(map(stored, jax.random.uniform(key, (4,), jnp.float32, -radius, radius)))


class CartPole(Task):
    """Balance a pole by pushing its cart left or right; each step pays 1 (`CartPole-v1`).

    The observation is the cart's position and velocity and the pole's angle and angular velocity.
    """

    gravity: Number = number(9.8)
    cart_mass: Number = number(1.0, 0, open=True)
    pole_mass: Number = number(0.1, 0, open=True)
    half_length: Number = number(0.5, 0, open=True)
    force: Number = number(10.0)
    _: KW_ONLY
    time_limit: Any = time_limit(500)

    _SECONDS, _TRACK, _TILT = 0.02, 2.4, math.radians(12)

    @property
    def spec(self) -> Spec:
        high = [2 * self._TRACK, math.inf, 2 * self._TILT, math.inf]
        return Spec(Box([-bound for bound in high], high), 2)

    def _start(self, key: Array) -> tuple[Array, ...]:
        return _near_zero(key, 0.05)

    def _observe(self, world: Any) -> Array:
        return jnp.stack(world)

    def _move(self, key: Array, world: Any, action: Array) -> tuple[Any, Any, Any]:
        _, velocity, angle, spin = world
        gravity, cart, pole, length, force = _real(
            self.gravity, self.cart_mass, self.pole_mass, self.half_length, self.force
        )
        lean, rise, share = sin(angle), cos(angle), pole / (cart + pole)
        push = (
            jnp.where(action == 1, force, -force) / (cart + pole) + share * length * spin**2 * lean
        )
        spin_rate = (gravity * lean - rise * push) / (length * (4 / 3 - share * rise**2))
        rates = (velocity, push - share * length * spin_rate * rise, spin, spin_rate)
        world = tuple(x + self._SECONDS * rate for x, rate in zip(world, rates, strict=True))
        return world, 1.0, (abs(world[0]) > self._TRACK) | (abs(world[2]) > self._TILT)


class MountainCar(Task):
    """Rock a car out of a valley by pushing left, not at all or right; each step costs 1.

    The observation is position and velocity. The defaults are `MountainCar-v0`, and
    `MountainCar.textbook()` has the limits of Sutton and Barto's example 10.1.
    """

    force: Number = number(0.001)
    gravity: Number = number(0.0025)
    right_edge: float = choice(0.6, 0.5)
    _: KW_ONLY
    time_limit: Any = time_limit(200)

    _LEFT_EDGE, _GOAL, _TOP_SPEED = -1.2, 0.5, 0.07

    @classmethod
    def textbook(cls) -> MountainCar:
        """Return the task with no time limit and a track that ends at the goal."""
        return cls(right_edge=0.5, time_limit=None)

    @property
    def spec(self) -> Spec:
        return Spec(Box([self._LEFT_EDGE, -self._TOP_SPEED], [self.right_edge, self._TOP_SPEED]), 3)

    def _start(self, key: Array) -> tuple[Array, Array]:
        return jax.random.uniform(key, (), jnp.float32, -0.6, -0.4), jnp.float32(0)

    def _observe(self, world: Any) -> Array:
        return jnp.stack(world)

    def _move(self, key: Array, world: Any, action: Array) -> tuple[Any, Any, Any]:
        position, velocity = world
        force, gravity = _real(self.force, self.gravity)
        velocity += (action - 1).astype(jnp.float32) * force - gravity * cos(3 * position)
        velocity = stored(jnp.clip(velocity, -self._TOP_SPEED, self._TOP_SPEED))
        position = stored(jnp.clip(position + velocity, self._LEFT_EDGE, self.right_edge))
        velocity = jnp.where((position <= self._LEFT_EDGE) & (velocity < 0), 0, velocity)
        return (position, velocity), -1.0, (position >= self._GOAL) & (velocity >= 0)


class Acrobot(Task):
    """Swing a two-link arm above its pivot with a torque at the elbow (`Acrobot-v1`).

    The observation is the cosine and sine of both angles, then both angular velocities. Each
    step but the last costs 1. Both links have unit mass, length and moment of inertia.
    """

    gravity: Number = number(9.8)
    torque: Number = number(1.0)
    _: KW_ONLY
    time_limit: Any = time_limit(500)

    _SECONDS, _TOP_SPINS = 0.2, (4 * math.pi, 9 * math.pi)

    @property
    def spec(self) -> Spec:
        high = [1, 1, 1, 1, *self._TOP_SPINS]
        return Spec(Box([-bound for bound in high], high), 3)

    def _start(self, key: Array) -> tuple[Array, ...]:
        return _near_zero(key, 0.1)

    def _observe(self, world: Any) -> Array:
        waves = [wave(angle) for angle in world[:2] for wave in (cos, sin)]
        return jnp.stack([*waves, *world[2:]])

    def _move(self, key: Array, world: Any, action: Array) -> tuple[Any, Any, Any]:
        gravity, torque = _real(self.gravity, self.torque)
        torque *= (action - 1).astype(jnp.float32)
        world = _runge_kutta(lambda y: _arm_rates(y, torque, gravity), world, self._SECONDS)
        shoulder, elbow = ((angle + math.pi) % (2 * math.pi) - math.pi for angle in world[:2])
        spins = (jnp.clip(x, -top, top) for x, top in zip(world[2:], self._TOP_SPINS, strict=True))
        above = -cos(shoulder) - cos(shoulder + elbow) > 1
        return (shoulder, elbow, *spins), jnp.where(above, 0.0, -1.0), above


def _arm_rates(world: Any, torque: Array, gravity: Array) -> tuple[Array, ...]:
    """The acrobot's equations of motion (Sutton and Barto, first edition, figure 11.4)."""
    shoulder, elbow, shoulder_spin, elbow_spin = world
    inertia, coupling = 3.5 + cos(elbow), 1.25 + 0.5 * cos(elbow)
    bend = 0.5 * sin(elbow)
    lower_pull = 0.5 * gravity * sin(shoulder + elbow)
    upper_pull = 1.5 * gravity * sin(shoulder) + lower_pull
    upper_pull -= bend * elbow_spin * (elbow_spin + 2 * shoulder_spin)
    elbow_rate = torque + coupling / inertia * upper_pull - bend * shoulder_spin**2 - lower_pull
    elbow_rate /= 1.25 - coupling**2 / inertia
    return shoulder_spin, elbow_spin, -(coupling * elbow_rate + upper_pull) / inertia, elbow_rate


def _runge_kutta(rates: Any, start: Any, seconds: float) -> Any:
    """Take one classical fourth-order step."""

    def moved(state: Any, slope: Any, fraction: Any) -> Any:
        return jax.tree.map(lambda y, k: y + fraction * seconds * k, state, slope)

    def stage(carry: Any, weights: Any) -> Any:
        probe, end = carry
        slope = rates(probe)
        return (moved(start, slope, weights[0]), moved(end, slope, weights[1])), None

    # As a loop: unrolled, XLA would work the earlier stages out again for each later use.
    weights = jnp.array([[0.5, 1 / 6], [0.5, 1 / 3], [1, 1 / 3], [0, 1 / 6]], jnp.float32)
    return inner_scan(stage, (start, start), weights)[0][1]
