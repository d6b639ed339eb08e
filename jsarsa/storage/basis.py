"""What an agent's weights are weights of: its features or model, and how they answer."""

from typing import Any

import jax
import jax.numpy as jnp

from jsarsa.core.arrays import dotted
from jsarsa.core.module import PyTree
from jsarsa.core.random import scrambled, unit_interval
from jsarsa.storage import samples
from jsarsa.storage.description import describe, difference, refuse
from jsarsa.storage.layout import q_states
from jsarsa.values.features import Active
from jsarsa.values.linear_state import LinearState
from jsarsa.values.network import first_values

OBSERVATIONS = 32


def _maker(q_state: Any) -> tuple[str, Any]:
    name = "features" if isinstance(q_state, LinearState) else "model"
    return name, getattr(q_state, name)


def _recorded(state: Any) -> list[tuple[str, Any]]:
    return [(prefix, one) for prefix, one in q_states(state) if _maker(one)[1] is not None]


def _answers(q_state: Any) -> list[list[float]]:
    def answer(q_state: Any, obs: PyTree) -> Any:
        if not isinstance(q_state, LinearState):
            return first_values(q_state.model, q_state.variables, obs, q_state.spec)
        x = _maker(q_state)[1](obs, q_state.spec)
        if not isinstance(x, Active):
            return x
        return x.scale(unit_interval(scrambled(x.indices.astype(jnp.uint32)))).sum()

    # A new function each time, so that JAX traces the code as it is now.
    answers = jax.jit(jax.vmap(answer, (None, 0)))
    with jax.default_matmul_precision("highest"):
        return samples.condensed(answers(q_state, samples.observations(q_state.spec, OBSERVATIONS)))


def _settings(prefix: str, q_state: Any) -> dict[str, str]:
    name, maker = _maker(q_state)
    numbers = jax.tree.map(lambda x: x if x.ndim else float(f"{x.item():.6g}"), maker)
    return describe(numbers, dotted(prefix, name))


def basis_of(state: Any) -> dict[str, Any]:
    return {
        prefix: {"settings": _settings(prefix, q_state), "answers": _answers(q_state)}
        for prefix, q_state in _recorded(state)
    }


def check_basis(source: Any, stored: dict[str, Any], state: Any) -> None:
    """Refuse `state` if its weights would give other values than they did when `stored`."""
    for prefix, q_state in _recorded(state):
        if prefix in stored and not samples.agree(stored[prefix]["answers"], _answers(q_state)):
            what = dotted(prefix, _maker(q_state)[0])
            changed = difference(stored[prefix]["settings"], _settings(prefix, q_state))
            refuse(source, changed or f"its weights were learned with other code behind {what}")


def check_same_basis(source: Any, earlier: Any, state: Any) -> None:
    """As `check_basis`, for a state that is at hand. Equal settings need no trial."""

    def makers(state: Any) -> Any:
        leaves, structure = jax.tree.flatten([_maker(one)[1] for _, one in q_states(state)])
        return structure, [leaf.tolist() for leaf in leaves]

    if makers(earlier) != makers(state):
        check_basis(source, basis_of(earlier), state)
