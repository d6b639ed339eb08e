"""Where each array of a state goes in a file.

What an agent has learned goes under documented names, which outlive the layout of its state. The
rest is scratch: what an exact resume needs, in parts that each have a kind and a version.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import jax

from jsarsa.agents.actor_critic import ActorCriticState
from jsarsa.agents.credit.lambda_return import Entry
from jsarsa.agents.credit.n_step import Tail
from jsarsa.agents.credit.traces import TraceMemory
from jsarsa.agents.estimators import Estimator
from jsarsa.agents.normalized import NormalizedState
from jsarsa.agents.sarsa import SarsaState
from jsarsa.core.arrays import dotted
from jsarsa.core.module import PyTree, is_built_in
from jsarsa.loops.interaction import Episode
from jsarsa.values.linear_state import LinearState
from jsarsa.values.network import NetworkState
from jsarsa.values.page import Units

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
FOLLOWS = "follows"
"""Scratch that can start afresh, and must where the episodes under way do."""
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
        "ledger": ("ledger", UNDER_WAY),
    },
    NetworkState: {
        "optimizer": ("optimizer", OPTIONAL),
        "model": ("model", REMADE),
        "squared_norm": ("squared_norm", SPARE),
        "key": ("model_key", SPARE),
        "auxiliary_loss": ("auxiliary_loss", SPARE),
    },
    ActorCriticState: {},
    NormalizedState: {"obs": ("observations", LEARNED), "running": ("running", UNDER_WAY)},
}
"""A field's stored name and role, where that is not its own name and `LEARNED`."""
_SCRATCH_FIELDS: dict[type, dict[str, str]] = {
    Entry: {"decay": "reach"},
    Episode: {"reward_sum": "earned"},
    Tail: {"partial_return": "earned"},
    Units: {"paid": "earned"},
}
"""The stored names of fields inside a part, where those are not their own."""


class Part(NamedTuple):
    """A piece of a state. If `width` is given, its one flat array is stored in rows of so many."""

    name: str
    role: str
    value: PyTree
    width: int | None = None

    @property
    def is_scratch(self) -> bool:
        return self.role in (UNDER_WAY, SPARE, FOLLOWS)

    @property
    def arrays(self) -> dict[str, Any]:
        return _named(self.value, dotted("scratch" * self.is_scratch, self.name))

    @property
    def kind(self) -> str:
        """What scratch must be stored as, to mean the same."""
        ours = is_built_in(type(self.value)) and self.name != "env"
        name = type(self.value).__name__ if ours else "arrays"
        return f"{name} {SCRATCH_VERSIONS.get(name, 1)}"


def _named(node: Any, prefix: str) -> dict[str, Any]:
    if jax.tree_util.all_leaves([node]):
        return {prefix: node}
    stored_as = _SCRATCH_FIELDS.get(type(node), {})
    found: dict[str, Any] = {}
    for name, child in _one_level(node):
        found |= _named(child, dotted(prefix, stored_as.get(name, name)))
    return found


def _one_level(node: Any) -> Iterator[tuple[str, Any]]:
    for path, child in jax.tree.leaves_with_path(node, is_leaf=lambda inner: inner is not node):
        yield jax.tree_util.keystr(path, simple=True), child


def _children(node: Any) -> Iterator[tuple[str, str, Any]]:
    if type(node) not in _FIELDS:
        yield from ((name, LEARNED, child) for name, child in _one_level(node))
        return
    if isinstance(node, Estimator) and _has_ledger(node):
        # It is stored as the traces that it stands for, which come next among the leaves.
        node = Estimator(node.q._replace(ledger=None), node.memory._replace(trace=node.q.ledger))
    for field, value in node._asdict().items():
        if isinstance(node, SarsaState) and field == "estimators":
            yield from zip(("", "second"), (LEARNED, LEARNED), value, strict=False)
        elif field == "clock":  # The counts outlive a change to the kind of schedule.
            yield "clock", OPTIONAL, value and value._replace(span=None)
            yield "budget", OPTIONAL, value and value.span
        else:
            yield *_FIELDS.get(type(node), {}).get(field, (field, LEARNED)), value


def _has_ledger(estimator: Estimator) -> bool:
    lazy = isinstance(estimator.q, LinearState) and estimator.q.ledger is not None
    return lazy and isinstance(estimator.memory, TraceMemory)


def _has_fields(node: Any) -> bool:
    """Return whether `node` is one of our states, or a user's that holds one."""
    inside = jax.tree.leaves(node, is_leaf=lambda inner: type(inner) in _FIELDS)
    return any(type(inner) in _FIELDS for inner in inside)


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
