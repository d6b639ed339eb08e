"""Differential Sarsa (Sutton and Barto, section 10.3): δ = r − r̄ + q(s', a') − q(s, a)."""

from jax import Array

from jsarsa.agents.td import StepFunction
from jsarsa.core.arithmetic import Sum, times
from jsarsa.core.batching import mean_of_valid, select, some


def differential(step: StepFunction, rate: Array) -> StepFunction:
    """Make an undiscounted `step` measure each reward against the average, `rate`."""
    return lambda t, *values: step(t._replace(reward=t.reward - rate), *values)


def updated_rate(rate: Sum, step_size: Array, error: Array, valid: Array | None) -> Sum:
    """r̄ += β δ."""
    return select(some(valid), rate.add(times(step_size, mean_of_valid(error, valid))), rate)
