"""How environments that share sparse weights share their traces.

Every environment's δ z is added to the weights in full. What is shared is the visit: it starts a
trace of x (1 − 2 α u) / k, and never less than 0. k environments are on that weight in this step,
and u = Σ |x| |z| is what the other environments' traces already hold on the pair.

The k makes λ = 0 the one-step rule. The u limits the change that is still on its way to a value:
traces pay out over many steps, so without it a stream of visits would correct one error many
times over. A share is fixed at the visit, so each visit still moves towards its own λ-return.
"""

from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
from jax import Array

from jsarsa._xla.hints import stored
from jsarsa.agents.credit.base import Step
from jsarsa.core.arithmetic import summed, times
from jsarsa.core.batching import each
from jsarsa.values.linear import count_hits


def shares(
    q: Any, q_state: Any, step: Step, carried_on: Callable[[Array], tuple[Array, Array]]
) -> tuple[Any, Array | None]:
    """Return the state of `q` and `[num_envs, active]` shares, or None where none are needed.

    `carried_on(cells)` gives the sum of all environments' |z| on each cell, and the visitor's own.
    """
    if not q.sparse or len(step.action) == 1:
        return q_state, None
    x, cells, touched = each(
        lambda *pair: q.touches(q_state, *pair), step.obs, step.action, step.updates
    )
    q_state, hits = count_hits(q_state, cells, touched)
    everyone, own = carried_on(cells)
    others = everyone - own if x.values is None else times(abs(x.values), everyone - own)
    room = 1 - times(2 * q.step_size, summed(others, axis=1))
    share = jnp.clip(room, 0, 1)[:, None] / jnp.maximum(hits, 1).astype(jnp.float32)
    return q_state, stored(share)
