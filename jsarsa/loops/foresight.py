"""One forward pass a step: q(s', ·) is kept for the next step, where it is q(s, ·)."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jsarsa._xla.branches import skipped_unless
from jsarsa.agents.base import Agent
from jsarsa.agents.shortcuts import keeps_values, values_moved
from jsarsa.core.batching import both, select, zeros
from jsarsa.core.module import PyTree
from jsarsa.loops.interaction import Move, Situation


class Foresight(NamedTuple):
    """Each environment's values of where it stands. `stale` ones must be worked out again."""

    values: PyTree
    stale: Array

    @classmethod
    def start(cls, agent: Agent[Any], state: Any, first: Situation) -> Foresight | None:
        if not keeps_values(agent):
            return None
        shapes = jax.eval_shape(lambda: first.valued(agent, state).values)
        return cls(zeros((), shapes), jnp.ones(len(shapes[0]), bool))

    @classmethod
    def after(cls, agent: Agent[Any], state: Any, move: Move, valid: Array | None) -> Foresight:
        # A truncated step had to value its last observation, and not the next episode's first.
        truncated = both(move.outcome.truncated & ~move.outcome.terminated, valid)
        values = select(valid, move.there.values, move.here.values)
        return cls(values, truncated | values_moved(agent, state))

    def forgotten(self) -> Foresight:
        return self._replace(stale=jnp.ones_like(self.stale))

    def of(self, agent: Agent[Any], state: Any, here: Situation) -> Situation:
        def renewed(values: PyTree) -> PyTree:
            return select(self.stale, here.valued(agent, state).values, values)

        return here._replace(values=skipped_unless(self.stale, renewed, self.values, cheap=False))
