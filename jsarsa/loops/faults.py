"""What an environment shows that it should not. Compiled code cannot raise, so it takes note."""

from functools import reduce
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jsarsa.core.actions import UNROLL_UP_TO
from jsarsa.core.batching import select
from jsarsa.core.spec import Box, Spec
from jsarsa.core.trust import in_range
from jsarsa.core.types import TimeStep

NO_LEGAL_ACTION, BAD_REWARD, TRUNCATED, NAN, NOT_WHOLE, INFINITE = range(-1, -7, -1)


class Fault(NamedTuple):
    """The first thing that an environment showed outside its spec.

    `kind` is 0 for none, one of the constants above, or i where the observation's i-th integer
    (counted from 1) was `value`. For `NAN` and `INFINITE`, `value` numbers the element; for
    `BAD_REWARD` and `NOT_WHOLE` it holds the bits of a float. An integer outside a `Box` that a
    table could read counts as `INFINITE`: it too harms only some agents.
    """

    kind: Array
    value: Array

    def then(self, later: Fault, where: Array | None = None) -> Fault:
        """Keep the earlier fault, unless it is only an infinity, which some agents can clip."""
        open_ = (self.kind == 0) | ((self.kind == INFINITE) & (later.kind != 0))
        return select(open_ if where is None else open_ & where, later, self)

    def first_harmful(self, diverged: Any) -> tuple[tuple[int, ...], Fault] | None:
        """Search NumPy arrays of faults. An infinity counts only where values `diverged`."""
        harmful = (self.kind != 0) & ((self.kind != INFINITE) | diverged)
        if not harmful.any():
            return None
        place = tuple(np.argwhere(harmful)[0])
        return place, Fault(self.kind[place], self.value[place])

    def describe(self, spec: Spec) -> str:
        number = np.int32(self.value).view(np.float32)
        if self.kind > 0:
            size = spec.index_sizes[self.kind - 1]
            return (
                f"an observation with the index {self.value} where its spec allows 0 to {size - 1}"
            )
        if self.kind in (NAN, INFINITE):
            far = "infinite" if spec.num_states is None else "outside its Box"
            problem = "NaN" if self.kind == NAN else f"{far}, and the values diverged"
            return f"an observation whose {_element(spec, int(self.value))} is {problem}"
        return {
            NO_LEGAL_ACTION: "a state with no legal action, and did not terminate",
            BAD_REWARD: f"a reward of {number}",
            TRUNCATED: "a truncated step, although its `truncates` is false",
            NOT_WHOLE: f"an observation that holds {number:g}, which its Box of integers cannot",
        }[int(self.kind)]


def _element(spec: Spec, position: int) -> str:
    for path, space in jax.tree.leaves_with_path(spec.obs):
        if position < (size := int(np.prod(space.shape))):
            index = [int(i) for i in np.unravel_index(position, space.shape)]
            return f"obs{jax.tree_util.keystr(path)}{index or ''}"
        position -= size
    raise IndexError(position)


def _largest(array: Array) -> Array:
    flat = array.ravel()
    return reduce(jnp.maximum, flat) if len(flat) <= UNROLL_UP_TO else flat.max()


def _bits(number: Array) -> Array:
    return jax.lax.bitcast_convert_type(number.astype(jnp.float32), jnp.int32)


def _in_observation(spec: Spec, obs: Any) -> list[tuple[Array, int, Array]]:
    """Return (condition, kind, value) for each thing that can be wrong with `obs`, as shown."""
    leaves = jax.tree.leaves(jax.tree.map(lambda _, leaf: jnp.asarray(leaf), spec.obs, obs))
    indices = spec.indices(jax.tree.map(lambda leaf: leaf.astype(jnp.int32), leaves))
    pairs = enumerate(zip(indices, spec.index_sizes, strict=True), start=1)
    found, start = [(~in_range(index, size), kind, index) for kind, (index, size) in pairs], 0
    for space, leaf in zip(spec.spaces, leaves, strict=True):
        whole = not jnp.issubdtype(space.dtype, jnp.floating)
        if whole and isinstance(space, Box) and leaf.dtype != space.dtype:
            lost = leaf.astype(space.dtype).astype(leaf.dtype) != leaf
            worst = _largest(jnp.where(lost, leaf.astype(jnp.float32), -jnp.inf))
            found.append((_largest(lost), NOT_WHOLE, _bits(worst)))
        elif not whole and leaf.size:
            real = leaf.astype(space.dtype).ravel()
            place = jnp.arange(start + 1, start + 1 + leaf.size, dtype=jnp.int32)
            # One pass finds both: a NaN is marked above every infinity.
            rank = jnp.where(jnp.isnan(real), place + 2**30, place)
            worst = _largest(jnp.where(jnp.isfinite(real), 0, rank))
            found.insert(0, (worst > 2**30, NAN, worst - 2**30 - 1))
            found.append((worst > 0, INFINITE, worst - 1))
        if isinstance(space, Box) and spec.num_states is not None and leaf.size:
            (low, high), real = space.bounds.astype(np.float32), leaf.astype(jnp.float32).ravel()
            place = jnp.arange(start + 1, start + 1 + leaf.size, dtype=jnp.int32)
            worst = _largest(jnp.where((real < low) | (real > high), place, 0))
            found.append((worst > 0, INFINITE, worst - 1))
        start += leaf.size
    return sorted(found, key=lambda check: check[1] == INFINITE)


def fault_in(spec: Spec, shown: TimeStep, *, truncates: bool = True) -> Fault:
    """Check one timestep, whose observation has not been cast. A terminal one is never read."""
    checks = _in_observation(spec, shown.obs)
    if shown.mask is not None:
        checks.insert(0, (~_largest(shown.mask), NO_LEGAL_ACTION, jnp.int32(0)))
    if not truncates:
        checks.insert(0, (shown.truncated, TRUNCATED, jnp.int32(0)))
    fault = Fault(jnp.int32(0), jnp.int32(0))
    for wrong, kind, value in reversed(checks):
        fault = select(wrong & ~shown.terminated, Fault(jnp.int32(kind), value), fault)
    unpaid = Fault(jnp.int32(BAD_REWARD), _bits(shown.reward))
    return select(jnp.isfinite(shown.reward), fault, unpaid)
