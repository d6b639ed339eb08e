"""The interface of environments that are stepped in Python."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np

from jsarsa.core.module import PyTree
from jsarsa.core.spec import Spec
from jsarsa.core.types import TimeStep


class HostStep(NamedTuple):
    """One step of every copy of a host environment, as NumPy arrays.

    Attributes:
        outcome: What the actions led to, with true last observations.
        obs: Where each copy now stands, after any reset.
        mask: The legal actions there.
        real: False for the dummy step with which some vector environments reset. None
            where there are no such steps.
        cut: Where `limited` truncated an episode that would have gone on. None without it.
    """

    outcome: TimeStep
    obs: PyTree
    mask: Any
    real: Any
    cut: Any = None


class HostCopies(ABC):
    """Open copies of a host environment, stepped together."""

    @abstractmethod
    def reset(self, seeds: list[int]) -> HostStep: ...

    @abstractmethod
    def step(self, actions: np.ndarray) -> HostStep: ...

    @abstractmethod
    def close(self) -> None: ...


class HostEnvironment(ABC):
    """A task that is stepped in Python, while acting and learning stay compiled."""

    spec: Spec
    description: str
    masked: bool
    width: int
    """The copies that one instance steps at once: 1, or a vector environment's size."""

    @abstractmethod
    def open(self, copies: int) -> HostCopies:
        """Make so many copies, to be stepped together."""

    @abstractmethod
    def read_settings(self) -> tuple[dict[str, Any], dict[str, str]]:
        """Return the values and the users' code that decide what it does, each by dotted names."""

    @abstractmethod
    def limited(self, steps: int) -> "HostEnvironment":
        """Return the environment with episodes truncated at `steps`."""

    @abstractmethod
    def wrap_policy(self, policy: Any) -> Any:
        """Adapt `policy(key, obs, mask)` to the environment's own observations and actions."""
