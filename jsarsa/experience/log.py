"""A log of episodes."""

import dataclasses
from functools import cached_property
from typing import Any

import jax
import numpy as np

from jsarsa.core.checks import check_type
from jsarsa.core.names import suggesting_keywords
from jsarsa.core.spec import Discrete, Spec
from jsarsa.core.types import Transition
from jsarsa.experience.cells import Cells
from jsarsa.experience.names import Names
from jsarsa.policies import Fixed


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Experience:
    """Whole episodes, one after another, from `from_columns` or `Result.record`.

    Attributes:
        spec: What was observed, and the number of actions.
        transitions: NumPy arrays with a row for each step. An episode's last is `terminated` or
            `truncated`, and its `next_action` is −1 unless the log tells it.

    Examples:
        >>> columns = {"obs": ["new", "keen"], "action": ["call", "wait"], "reward": [-1, 5]}
        >>> log = jsarsa.Experience.from_columns(columns | {"terminated": [False, True]})
        >>> print(log, log.labels["obs"], log.transitions.next_obs[0], log.returns)
        <Experience: 2 steps in 1 episodes> ('keen', 'new') 0 [4.]
    """

    spec: Spec
    transitions: Transition
    names: Names = Names()  # noqa: RUF009

    @classmethod
    @suggesting_keywords
    def from_columns(
        cls,
        columns: Any,
        spec: Spec | None = None,
        *,
        obs: Any = "obs",
        action: str = "action",
        reward: str = "reward",
        terminated: str | bool = "terminated",
        next_obs: Any = None,
        next_action: str | None = None,
        truncated: str | bool | None = None,
        episode: str | None = None,
        step: str | None = None,
        probability: str | None = None,
        mask: Any = None,
        next_mask: Any = None,
    ) -> Experience:
        """Read a DataFrame or a dict of arrays, with a row for each step, in their order.

        Each keyword names a column, in any letter case. An optional one is used if a column
        has the keyword's own name.

        Args:
            columns: The log.
            spec: By default it is worked out from the columns.
            obs: Labels or numbers; one column or a list of them.
            action: Labels or numbers.
            reward: What the action earned.
            terminated: Flags; or True, if each episode's last row does; or False, if none does.
            next_obs: By default the `obs` of the episode's following row.
            next_action: By default the `action` of that row.
            truncated: Flags; or True, if the rows are separate transitions.
            episode: A name or number, whose change also ends an episode.
            step: A count or time, by which the rows' order is checked.
            probability: With which the logging policy took the action.
            mask: A flag for each action, true where it was legal.
            next_mask: By default the `mask` of the following row.
        """
        from jsarsa.experience.reading import read  # Importing jsarsa does not load pandas.

        if spec is not None:
            check_type("from_columns(columns, spec): spec", spec, Spec)
        given = {"obs": obs, "action": action, "reward": reward, "terminated": terminated}
        given |= {"next_obs": next_obs, "next_action": next_action, "truncated": truncated}
        given |= {"episode": episode, "step": step, "probability": probability}
        return cls(*read(columns, spec, given | {"mask": mask, "next_mask": next_mask}))

    def __len__(self) -> int:
        return len(self.transitions.action)

    def __repr__(self) -> str:
        return f"<Experience: {len(self):,} steps in {len(self.starts):,} episodes>"

    @cached_property
    def starts(self) -> np.ndarray:
        """The first row of each episode."""
        ended = self.transitions.terminated | self.transitions.truncated
        return np.append(0, np.flatnonzero(ended[:-1]) + 1)

    @property
    def lengths(self) -> np.ndarray:
        """The steps of each episode."""
        return np.diff(self.starts, append=len(self))

    @property
    def returns(self) -> np.ndarray:
        """The undiscounted return of each episode."""
        return np.add.reduceat(self.transitions.reward, self.starts, dtype=float)

    @property
    def labels(self) -> dict[str, tuple[Any, ...]]:
        """The labels of each column that has some. Agents see a label's place among them."""
        names = self.names
        pairs = zip(
            (*names.obs, names.action), (*names.obs_labels, names.action_labels), strict=True
        )
        return {name: labels for name, labels in pairs if labels is not None}

    def policy(self, columns: Any) -> Fixed:
        """Read a policy that is written in this log's own columns and labels.

        Each row has a state and an action, and a `probability` unless each state has one row.
        """
        from jsarsa.experience.policy_table import read_policy

        return Fixed(read_policy(columns, self.spec, self.names, self.transitions))

    @cached_property
    def _cells(self) -> Cells:
        return Cells.of(self.spec, self.transitions)

    @cached_property
    def _in_range(self) -> bool:
        steps, spec = self.transitions, self.spec
        choices = Discrete(spec.num_actions)
        columns: list[Any] = [(choices, steps.action), (choices, np.maximum(steps.next_action, 0))]
        for obs in (steps.obs, steps.next_obs):
            columns += zip(spec.spaces, jax.tree.leaves(obs), strict=True)
        indexed = [x for x in columns if isinstance(x[0], Discrete) or spec.num_states is not None]
        return all(_within(space.bounds, column) for space, column in indexed)


def _within(bounds: np.ndarray, column: np.ndarray) -> bool:
    lowest, highest = column.min(0).ravel(), column.max(0).ravel()
    return bool(((bounds[0] <= lowest) & (highest <= bounds[1])).all())


def is_in_range(log: Experience) -> bool:
    """Return whether all that an agent might use as an index is within the log's spec."""
    return log._in_range  # noqa: SLF001


def cells_of(log: Experience) -> Cells:
    return log._cells  # noqa: SLF001
