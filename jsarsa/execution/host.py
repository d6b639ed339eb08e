"""Advancing runs whose environments are stepped in Python."""

import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from functools import lru_cache, partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jsarsa._xla.backend import compiling_for
from jsarsa._xla.hints import after
from jsarsa._xla.options import known, step_options
from jsarsa.agents.base import Agent
from jsarsa.core.arrays import to_numpy, with_keys
from jsarsa.core.batching import both, drop_axis, each, select, when, zeros
from jsarsa.core.environment import standardized
from jsarsa.core.fields import count, part
from jsarsa.core.host_environment import HostEnvironment, HostStep
from jsarsa.core.module import Module, static
from jsarsa.core.random import Stream
from jsarsa.core.spec import Spec
from jsarsa.core.types import TimeStep
from jsarsa.execution.budget import Plan
from jsarsa.execution.compiling import Blueprint
from jsarsa.execution.layout import cores
from jsarsa.execution.packing import Packing, as_bytes
from jsarsa.execution.programs import Run, start_run
from jsarsa.execution.recorders import Recorder
from jsarsa.execution.runner import Advance, Runner
from jsarsa.execution.signals import interruptible
from jsarsa.execution.stacking import StackedLoops
from jsarsa.loops.faults import Fault, fault_in
from jsarsa.loops.interaction import (
    Episode,
    Move,
    Situation,
    act,
    arrived,
    begun,
    choose,
    learn_from,
)
from jsarsa.loops.loop import Draws, LoopState

POLLS = 1000 if cores() > 1 else 0


class HostLoop(Module):
    """The counterpart of `Loop`. Its state has no `env`, and its episodes start in `_begin`."""

    agent: Agent[Any] = part(Agent)
    env: HostEnvironment = static()
    num_envs: int = count(1)

    def init(self, key: Array, agent_state: Any = None) -> LoopState:
        (agent_key, stream_key), spec = jax.random.split(key), self.env.spec
        if agent_state is None:
            agent_state = self.agent.init(agent_key, spec, self.num_envs)
        mask = jnp.ones(spec.num_actions, bool) if self.env.masked else None
        blank = zeros((self.num_envs,), standardized(TimeStep(spec.example(), mask=mask), spec))
        words = jax.random.bits(stream_key, (2, self.num_envs), jnp.uint32)
        first = begun(self.agent, agent_state, blank.obs, blank.mask)
        no_fault = Fault(*jnp.zeros((2, self.num_envs), jnp.int32))
        episode = Episode.start(self.agent, first, self.num_envs, no_fault)
        return LoopState(agent_state, None, episode, Stream.start(tuple(words)))


def _faults(spec: Spec, shown: TimeStep) -> Fault:
    return each(partial(fault_in, spec), shown)


def _draws(stream: Stream) -> Draws:
    return drop_axis(Draws.ahead(stream, 1))


def _seeds(loops: StackedLoops, recorder: Recorder, setting: Array, run: Run) -> Array:
    return _draws(run.loop.stream).reset[0]


def _begin(
    loops: StackedLoops, recorder: Recorder, setting: Array, run: Run, first: HostStep
) -> Any:
    loop, state = loops.at(setting), run.loop
    agent, learned = loop.agent, loop.agent.restart(state.agent)
    here = begun(agent, learned, first.obs, first.mask)
    episode = Episode.start(agent, here, loop.num_envs, state.episode.fault)
    state = LoopState(learned, None, episode, state.stream.advance(1))
    choice = choose(agent, learned, episode, here, _draws(run.loop.stream).action)
    return (state, recorder.begin(run.log), choice), run.log


def _step(
    loops: StackedLoops, recorder: Recorder, setting: Array, carry: Any, shown: HostStep
) -> Any:
    (state, tally, choice), loop = carry, loops.at(setting)
    agent, spec, outcome, here = loop.agent, loop.env.spec, shown.outcome, state.episode.situation
    draws, valid = _draws(state.stream), both(shown.real, recorder.active(tally))
    there = arrived(agent, state.agent, state.episode, choice.action, outcome)
    context, next_choice = there.context, None
    if agent.has_memory:
        goes_on = both(shown.real, ~(outcome.terminated | outcome.truncated))
        context = select(goes_on, context, begun(agent, state.agent, shown.obs, None).context)
    if agent.uses_next_action:
        there = there.valued(agent, state.agent)
        next_choice = act(agent, state.agent, draws.next_action, there)
    move = Move(here, choice, outcome, there, next_choice, shown.cut)
    learned, episode, log = learn_from(agent, state.agent, state.episode, move, valid)
    no = jnp.zeros_like(outcome.terminated)
    acted_on = TimeStep(here.obs, outcome.reward, no, no, here.mask)
    fault = state.episode.fault.then(_faults(spec, acted_on), valid)
    fault = fault.then(_faults(spec, outcome), valid)
    episode = episode.at(Situation(shown.obs, shown.mask, context))._replace(fault=fault)
    return (
        LoopState(learned, None, episode, state.stream.advance(1)),
        recorder.record(tally, log, agent, learned),
        choose(agent, learned, episode, episode.situation, draws.action),
    )


def _end_segment(
    loops: StackedLoops, recorder: Recorder, setting: Array, carry: Any, log: Any, counts: Any
) -> Any:
    (state, tally, choice), (transitions, complete, window, closes) = carry, counts
    log = recorder.end(log, tally, transitions, complete)
    log = recorder.close(log, window, closes, loops.at(setting).agent, state.agent)
    active = recorder.active(recorder.begin(log))
    return (state, recorder.begin(log), choice), log, True if active is None else active.any()


