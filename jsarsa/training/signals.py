"""Holding back Ctrl-C while a checkpoint is written."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


@contextmanager
def held_signals(enabled: bool) -> Iterator[list[int]]:
    """Hold back a first Ctrl-C or SIGTERM until the block ends, so that it can save."""
    received: list[int] = []
    if not enabled or threading.current_thread() is not threading.main_thread():
        yield received
        return

    def release() -> None:
        for number, handler in handlers.items():
            signal.signal(number, handler)
        while received:
            signal.raise_signal(received.pop())

    def hold(number: int, frame: Any) -> None:
        if received:
            release()
        received.append(number)

    heeded = [
        n
        for n in (signal.SIGINT, signal.SIGTERM)
        if signal.getsignal(n) not in (None, signal.SIG_IGN)
    ]
    handlers = {number: signal.signal(number, hold) for number in heeded}
    try:
        yield received
    finally:
        release()
