"""What can be told of any agent's state, and states that hold several runs."""

import functools
from collections.abc import Callable
from typing import Any

import jax

from jsarsa.core.spec import Spec


@jax.tree_util.register_static
class Size(int):
    """An int that stays static inside a state."""


def _outermost(state: Any, name: str, kind: type) -> Any:
    def has_it(node: Any) -> bool:
        return isinstance(getattr(node, name, None), kind)

    nodes = filter(has_it, jax.tree.leaves(state, is_leaf=has_it))
    return getattr(next(nodes, None), name, None)


def spec_of(state: Any) -> Spec | None:
    """Return the spec that a state was made for. That of a user's own agent may not tell."""
    return _outermost(state, "spec", Spec)


def num_envs_of(state: Any) -> int | None:
    found = _outermost(state, "num_envs", Size)
    return None if found is None else int(found)


def is_state(value: Any) -> bool:
    """Return whether `value` could be an agent's state: a pytree of arrays."""
    leaves = jax.tree.leaves(value)
    return bool(leaves) and all(hasattr(leaf, "dtype") for leaf in leaves)


def not_a_state(given: Any, call: str) -> TypeError:
    return TypeError(f"the call is {call}, but a {type(given).__name__} was given as the state")


def _runs_of(state: Any, call: str) -> tuple[int, ...]:
    if not hasattr(state, "runs"):
        raise not_a_state(state, call)
    return state.runs


def check_one_run(state: Any, call: str) -> None:
    """Check a built-in agent's state."""
    if runs := _runs_of(state, call):
        raise ValueError(
            f"{call} takes one run's state, but this holds {runs[0]}: take one with "
            "result.run_state(run) or jsarsa.load(..., run=run)"
        )


def runs_in(state: Any) -> tuple[int, ...]:
    """Return the leading axes of any agent's state, as far as the built-in states in it tell."""
    return _outermost(state, "runs", tuple) or ()


def check_any_agent(state: Any, call: str) -> None:
    """As `check_one_run`, for the state of any agent."""
    if not is_state(state):
        raise not_a_state(state, call)
    for node in jax.tree.leaves(state, is_leaf=lambda node: hasattr(node, "runs")):
        if hasattr(node, "runs"):
            check_one_run(node, call)


def for_each_run[F: Callable[..., Any]](method: F) -> F:
    """Let a method of one run's state take the state of several, and answer for each."""

    @functools.wraps(method)
    def mapped(agent: Any, state: Any, *arguments: Any, **keywords: Any) -> Any:
        if _runs_of(state, f"{method.__name__}(state, ...)"):
            return jax.vmap(lambda one: mapped(agent, one, *arguments, **keywords))(state)
        return method(agent, state, *arguments, **keywords)

    return mapped  # type: ignore[return-value]