def _start(loops: StackedLoops, recorder: Recorder, setting: Array, key: Array, *rest: Any) -> Run:
    return start_run(loops, recorder, key, setting, *rest)


@partial(jax.jit, static_argnums=0)
def _for_runs(function: Callable[..., Any], shared: Any, *runs: Any) -> Any:
    return each(partial(function, *shared), *runs)


@lru_cache(maxsize=32)
def _packed_step(
    fixed: Packing, carried: Packing, shown: Packing, platform: str, options: Any
) -> Callable[..., Any]:
    def one_step(given: list[Array], carry: list[Array], data: Array) -> Any:
        def advance(carry: Any) -> Any:
            shared, setting = fixed.unpack(given)
            moved = _for_runs(
                _step, shared, setting, carried.unpack(carry[0]), shown.from_bytes(data)
            )
            return carried.pack(moved), moved[-1].action.ravel()

        # Always true, but XLA makes one kernel only of a loop.
        once = after(data, jnp.int32(1)) == 1
        return when(
            once, advance, (carry, carried.unpack(carry)[-1].action.ravel()), rewrites=False
        )

    def step(*arguments: Any) -> Any:
        with compiling_for(platform):
            return one_step(*arguments)

    return jax.jit(step, donate_argnums=1, compiler_options=dict(options))


def _awaited(array: Any) -> np.ndarray:
    """Poll for a moment first: going to sleep and being woken takes longer than a small step."""
    for _ in range(POLLS):
        if array.is_ready():
            break
    return np.asarray(array)


_pack = jax.jit(Packing.pack, static_argnums=0)
_unpack = jax.jit(Packing.unpack, static_argnums=0)


class HostRunner(Runner):
    """Takes the arguments of `CompiledRunner`. Saved runs start new episodes."""

    def __init__(
        self,
        job: Blueprint,
        setting: np.ndarray,
        seed: np.ndarray,
        *,
        agents: Any = None,
        saved: Run | None = None,
    ) -> None:
        loop, stacked, recorder, key, (shapes, _), placement = job
        self.env, self.shape, self.segment = loop.env, (len(seed), loop.num_envs), job.segment
        fixed = (stacked, recorder), setting.astype(np.int32)
        self.fixed = jax.device_put(fixed, placement.own_device)
        if saved is None:
            keys = jnp.broadcast_to(key, (len(seed), *key.shape))
            saved = _for_runs(_start, *self.fixed, keys, seed.astype(np.uint32), agents)
        else:
            saved = with_keys(saved, shapes)
        wanted = step_options(placement.platform, loop, saved.loop.agent, len(seed))
        options = frozenset(known(wanted).items())
        seeds = np.asarray(_for_runs(_seeds, *self.fixed, saved)).ravel().tolist()
        with ExitStack() as opened:
            self.copies = opened.enter_context(closing(self.env.open(len(seeds))))
            first = jax.tree.map(
                lambda x: x.reshape(self.shape + x.shape[1:]), self.copies.reset(seeds)
            )
            self.carry, self.log = _for_runs(_begin, *self.fixed, saved, first)
            given, self.carried = Packing.of(self.fixed), Packing.of(self.carry)
            self.step = _packed_step(
                given, self.carried, Packing.of(first), placement.platform, options
            )
            self.packed_fixed = _pack(given, self.fixed)
            opened.pop_all()

    def advance(self, plan: Plan, deadline: float) -> Advance:
        segment, done = self.segment, 0
        for piece in range(plan.pieces):
            left, room = int(plan.batches[piece]), segment - int(plan.offset[piece])
            while left:
                (taken, error), transitions = self._take_steps(min(left, room), deadline)
                closes = plan.closes[piece] and taken == left
                marks = (taken == room or closes, plan.window[piece], closes)
                counts = (transitions, *(np.full(self.shape[0], mark) for mark in marks))
                self.carry, self.log, busy = _for_runs(
                    _end_segment, *self.fixed, self.carry, self.log, counts
                )
                done, left, room = done + taken, left - taken, segment
                if error is not None or time.monotonic() > deadline:
                    return Advance(done, error)
                if not np.any(busy):
                    return Advance(plan.length)
        return Advance(done)

    def _take_steps(self, steps: int, deadline: float) -> tuple[Advance, np.ndarray]:
        """Return how far it came, and each run's number of real transitions."""
        step, fixed, carried = self.step, self.packed_fixed, self.carried
        carry, actions = _pack(carried, self.carry), self.carry[-1].action.ravel()
        dummies, gate = np.zeros(self.shape[0], np.int32), interruptible()
        taken, error = 0, None
        while taken < steps and not (taken and time.monotonic() > deadline):
            chosen = _awaited(actions)
            try:
                with gate:
                    shown = self.copies.step(chosen)
            except BaseException as failure:  # The agents have learned nothing from this step.
                error = failure
                break
            carry, actions = step(fixed, carry, as_bytes(shown))
            taken += 1
            if shown.real is not None:
                dummies += (~shown.real).reshape(self.shape).sum(1, dtype=np.int32)
        self.carry = _unpack(carried, carry)
        return Advance(taken, error), taken * self.shape[1] - dummies

    def read(self, select: Callable[[Run], Any]) -> Any:
        return jax.tree.map(
            lambda leaf: to_numpy(leaf).copy(), select(Run(self.carry[0], self.log))
        )

    def close(self) -> None:
        self.copies.close()
