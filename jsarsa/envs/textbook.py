"""Small tasks from Sutton and Barto, Reinforcement Learning: An Introduction, 2nd edition."""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jsarsa.core.fields import count, number
from jsarsa.core.module import Number
from jsarsa.core.spec import Discrete, Spec
from jsarsa.envs.finite import Finite
from jsarsa.envs.outcomes import Outcomes, build_outcomes


class RandomWalk(Finite):
    """A row of states, entered in the middle, with the actions left and right (example 6.2).

    Leaving on the right pays 1, and on the left `left_reward`. Follow `Fixed([0.5, 0.5])` for
    the book's walk; `RandomWalk(19, -1)` is that of example 7.1.
    """

    states: int = count(5, high=10**7)
    left_reward: Number = number(0.0)

    def _tabulate(self) -> Outcomes:
        there = np.arange(self.states)[:, None] + [-1, 1]
        left, right = there < 0, there == self.states
        next_state = np.clip(there, 0, self.states - 1)[..., None]
        reward = left * self.left_reward + right
        return build_outcomes(next_state, 1, reward, left | right, self.states // 2, None)


class MaximizationBias(Finite):
    """Example 6.7. In state 0, action 0 (left) leads to state 1 and action 1 (right) ends.

    Each of the `actions` in state 1 ends the episode with a reward drawn from N(`mean`, 1).
    """

    actions: int = count(10, low=2, high=10**6)
    mean: Number = number(-0.1)

    def _tabulate(self) -> Outcomes:
        state, action = np.indices((2, self.actions))
        ends, legal = (state == 1) | (action > 0), (state == 1) | (action < 2)
        return build_outcomes(
            np.ones((2, self.actions, 1), int), 1, state * self.mean, ends, 0, legal
        )

    def _move(self, key: Array, world: Array, action: Array) -> tuple[Array, Array, Array]:
        there, mean, terminated = super()._move(key, world, action)
        noise = jnp.where(world == 1, jax.random.normal(key, (), jnp.float32), 0)
        return there, mean.astype(jnp.float32) + noise, terminated


class ShortCorridor(Finite):
    """Example 13.1: three states that look alike, with left and right swapped in the second.

    Each step costs 1. `solve` works on the three hidden states.
    """

    @property
    def spec(self) -> Spec:
        return Spec(Discrete(1), 2)

    def _tabulate(self) -> Outcomes:
        there = np.array([[0, 1], [2, 0], [1, 3]])
        return build_outcomes(np.minimum(there, 2)[..., None], 1, -1, there == 3, 0, None)

    def _observe(self, world: Array) -> Array:
        return jnp.zeros_like(world)


class AccessControl(Finite):
    """Example 10.2, a continuing task: reject (0) or accept (1) each customer.

    State `4 * free servers + i` shows a customer who pays 2 ** i. Each busy server, also one
    just taken, comes free with `free_probability` in each step.
    """

    servers: int = count(10, high=1000)
    free_probability: Number = number(0.06, 0, 1)

    def _tabulate(self) -> Outcomes:
        pays, p = 2.0 ** np.arange(4), self.free_probability
        states = 4 * (self.servers + 1)
        freed = np.zeros((self.servers + 1,) * 2)  # [free now, free after the step]
        for free, row in enumerate(freed):
            busy = self.servers - free
            row[free:] = [
                math.comb(busy, k) * p**k * (1 - p) ** (busy - k) for k in range(busy + 1)
            ]
        state, accept = np.indices((states, 2))
        legal = state // 4 >= accept
        probability = np.repeat(freed[state // 4 - accept * legal], 4, axis=-1) / 4
        next_state = np.broadcast_to(np.arange(states), probability.shape)
        start = (np.arange(states) // 4 == self.servers) / 4
        reward = pays[state % 4] * accept * legal
        return build_outcomes(next_state, probability, reward, False, start, legal)
