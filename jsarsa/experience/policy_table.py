"""Reading a policy that is written as a table, in a log's own words."""

from typing import Any

import jax
import numpy as np

from jsarsa.core.spec import Spec, check_size
from jsarsa.core.types import Transition
from jsarsa.experience import coding
from jsarsa.experience.cells import state_indices
from jsarsa.experience.names import Names
from jsarsa.experience.sheet import Sheet


def read_policy(data: Any, spec: Spec, names: Names, steps: Transition) -> np.ndarray:
    """Return `[states, actions]` probabilities. States that the log never shows may be left out."""
    if spec.num_states is None:
        raise ValueError("a table cannot list real observations; use jsarsa.PolicyFunction")
    check_size("the policy's table", spec.num_states * spec.num_actions)
    sheet = Sheet(data)
    try:
        columns, action = sheet.columns("obs", names.obs), sheet.column("action", names.action)
    except ValueError as error:
        raise ValueError(
            f"a policy is a table with the log's own columns, {[*names.obs, names.action]}, and a "
            f"row for each state, but {str(error).partition(';')[0]}"
        ) from None
    numbers = list(map(coding.as_numbers, columns, names.obs_labels, strict=True))
    flat, (low, high) = np.column_stack(numbers), np.hstack([x.bounds for x in spec.spaces])
    inside = np.ones(len(flat), bool)
    if flat.shape[1] == len(low):  # Else `as_obs` says what is wrong.
        inside = ((low <= flat) & (flat <= high)).all(1)
    columns, action = [column.only(inside) for column in columns], action.only(inside)
    state = state_indices(spec, coding.as_obs(columns, [x[inside] for x in numbers], spec))

    taken = coding.as_numbers(action, names.action_labels)
    never = "an action that the log never shows, so it cannot tell what that is worth"
    action.refuse((taken < 0) | (taken >= spec.num_actions), never)
    chances = np.ones(len(state))
    if sheet.find("probability") is not None:
        column = sheet.column("probability", "probability").only(inside)
        column.refuse(~((chances := column.numbers()) >= 0), "but a probability is at least 0")
    table = np.zeros((spec.num_states, spec.num_actions))
    np.add.at(table, (state, coding.checked_indices(action, taken, spec.num_actions)), chances)
    total = table.sum(1)
    # Thirds and sixths, as they are typed, fall a little short or over.
    if (wrong := abs(total[state] - 1) > 0.021).any():
        found = total[state][wrong][0]
        columns[0].refuse(wrong, f"a state whose probabilities sum to {found:g}, and not to 1")

    going_on = jax.tree.map(lambda leaf: leaf[~steps.terminated], steps.next_obs)
    logged = np.concatenate([state_indices(spec, obs) for obs in (steps.obs, going_on)])
    if (lacking := logged[total[logged] == 0]).size:
        digits = np.hstack([np.ravel(x) for x in jax.tree.leaves(spec.observation(lacking[0]))])
        words = zip(names.obs, names.obs_labels, digits.tolist(), strict=False)
        shown = ", ".join(f"{name} = {own[int(x)] if own else x}" for name, own, x in words)
        raise ValueError(f"the policy has no row for {shown}, which is in the log")
    table[total == 0] = 1
    return table / table.sum(1, keepdims=True)
