"""The Python end of a compiled loop's calls to a host environment."""

import itertools
import math
import signal
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from contextlib import contextmanager
from functools import partial
from queue import SimpleQueue
from threading import get_ident
from time import monotonic
from typing import Any

import jax
import numpy as np

from jsarsa._xla.backend import local_cpu

UNCONNECTED = 0
"""The ticket of a loop that is wanted only for its shapes. Its calls get no answer."""

_tickets = itertools.count(UNCONNECTED + 1)
_lines: dict[int, Line] = {}


class Copies(ABC):
    """Open copies of a host environment, which write what they show into a `Reply`."""

    @abstractmethod
    def reset(self, seeds: np.ndarray) -> None: ...

    @abstractmethod
    def step(self, commands: memoryview) -> None: ...


class Line:
    """Programs find it by its `ticket`, so that one compile serves any copies of one spec.

    An exception cannot pass through a program and stay what it was. So inside `attending`,
    the first one is kept in `error`, and the program runs out with its calls unanswered.
    """

    def __init__(self, name: str, copies: Copies, size: int, reply: np.ndarray) -> None:
        self.name, self.copies, self.size, self.reply = name, copies, size, reply.data
        self.ticket, self.numbers = next(_tickets), slice(1, 1 + size)
        self.error: BaseException | None = None
        self.attended = self.hands_over = False
        self.thread: int | None = None
        self.requests: SimpleQueue[Any] | None = None
        self.deadline, self.halted, self.busy, self.moved = math.inf, False, False, False

    @contextmanager
    def connected(self) -> Iterator[None]:
        _lines[self.ticket] = self
        try:
            yield
        except jax.errors.JaxRuntimeError:
            if self.error is None:
                raise
            raise self.error from self.error.__cause__
        finally:
            del _lines[self.ticket]

    @contextmanager
    def attending(self, deadline: float) -> Iterator[None]:
        """Answer until the time `deadline`, or until an error, which is then in `error`."""
        self.deadline, self.halted, self.moved, self.error = deadline, False, False, None
        self.attended = True
        try:
            with self._guarding_signals():
                yield
        finally:
            self.attended, self.thread, self.requests = False, None, None

    def in_this_thread[T](self, call: Callable[[], T], helper: Executor, *, apart: bool) -> T:
        """Return `call()`, whose environments step in this thread.

        Where XLA may call from other threads, `call` runs `apart`, in `helper`, and hands each
        request over. A program that is found to do so halts, and runs apart from then on.
        """
        self.thread = get_ident()
        return self._serve(call, helper) if apart or self.hands_over else call()

    def _serve[T](self, call: Callable[[], T], helper: Executor) -> T:
        requests = self.requests = SimpleQueue()
        self.replies: SimpleQueue[None] = SimpleQueue()
        done = helper.submit(call)
        done.add_done_callback(lambda _: requests.put(None))
        # An environment that used the accelerator would wait for the program that waits for it.
        with jax.default_device(local_cpu()):
            for request in iter(requests.get, None):
                self.replies.put(request())
        return done.result()

    def _halt(self, error: BaseException) -> None:
        self.halted, self.busy = True, False
        self.error = error if self.error is None else self.error

    @contextmanager
    def _guarding_signals(self) -> Iterator[None]:
        """Let a handler's exception break into the environment's code, but into no other."""

        def guarded(handler: Any, *arguments: Any) -> None:
            try:
                handler(*arguments)
            except BaseException as error:
                busy = self.busy
                self._halt(error)
                if busy:
                    raise

        numbers = _SIGNALS if threading.current_thread() is threading.main_thread() else ()
        handlers = {n: handler for n in numbers if callable(handler := signal.getsignal(n))}
        for number, handler in handlers.items():
            signal.signal(number, partial(guarded, handler))
        try:
            yield
        finally:
            for number, handler in handlers.items():
                signal.signal(number, handler)

    def answer(self, resets: bool, message: memoryview) -> None:
        if self.halted or (self.moved and monotonic() > self.deadline):
            self.halted = True
            _blank(message)
        elif self.thread is not None and self.thread != get_ident():
            self._hand_over(resets, message)
        else:
            try:
                self.busy = True
                if resets:
                    self._check_length(message)
                    self.copies.reset(np.asarray(message[self.numbers]))
                else:
                    self.copies.step(message[self.numbers])
                message[:] = self.reply
                self.busy, self.moved = False, True
            except BaseException as error:
                self._halt(error)
                _blank(message)
                if isinstance(error, Exception):
                    error.add_note(f"This happened in the environment {self.name}.")
                if not self.attended:  # Nobody would notice that the program had halted.
                    self.error, self.halted = error, False
                    raise

    def _hand_over(self, resets: bool, message: memoryview) -> None:
        if self.requests is None:
            self.hands_over = self.halted = True
            _blank(message)
        else:
            self.requests.put(partial(self.answer, resets, message))
            self.replies.get()

    def _check_length(self, message: memoryview) -> None:
        if len(message) != len(self.reply):
            raise ValueError(
                f"{self.size} copies are open, which is not num_envs times the runs under vmap"
            )


_SIGNALS = sorted(signal.valid_signals())


def _blank(message: memoryview) -> None:
    np.asarray(message).fill(0)


def answerer(resets: bool) -> Callable[[Any, Any, Any], None]:
    """Return the function that a program calls, to reset or else to step."""

    def answer(context: Any, buffer: Any, given: Any) -> None:
        message = buffer.__array__().data  # NumPy's own indexing would cost a tenth of a step.
        if (line := _lines.get(ticket := message[0])) is not None:
            line.answer(resets, message)
        elif ticket == UNCONNECTED:
            _blank(message)
        else:
            raise ValueError("the environment is closed: use its Loop inside `with env.open(...)`")

    return answer
