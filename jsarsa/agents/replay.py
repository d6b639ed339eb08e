"""Learning from given transitions, with every change laid open."""

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jsarsa.agents.base import Agent
from jsarsa.agents.inputs import as_arrays
from jsarsa.agents.states import check_any_agent, spec_of
from jsarsa.agents.trajectories import as_columns, check_ranges, with_next_actions
from jsarsa.core.batching import add_axis, select
from jsarsa.core.module import PyTree
from jsarsa.core.spec import MAX_CELLS
from jsarsa.core.traced_code import jit_as_it_is_now
from jsarsa.core.types import Transition


class Change(NamedTuple):
    """A value q(`obs`, `action`), `before` and `after` a transition of a `Replay`."""

    obs: PyTree
    action: int
    before: float
    after: float


@dataclasses.dataclass(frozen=True)
class Replay:
    """The record of `replay`. Printing it gives a line for each step.

    Attributes:
        state: The agent's state after the last transition.
        target: `[steps]` one-step targets.
        value: `[steps]` q(s, a) before each update.
        td_error: `[steps]`, their difference.
        watched: The observations whose values were followed, along a leading axis.
        values: `[steps + 1, watched, actions]`: their values at first, and after each step.
    """

    state: Any
    target: np.ndarray
    value: np.ndarray
    td_error: np.ndarray
    watched: PyTree
    values: np.ndarray

    def changes(self, step: int) -> list[Change]:
        """Return the watched values that the transition at index `step` changed."""
        before, after = self.values[:-1][step], self.values[1:][step]

        def change(row: int, action: int) -> Change:
            obs = jax.tree.map(lambda leaf: leaf[row].tolist(), self.watched)
            return Change(obs, action, float(before[row, action]), float(after[row, action]))

        return [change(*cell) for cell in np.argwhere(before != after).tolist()]

    def __str__(self) -> str:
        lines = []
        for step, (target, error) in enumerate(zip(self.target, self.td_error, strict=True)):
            changes = [
                f"Q({s}, {a}) {old:.5g} -> {new:.5g}" for s, a, old, new in self.changes(step)
            ]
            shown = changes if len(changes) <= 6 else [*changes[:5], f"{len(changes) - 5} more"]
            lines.append(
                f"{step}: target {target:.5g}, error {error:.5g}; {', '.join(shown) or 'no change'}"
            )
        return "\n".join(lines)


def replay(
    agent: Agent[Any],
    state: Any,
    transitions: Transition | Sequence[Transition],
    *,
    watch: Any = None,
) -> Replay:
    """Update `agent` with one environment's transitions in order, and record what each did.

    Args:
        agent: Any agent.
        state: Its state, made with `num_envs=1`.
        transitions: A list, or one `Transition` of arrays along time. A missing `next_action`
            is taken from the transition that follows.
        watch: The observations to follow, along a leading axis. By default, those in
            `transitions`. An agent with memory values each as the first of an episode.

    Examples:
        >>> walk = [jsarsa.Transition(0, 0, 0, 1), jsarsa.Transition(1, 0, 8, 0, terminated=True)]
        >>> print(jsarsa.replay(agent, agent.init(key, spec), walk))
        0: target 0, error 0; no change
        1: target 8, error 8; Q(1, 0) 0 -> 4
    """
    check_any_agent(state, "replay(agent, state, transitions)")
    if (spec := spec_of(state)) is None:
        raise ValueError("replay checks transitions by state.spec: keep the Spec in the state")
    batch = as_columns(transitions, spec)
    check_ranges(batch, spec)
    if agent.uses_next_action:
        batch = with_next_actions(batch)
    watched = (
        _distinct(batch.obs)
        if watch is None
        else jax.tree.map(lambda _, x: np.asarray(x), spec.obs, watch)
    )
    size = len(batch.action) * len(jax.tree.leaves(watched)[0]) * spec.num_actions
    if size > MAX_CELLS:
        raise ValueError(f"the record would hold {size:,} values; follow fewer with watch=")
    state, numbers, values = _replay(agent, state, batch, watched)
    target, value, error = map(np.asarray, numbers)
    return Replay(state, target, value, error, watched, np.asarray(values))


@jit_as_it_is_now
def _replay(agent: Agent[Any], state: Any, batch: Transition, watched: PyTree) -> tuple[Any, ...]:
    spec: Any = spec_of(state)
    batch = as_arrays(batch, spec, batch.action.shape)

    def values(state: Any) -> jax.Array:
        return jax.vmap(lambda obs: agent.values(state, agent.begin(state, obs)))(watched)

    def update(carry: Any, t: Transition) -> tuple[Any, Any]:
        state, context, fresh = carry
        if agent.has_memory:
            now = select(fresh, agent.begin(state, t.obs), context)
            later = agent.observe(state, now, t.action, t.reward, t.next_obs)
            t, moved = t._replace(obs=now, next_obs=later), (later, t.terminated | t.truncated)
            context, fresh = select(t.valid, moved, (context, fresh))
        state, info = agent.update(state, add_axis(t))
        numbers = [jnp.reshape(x, ()) for x in (info.target, info.value, info.td_error)]
        return (state, context, fresh), (numbers, values(state))

    first, context = values(state), agent.begin(state, spec.example())
    start: Any = state, context, jnp.bool(True)
    (state, *_), (numbers, later) = jax.lax.scan(update, start, batch)
    return state, numbers, jnp.concatenate([first[None], later])


def _distinct(obs: PyTree) -> PyTree:
    rows = np.concatenate([leaf.reshape(len(leaf), -1) for leaf in jax.tree.leaves(obs)], axis=1)
    first = np.unique(rows, axis=0, return_index=True)[1]
    return jax.tree.map(lambda leaf: leaf[first], obs)
