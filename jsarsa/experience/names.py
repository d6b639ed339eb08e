"""What a log's own columns call its states and actions."""

from typing import Any, NamedTuple

UNKNOWN = -1
"""In place of a next action that a log does not show."""


class Names(NamedTuple):
    """The names of the columns, and their labels, which are None where they hold numbers."""

    obs: tuple[str, ...] = ("obs",)
    obs_labels: tuple[tuple[Any, ...] | None, ...] = (None,)
    action: str = "action"
    action_labels: tuple[Any, ...] | None = None
