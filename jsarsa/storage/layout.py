"""Where each array of a state goes in a file.

What an agent has learned goes under documented names, which outlive the layout of its state. The
rest is scratch: what an exact resume needs, in parts that each have a kind and a version.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import jax

from jsarsa.agents.actor_critic import ActorCriticState
from jsarsa.agents.normalized import NormalizedState
from jsarsa.agents.sarsa import Estimator, SarsaState
from jsarsa.core.arrays import dotted, named
from jsarsa.core.module import PyTree, is_built_in
from jsarsa.values.linear import LinearState
from jsarsa.values.network import NetworkState

SCRATCH_VERSIONS: dict[str, int] = {}
"""By kind; 1 where not listed. Raise one when that kind's arrays change their meaning."""

# The roles of arrays.
LEARNED = "learned"
OPTIONAL = "optional"
"""Learned, but the same weights also serve an agent that lacks it or has another."""
UNDER_WAY = "under way"
"""Scratch of the episodes under way, which is restored together or not at all."""
SPARE = "spare"
"""Scratch that can start afresh by itself."""
REMADE = "remade"
"""Not stored: a new state has it right."""

_FIELDS: dict[type, dict[str, tuple[str, str]]] = {
    SarsaState: {"average_excess": ("average_excess", SPARE), "key": ("key", SPARE)},
    Estimator: {"q": ("", LEARNED), "memory": ("credit", UNDER_WAY)},
    LinearState: {
        "visits": ("visits", OPTIONAL),
        "hits": ("hits", REMADE),
        "remainder": ("remainder", SPARE),
        "features": ("features", REMADE),
    },
    NetworkState: {"optimizer": ("optimizer", OPTIONAL), "model": ("model", REMADE)},
    ActorCriticState: {},
    NormalizedState: {"obs": ("observations", LEARNED), "running": ("running", UNDER_WAY)},
}
"""A field's stored name and role, where that is not its own name and `LEARNED`."""
for _owner in (SarsaState, ActorCriticState):
    _FIELDS[_owner]["clock"] = ("clock", OPTIONAL)


class Part(NamedTuple):
    """A piece of a state. If `width` is given, its one flat array is stored in rows of so many."""

    name: str
    role: str
    value: PyTree
    width: int | None = None

    @property
    def is_scratch(self) -> bool:
        return self.role in (UNDER_WAY, SPARE)

    @property
    def arrays(self) -> dict[str, Any]:
        return named(self.value, dotted("scratch" * self.is_scratch, self.name))

    @property
    def kind(self) -> str:
        """What scratch must be stored as, to mean the same."""
        ours = is_built_in(type(self.value)) and self.name != "env"
        name = type(self.value).__name__ if ours else "arrays"
        return f"{name} {SCRATCH_VERSIONS.get(name, 1)}"


def _children(node: Any) -> Iterator[tuple[str, str, Any]]:
    for field, value in node._asdict().items():
        if isinstance(node, SarsaState) and field == "estimators":
            yield from zip(("", "second"), (LEARNED, LEARNED), value, strict=False)
        else:
            yield *_FIELDS.get(type(node), {}).get(field, (field, LEARNED)), value


def _has_fields(node: Any) -> bool:
    return type(node) in _FIELDS or (hasattr(node, "_asdict") and hasattr(node, "num_envs"))


def parts_of(state: Any, prefix: str = "") -> Iterator[Part]:
    """Give the parts of an agent's state, in the order of its leaves."""
    if not _has_fields(state):
        yield Part(prefix, LEARNED, state)
        return
    for name, role, value in _children(state):
        if isinstance(state, LinearState) and name in ("weights", "visits"):
            yield Part(dotted(prefix, name), role, value, state.spec.num_actions)
        elif role == LEARNED:
            yield from parts_of(value, dotted(prefix, name))
        else:
            yield Part(dotted(prefix, name), role, value)


def q_states(state: Any, prefix: str = "", axes: int = 0) -> Iterator[tuple[str, Any]]:
    """Give the first run's linear and network states, by the names that they are stored under."""
    if isinstance(state, LinearState | NetworkState):
        yield prefix, jax.tree.map(lambda leaf: leaf[(0,) * axes], state)
    elif _has_fields(state):
        axes = len(state.runs) if hasattr(state, "runs") else axes
        for name, role, value in _children(state):
            if role == LEARNED:
                yield from q_states(value, dotted(prefix, name), axes)
