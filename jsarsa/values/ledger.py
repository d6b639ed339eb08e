"""Exact traces that cost by the active features, and not by the number of weights.

While a feature is inactive, a trace rule only scales its traces and adds a multiple of them to
its weights, by the same factors for every feature. So it is enough to follow one unit of trace
for each step of a page, and to stamp each feature with the step at which it was last brought
up to date. Everything is settled when the page is full.
"""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jsarsa._xla.hints import in_turn, stored
from jsarsa._xla.indexing import put, take
from jsarsa._xla.short_axes import along_rows, stored_flat
from jsarsa.core.arithmetic import summed, times
from jsarsa.core.batching import select, when
from jsarsa.values.page import Page, Units


class Rows(NamedTuple):
    """Some features' `[features, actions]` weights and `[features, num_envs, actions]` traces."""

    weights: Array
    traces: Array

    def moved(self, by: Units) -> Rows:
        weights = self.weights + _payment(self.traces, by.paid)
        return Rows(weights, _scaled(self.traces, by.left))


def _scaled(traces: Array, factors: Array) -> Array:
    return times(traces, along_rows(factors, traces.shape[-1]))


def _payment(traces: Array, paid: Array) -> Array:
    return summed(_scaled(traces, paid), axis=1)


class Entries(NamedTuple):
    """Some `features` in a ledger: their rows and stamps as `written`, and their `current` rows."""

    features: Array
    written: tuple[Rows, Array]
    current: Rows


class Effect(NamedTuple):
    """What a step does, for each environment along a leading axis.

    Every trace is scaled by `decay`, after `gain` times it has been added to its weight. The
    active features then take the further changes `to_weights` and `to_trace`.
    """

    decay: Array
    gain: Array
    to_weights: Array
    to_trace: Array


class Ledger(NamedTuple):
    """`trace` is `[features, num_envs, actions]`, flattened.

    A feature's traces, and its row of the flat `weights` that the methods take, are stored as
    they were at the step of `page` in its `stamp`.
    """

    trace: Array
    stamp: Array
    page: Page

    def entries(self, weights: Array, features: Array) -> Entries:
        rows, traces = (
            stored(take(table, features, len(table) // len(self.stamp)))
            for table in (weights, self.trace)
        )
        written = Rows(rows, traces.reshape(len(rows), -1, rows.shape[1]))
        stamp = stored(take(self.stamp, features))
        return Entries(
            features, (written, stamp), stored_flat(written.moved(self.page.since(stamp)))
        )

    @jax.named_scope("settle")
    def settled(self, weights: Array, due: Array | None = None) -> tuple[Array, Ledger]:
        """Bring every feature up to date and open a new page, unless `due` is false."""
        new, actions = Page.start(*self.page.blocks.left.shape), len(weights) // len(self.stamp)
        paid, left = stored(select(due, self.page.since_each(), new.steps).at(self.stamp))
        # On the flat tables, so that both are updated in place.
        weights += _payment(self.trace.reshape(*paid.shape, actions), paid).ravel()
        trace = self.trace * jnp.repeat(in_turn(weights, left), actions)
        stamp, page = select(due, (jnp.zeros_like(self.stamp), new), self[1:])
        return weights, Ledger(trace, in_turn(trace, stamp), page)

    def emptied(self) -> Ledger:
        page = Page.start(*self.page.blocks.left.shape)
        return Ledger(jnp.zeros_like(self.trace), jnp.zeros_like(self.stamp), page)

    def update(
        self,
        weights: Array,
        entries: Entries,
        effect: Effect,
        valid: Array | None,
        *,
        distinct: bool,
    ) -> tuple[Array, Ledger]:
        """Take a step, unless `valid` is false. It is faster if the features are `distinct`."""
        features, change = entries.features, stored(Units(effect.gain[None], effect.decay[None]))
        now = jnp.broadcast_to(self.page.now + 1, features.shape)
        current = entries.current.moved(change), now
        rows, stamp = select(valid, current, entries.written)

        def write(table: Array, places: Array, *parts: Array) -> Array:
            current, further = (part.reshape(len(places), -1) for part in parts)
            if distinct:
                return put("set", table, places, stored_flat(current + further), distinct=True)
            return put("add", put("set", table, places, current), places, further)

        own = jnp.eye(len(effect.decay), dtype=bool)[:, None, :, None]
        to_traces = jnp.where(own, effect.to_trace[:, :, None], 0)
        weights = write(weights, features, rows.weights, effect.to_weights)
        trace = write(self.trace, in_turn(weights, features), rows.traces, to_traces)
        stamp = put("set", self.stamp, in_turn(trace, features), stamp, distinct=distinct)
        book = Ledger(trace, stamp, self.page.advance(change, valid))
        full = book.page.is_full
        return when(
            full, lambda pair: pair[1].settled(pair[0], full), (weights, book), rewrites=True
        )


def start(features: int, actions: int, num_envs: int) -> Ledger:
    # A step costs about blocks + weights / blocks, in equal parts at this size.
    blocks = 2 ** max(3, round(math.log2(math.sqrt(features * actions) / 2)))
    trace = jnp.zeros(features * num_envs * actions, jnp.float32)
    return Ledger(trace, jnp.zeros(features, jnp.int32), Page.start(blocks, num_envs))
