"""How environments that share sparse weights share their traces.

Every environment's δ z is added to the weights in full. What is shared is the visit: it starts a
trace of x (1 − 2 α u) / k, and never less than 0. k environments are on that weight in this step,
and u = Σ |x| |z| is what the other environments' traces already hold on the pair.

The k makes λ = 0 the one-step rule. The u limits the change that is still on its way to a value:
traces pay out over many steps, so without it a stream of visits would correct one error many
times over. A share is fixed at the visit, so each visit still moves towards its own λ-return.
"""

import jax.numpy as jnp
from jax import Array

from jsarsa.core.arithmetic import summed, times
from jsarsa.values.features import Active


def shares(x: Active, step_size: Array, hits: Array, others: Array) -> Array:
    """Return `[num_envs, active]` shares, given k and the other environments' |z| on each cell."""
    held = summed(others if x.values is None else times(abs(x.values), others), axis=1)
    room = jnp.clip(1 - times(2 * step_size, held), 0, 1)
    return room[:, None] / jnp.maximum(hits, 1).astype(jnp.float32)
