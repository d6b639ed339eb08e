"""Exact traces that cost by the active features, and not by the number of weights.

While a feature is inactive, a trace rule only scales its traces and adds a multiple of them to
its weights, by the same factors for every feature. So it is enough to follow one unit of trace
for each step of a window, and to stamp each feature with the step at which it was last brought
up to date. Everything is settled when the window is full.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jsarsa.agents.credit.base import Step
from jsarsa.core.arithmetic import times
from jsarsa.core.batching import both, select
from jsarsa.core.indexing import clamped, put, stored, take
from jsarsa.values.features import Active
from jsarsa.values.linear import Linear, LinearState


class Ledger(NamedTuple):
    """A feature's true weights are `w + trace * earned[stamp]`, its traces `trace * left[stamp]`.

    Attributes:
        trace: `[features, actions]`, flattened, as of each feature's stamp.
        stamp: `[features]`.
        earned: `[window]`: what a unit of trace set at each step has added to its weight since.
        left: `[window]`: how much of that unit remains.
        now: The latest stamp.
    """

    trace: Array
    stamp: Array
    earned: Array
    left: Array
    now: Array


def _opened(trace: Array, features: int, window: int) -> Ledger:
    nothing = jnp.zeros(window, jnp.float32)
    return Ledger(
        trace, jnp.zeros(features, jnp.int32), nothing, nothing.at[0].set(1), jnp.int32(0)
    )


def start(q_state: LinearState) -> Ledger:
    # A step costs about window + weights / window, with the second term the dearer.
    window = 2 ** max(4, round(math.log2(2 * math.sqrt(q_state.weights.size))))
    features = q_state.weights.size // q_state.spec.num_actions
    return _opened(jnp.zeros_like(q_state.weights), features, window)


def _read(ledger: Ledger, rows: Array) -> tuple[Array, Array, Array]:
    """Return some features' stored traces, and the `earned` and `left` that apply to them."""
    stamp = take(ledger.stamp, rows)
    earned, left = (stored(take(unit, stamp))[:, None] for unit in (ledger.earned, ledger.left))
    return stored(take(ledger.trace, rows, len(ledger.trace) // len(ledger.stamp))), earned, left


def owed(ledger: Ledger, x: Active) -> Array:
    trace, earned, _ = _read(ledger, clamped(x.indices, len(ledger.stamp)))
    return stored(x.scale(times(trace, earned)).sum(0))


@jax.named_scope("settle")
def settled(weights: Array, ledger: Ledger) -> tuple[Array, Ledger]:
    earned, left = (take(unit, ledger.stamp)[:, None] for unit in (ledger.earned, ledger.left))
    trace = ledger.trace.reshape(len(ledger.stamp), -1)
    reopened = _opened((trace * left).ravel(), len(ledger.stamp), len(ledger.left))
    return weights + times(trace, earned).ravel(), reopened


def active_rows(q: Linear, q_state: LinearState, step: Step) -> tuple[Array, Array, Array]:
    """Return the active features, ∇q(s, a) on their rows, and which of those rows learn."""
    x, (size, width) = step.obs, q.weights(q_state).shape
    learns = both(q.cells(q_state, x, step.action)[1], step.learns)
    value = jnp.where(learns, x.scale(jnp.ones(x.indices.shape, jnp.float32)), 0)[:, None]
    gradient = jnp.where(jnp.arange(width, dtype=jnp.int32)[None] == step.action, value, 0)
    return clamped(x.indices, size), gradient, jnp.broadcast_to(value != 0, gradient.shape)


def update(
    q: Linear, q_state: LinearState, ledger: Ledger, step: Step, advance: Callable[..., Any]
) -> tuple[LinearState, Ledger]:
    """Run the dense rule `advance` on the active rows and the window's units alone."""
    rows, gradient, seen = active_rows(q, q_state, step)
    stale, earned, left = _read(ledger, rows)
    idle = jnp.zeros_like(ledger.left)
    traces, directions = advance((stale * left, ledger.left), (gradient, idle), (seen, idle > 0))
    change, gained = (q.change(q_state, direction) for direction in directions)

    now = ledger.now + 1
    newest = jnp.arange(len(idle), dtype=jnp.int32) == now
    units = jnp.where(newest, 0, ledger.earned + gained), jnp.where(newest, 1, traces[1]), now
    # Rows that are listed but switched off are left alone, so that padding may repeat an index.
    on = both(step.valid, None if step.obs.values is None else (step.obs.values != 0)[:, None])
    paid, marked, stamp = (
        times(stale, earned) + change,
        traces[0],
        jnp.broadcast_to(now, left.shape),
    )
    if on is not None:
        paid, marked, stamp = (
            jnp.where(on, paid, 0),
            jnp.where(on, marked, stale),
            jnp.where(on, stamp, 0),
        )
    trace = (
        put("set", ledger.trace, rows, marked)
        if step.obs.values is None
        else put("add", ledger.trace, rows, marked - stale)
    )
    ledger = Ledger(
        trace,
        put("max", ledger.stamp, rows, stamp[:, 0]),
        *select(step.valid, units, ledger[2:]),
    )
    # Runs at most once. Unlike `cond`, a loop is still skipped under `vmap`.
    weights, ledger = jax.lax.while_loop(
        lambda carry: carry[1].now == len(idle) - 1,
        lambda carry: settled(*carry),
        (put("add", q_state.weights, rows, paid), ledger),
    )
    return q_state._replace(weights=weights), ledger
