"""How action values become actions."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import MISSING
from typing import Any

import jax.numpy as jnp
from jax import Array

from jsarsa.core import actions
from jsarsa.core.arithmetic import or_nan, times
from jsarsa.core.checks import check_probabilities, check_shape
from jsarsa.core.fields import checked, number
from jsarsa.core.module import Module, Number, PyTree, replaces, static
from jsarsa.core.random import number_and_word, unit_interval, word
from jsarsa.core.spec import Spec


class Policy(Module):
    """A distribution over the actions of one state. A new policy defines `probabilities`.

    Examples:
        >>> class Proportional(jsarsa.Policy):
        ...     def probabilities(self, values, mask, obs, spec):
        ...         weights = jnp.where(True if mask is None else mask, abs(values) + 1, 0)
        ...         return weights / weights.sum()
        >>> print(Proportional().probabilities(jnp.array([0.0, 2.0]), None, 0, spec))
        [0.25 0.75]
    """

    @abstractmethod
    def probabilities(self, values: Array, mask: Array | None, obs: PyTree, spec: Spec) -> Array:
        """Return `[actions]` probabilities, zero wherever `mask` is false."""

    def sample(
        self, key: Array, values: Array, mask: Array | None, obs: PyTree, spec: Spec
    ) -> Array:
        """Draw an action by those probabilities."""
        return actions.draw(self.probabilities(values, mask, obs, spec), unit_interval(word(key)))


class EpsilonGreedy(Policy):
    """Spreads `epsilon` over all legal actions, and the rest over those that tie for best.

    Attributes:
        epsilon: A number, a schedule, or a list that gives each environment its own, in turn.
            Outside those environments, as in `agent.act`, their mean counts.

    Examples:
        >>> values = jnp.array([1.0, 3.0])
        >>> print(jsarsa.EpsilonGreedy(0.5).probabilities(values, None, 0, spec))
        [0.25 0.75]
    """

    epsilon: Number = number(0.1, 0, 1, schedule=True, several=True)

    @property
    def mean_epsilon(self) -> Number:
        """ε, or its mean over the environments."""
        return self.epsilon.mean() if getattr(self.epsilon, "ndim", 0) else self.epsilon

    def probabilities(self, values: Array, mask: Array | None, obs: PyTree, spec: Spec) -> Array:
        legal = jnp.ones(values.shape, bool) if mask is None else mask
        exploit = actions.uniform_over(actions.greedy(values, mask))
        epsilon = self.mean_epsilon
        return times(epsilon, actions.uniform_over(legal)) + times(1 - epsilon, exploit)

    def sample(
        self, key: Array, values: Array, mask: Array | None, obs: PyTree, spec: Spec
    ) -> Array:
        if replaces(self, EpsilonGreedy, "probabilities"):
            return super().sample(key, values, mask, obs, spec)  # What follows would ignore them.
        uniform, bits = number_and_word(key)
        explore = uniform < self.mean_epsilon
        candidates = actions.greedy(values, mask) | (explore if mask is None else explore & mask)
        return actions.draw_marked(candidates, bits)


class Softmax(Policy):
    """Prefers better actions smoothly: π(a) ∝ exp(q(a) / `temperature`) over the legal ones.

    Examples:
        >>> values = jnp.array([1.0, 3.0])
        >>> print(f"{jsarsa.Softmax(2.0).probabilities(values, None, 0, spec)[1]:.2f}")
        0.73
    """

    temperature: Number = number(1.0, 0, open=True, schedule=True)

    def probabilities(self, values: Array, mask: Array | None, obs: PyTree, spec: Spec) -> Array:
        weights = jnp.exp((values - actions.best(values, mask)) / self.temperature)
        weights = jnp.where(jnp.isnan(weights), 1, weights)  # A diverged run still acts legally.
        return _normalized(weights, mask)


class Fixed(Policy):
    """A given policy, whose action values Sarsa then learns.

    `table` holds probabilities, `[actions]` or `[states, actions]`. Under a mask they are
    rescaled over the legal actions, or made uniform if it leaves them no weight.

    Examples:
        >>> values = jnp.array([1.0, 3.0])
        >>> print(jsarsa.Fixed([0.75, 0.25]).probabilities(values, None, 0, spec).round(2))
        [0.75 0.25]
    """

    table: PyTree = checked(MISSING, check_probabilities)

    def probabilities(self, values: Array, mask: Array | None, obs: PyTree, spec: Spec) -> Array:
        table = jnp.asarray(self.table)
        if table.ndim == 2 and spec.num_states is None:
            raise ValueError("Fixed: a row for each state needs Discrete observations")
        needed = (spec.num_states, spec.num_actions)[-table.ndim :]
        check_shape("Fixed: table", table, needed, " as the spec needs")
        return among_legal(table if table.ndim == 1 else table[spec.state_index(obs)], mask)


class PolicyFunction(Policy):
    """A given policy that depends on the observation. Masks bind it as they do `Fixed`.

    `function(obs)` is written in JAX, and returns an action or `[actions]` probabilities. What
    is neither reads as NaN.

    Examples:
        >>> policy = jsarsa.PolicyFunction(lambda obs: obs > 0)
        >>> print(policy.probabilities(jnp.zeros(2), None, 1, spec))
        [0. 1.]
    """

    function: Callable[[PyTree], Any] = static()

    def probabilities(self, values: Array, mask: Array | None, obs: PyTree, spec: Spec) -> Array:
        row = jnp.asarray(self.function(obs), jnp.float32)
        if not row.ndim:
            row = (jnp.arange(spec.num_actions, dtype=jnp.float32) == row).astype(jnp.float32)
        check_shape("what a PolicyFunction returns", row, (spec.num_actions,), ", or one action")
        sound = (abs(actions.total(row) - 1) < 1e-3) & (actions.best(-row, None) <= 0)
        return or_nan(sound, among_legal(row, mask))


def among_legal(row: Array, mask: Array | None) -> Array:
    if mask is None:
        return row
    return _normalized(jnp.where(actions.best(row, mask) > 0, row, 1), mask)


def _normalized(weights: Array, mask: Array | None) -> Array:
    legal = weights if mask is None else jnp.where(mask, weights, 0)
    return legal / jnp.maximum(actions.total(legal), jnp.finfo(jnp.float32).tiny)
