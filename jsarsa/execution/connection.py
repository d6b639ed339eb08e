"""What a runner must do besides, where its environments are stepped on the host."""

import math
from collections.abc import Callable
from concurrent.futures import Executor
from contextlib import ExitStack
from functools import partial
from typing import Any

import jax
import numpy as np

from jsarsa.core.random import Stream, scrambled
from jsarsa.execution.compiling import Blueprint, debugging
from jsarsa.execution.programs import Run
from jsarsa.execution.signals import interruptible
from jsarsa.host.environment import line_to, link_to


class Connection:
    """Opens the copies of `runs` runs. `loops` are the job's, linked to them."""

    def __init__(self, job: Blueprint, runs: int, helper: Executor, opened: ExitStack) -> None:
        host, stacked = job.loop.env.host, job.stacked
        self.line = opened.enter_context(line_to(host, runs * job.loop.num_envs))
        linked = stacked.stacked.replace(env=link_to(host, self.line.ticket))
        self.loops = stacked.replace(stacked=linked)
        self.helper = helper
        # Processes must stop at one place, so none may halt to find that it should run apart.
        self.apart = job.placement.platform != "cpu" or jax.process_count() > 1

    def start(self, program: Callable[..., Run], *arguments: Any) -> Run:
        runs, error = self._attended(partial(program, *arguments), math.inf, apart=True)
        if error is not None:
            raise error
        return runs

    def advance(self, call: Callable[[], Run], deadline: float) -> tuple[Run, Any]:
        """Return the runs, and any error that halted them."""
        return self._attended(call, deadline, apart=self.apart)

    def _attended(self, call: Callable[[], Run], deadline: float, apart: bool) -> tuple[Run, Any]:
        def finished() -> Run:
            return jax.block_until_ready(call())

        # In this order, so that no signal comes between a program and its result.
        with self.line.attending(deadline), interruptible():
            if debugging():  # Its settings belong to this thread, so XLA's choice of one stands.
                runs = finished()
            else:
                runs = self.line.in_this_thread(finished, self.helper, apart=apart)
        return runs, self.line.error


def seeds_from(stream: Stream) -> np.ndarray:
    """Return a number for each run that depends on where its stream stands."""
    return scrambled(stream.key[0][:, 0] ^ scrambled(stream.low[:, 0]))
