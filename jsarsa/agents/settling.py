"""Bringing the weights in a state up to date with what its credit rules hold back."""

from typing import Any

import jax
import numpy as np

from jsarsa.agents.credit.backward import TraceMemory, paid_up
from jsarsa.agents.credit.lambda_return import Rollout
from jsarsa.agents.sarsa import Estimator
from jsarsa.values.ledger import Ledger


def _is_estimator(node: Any) -> bool:
    return isinstance(node, Estimator)


def holds_back(state: Any) -> bool:
    """Return whether `restart` might change any weight. The state must not be traced."""
    for node in filter(_is_estimator, jax.tree.leaves(state, is_leaf=_is_estimator)):
        if isinstance(node.memory, Rollout):
            if np.any(node.memory.filled):
                return True
        elif node.memory is not None:
            return True
    return False


def with_ledgers_paid(state: Any) -> Any:
    """Return `state`, of any number of runs, with true weights. Its ledgers are then spent."""

    def pay(node: Any) -> Any:
        lazy = _is_estimator(node) and isinstance(node.memory, TraceMemory)
        if not (lazy and isinstance(node.memory.trace, Ledger)):
            return node
        return node._replace(q=_paid_up(*node))

    return jax.tree.map(pay, state, is_leaf=_is_estimator)


@jax.jit
def _paid_up(q_state: Any, memory: TraceMemory) -> Any:
    pay: Any = paid_up
    for _ in memory.decay.shape[:-1]:
        pay = jax.vmap(pay)
    return pay(q_state, memory)
