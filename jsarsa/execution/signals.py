"""Holding back Ctrl-C and SIGTERM until a checkpoint is written."""

import signal
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import jax


class Interrupted(BaseException):
    """Ends work that may take long and can be dropped, so that the job can save."""


class Hold:
    """The signals that are waiting. Inside `with hold:`, one raises `Interrupted` at once."""

    def __init__(self) -> None:
        self.received: list[int] = []
        self.depth = 0

    def __enter__(self) -> None:
        if self.received:
            raise Interrupted
        self.depth += 1

    def __exit__(self, *error: Any) -> None:
        self.depth -= 1


_holds: list[Hold] = []


def _in_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()


def interruptible() -> AbstractContextManager[None]:
    """Return a context for work that a held signal may cut short. It can be used many times."""
    # Several processes must stop at one place, so they wait for the end of a round.
    alone = _holds and _in_main_thread() and jax.process_count() == 1
    return _holds[-1] if alone else nullcontext()


@contextmanager
def held_signals(enabled: bool) -> Iterator[list[int]]:
    """Hold back a first Ctrl-C or SIGTERM until the block ends, so that it can save."""
    hold = Hold()
    if not enabled or not _in_main_thread():
        yield hold.received
        return

    def release() -> None:
        for number, handler in handlers.items():
            signal.signal(number, handler)
        while hold.received:
            signal.raise_signal(hold.received.pop())

    def receive(number: int, frame: Any) -> None:
        if hold.received:
            release()
        hold.received.append(number)
        if hold.depth:
            raise Interrupted

    heeded = [
        n
        for n in (signal.SIGINT, signal.SIGTERM)
        if signal.getsignal(n) not in (None, signal.SIG_IGN)
    ]
    handlers = {number: signal.signal(number, receive) for number in heeded}
    _holds.append(hold)
    try:
        yield hold.received
    finally:
        _holds.pop()
        release()
