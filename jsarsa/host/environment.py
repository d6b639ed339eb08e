"""The interface of environments that are stepped in Python."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np

from jsarsa._xla.one_thread import grouping_kernels
from jsarsa._xla.words import length_of, read_as
from jsarsa.core.checks import check_count
from jsarsa.core.spec import Spec
from jsarsa.host.line import UNCONNECTED, Copies, Line
from jsarsa.host.link import Link
from jsarsa.host.messages import Reply, reply_like


class HostEnvironment(ABC):
    """A task that is stepped in Python, from inside the compiled loop.

    Attributes:
        spec: What it shows, and its number of actions.
        description: Its name, and why it is not compiled.
        width: The copies that one instance steps at once: 1, or a vector environment's size.
    """

    spec: Spec
    description: str
    width: int
    name: str
    masked: bool

    @contextmanager
    def open(self, copies: int) -> Iterator[Link]:
        """Make so many copies, for a `Loop` of your own, and close them at the block's end.

        Examples:
            >>> with jsarsa.envs.from_gymnasium("Blackjack-v1").open(4) as env:
            ...     loop = jsarsa.Loop(agent, env, num_envs=4)
            ...     state, log = jax.jit(lambda key: loop.run(loop.init(key), 40))(key)
            ...     print(log.reward.block_until_ready().shape)
            (10, 4)
        """
        with line_to(self, check_count("copies", copies)) as line:
            yield link_to(self, line.ticket)

    @abstractmethod
    def make_copies(self, reply: Reply, opened: ExitStack) -> Copies:
        """Make one for each row of `reply`, and leave it to `opened` to close them."""

    @abstractmethod
    def read_settings(self) -> tuple[dict[str, Any], dict[str, str]]:
        """Return the values and the users' code that decide what it does, each by dotted names."""

    @abstractmethod
    def wrap_policy(self, policy: Any) -> Any:
        """Adapt `policy(key, obs, mask)` to the environment's own observations and actions."""


def link_to(host: HostEnvironment, ticket: int = UNCONNECTED) -> Link:
    link = Link(np.int32(ticket), host.spec, host.masked)
    vars(link)["host"] = host
    return link


@contextmanager
def line_to(host: HostEnvironment, size: int) -> Iterator[Line]:
    like = reply_like(host.spec, host.masked, size)
    message = np.zeros(length_of(like), np.int32)
    reply = read_as(like, message)
    reply.answered.fill(1)
    with ExitStack() as opened:
        line = Line(host.name, host.make_copies(reply, opened), size, message)
        with line.connected(), grouping_kernels():
            yield line
        if line.error is not None:  # It is raised elsewhere, but the copies close as after it.
            opened.__exit__(type(line.error), line.error, line.error.__traceback__)
