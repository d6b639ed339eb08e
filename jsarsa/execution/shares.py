"""Which arrays of a run are split when its environments are shared out among devices."""

from typing import Any, NamedTuple

import jax

from jsarsa.agents.pooling import averages_steps
from jsarsa.execution.layout import ENVS, RUNS
from jsarsa.loops.loop import Loop, LoopState


class Shares(NamedTuple):
    """How one device holds a `LoopState`. The log is whole on each.

    Attributes:
        num_envs: That of one device.
        axes: Each leaf's axis of environments, or None where every device holds all of it.
        structure: The tree of one device's state, whose static sizes are its own.
    """

    num_envs: int
    axes: tuple[int | None, ...]
    structure: Any

    @classmethod
    def of(cls, loop: Loop, whole: LoopState, share: LoopState) -> Shares:
        """Compare a state's shapes with those of a loop over one device's environments."""
        if not averages_steps(loop.agent):
            share = share._replace(agent=whole.agent)

        def axis(whole: Any, share: Any) -> int | None:
            return next((i for i, size in enumerate(whole.shape) if size != share.shape[i]), None)

        leaves, structure = jax.tree.flatten(share)
        return cls(
            len(share.stream.low),
            tuple(map(axis, jax.tree.leaves(whole), leaves, strict=True)),
            structure,
        )

    def partitions(self, like: Any) -> Any:
        """Return how `[blocks, lanes]` of `like`, a `LoopState`, lie on a mesh."""
        structure: Any = jax.tree.structure(like)
        return structure.unflatten(
            jax.P(RUNS) if axis is None else jax.P(RUNS, *[None] * (1 + axis), ENVS)
            for axis in self.axes
        )
