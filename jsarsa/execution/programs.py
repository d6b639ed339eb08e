"""The programs that `train` compiles: they start runs, advance them and finish their agents."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jsarsa._xla.backend import compiling_for
from jsarsa._xla.branches import in_any_run
from jsarsa._xla.hints import stored
from jsarsa._xla.options import REPEATABLE, known
from jsarsa.core.batching import add_axis, drop_axis, each, flattened
from jsarsa.core.pooling import all_rows, own_rows, pooling_over
from jsarsa.core.random import as_key, key_words
from jsarsa.execution.budget import Plan
from jsarsa.execution.layout import ENVS, RUNS
from jsarsa.execution.recorders import Recorder
from jsarsa.execution.shares import Shares
from jsarsa.execution.stacking import StackedLoops
from jsarsa.host.link import Link
from jsarsa.loops.folding import fold
from jsarsa.loops.logs import StepLog
from jsarsa.loops.loop import LoopState
from jsarsa.values.linear_state import with_remainders


class Run(NamedTuple):
    loop: LoopState
    log: Any


def run_key(key: Array, seed: Array) -> Array:
    """Return a run's own key, which depends on `key` and the run's number alone."""
    words = key_words(jax.random.fold_in(as_key(key_words(key)), seed))
    return as_key(stored(words), drawn=False)


@jax.jit
def start_loop(
    loops: StackedLoops, key: Array, setting: Array, seed: Array, agent: Any
) -> LoopState:
    state = loops.at(setting).init(run_key(key, seed), agent, **loops.budget or {})
    return with_remainders(state) if loops.remainders else state


@jax.jit
def start_run(loops: StackedLoops, recorder: Recorder, *arguments: Any) -> Run:
    """Takes what `start_loop` does."""
    return Run(start_loop(loops, *arguments), recorder.init())


class Stepping(NamedTuple):
    """What is static in a program that advances runs. `shares` is None where each is whole."""

    mesh: Any
    segment: int
    lookahead: int
    shares: Shares | None


def advance_run(
    loops: StackedLoops, recorder: Recorder, plan: Plan, setting: Array, run: Run, *, how: Stepping
) -> Run:
    """Carry out `plan`, or as much as a host answers. Its `Progress` then counts this call's."""
    loop, length = loops.at(setting), how.segment
    on_host = isinstance(loop.env, Link)

    def record(tally: Any, step: StepLog, state: Any) -> Any:
        step = all_rows(step)
        with pooling_over(None):
            return recorder.record(tally, step, loop.agent, state)

    def steps(state: LoopState, tally: Any, size: Array) -> tuple[LoopState, Any]:
        own = loop if how.shares is None else loop.replace(num_envs=how.shares.num_envs)
        with pooling_over(None if how.shares is None else ENVS):
            return fold(
                own,
                state,
                tally,
                size,
                record=record,
                active=lambda tally: own_rows(recorder.active(tally)),
                lookahead=min(how.lookahead, length),
            )

    def segment(closes: Array, carry: tuple[Run, Array, Array]) -> tuple[Run, Array, Array]:
        (state, log), left, room = carry
        size = jnp.minimum(left, room)
        later, tally = steps(state, recorder.begin(log), size)
        transitions, complete = size * loop.num_envs, (size == room) | closes
        if on_host:
            transitions = (later.env.transitions - state.env.transitions).sum(dtype=jnp.int32)
            complete &= ~later.env.halted
        log = recorder.end(log, tally, transitions, complete)
        return Run(later, log), left - size, jnp.int32(length)

    def goes_on(run: Run, more: Array) -> Array:
        return more & ~in_any_run(run.loop.env.halted) if on_host else more

    def has_work(carry: tuple[Run, Array, Array]) -> Array:
        active = recorder.active(recorder.begin(carry[0].log))
        more = goes_on(carry[0], carry[1] > 0)
        return more if active is None else more & in_any_run(active)

    def piece(carry: tuple[Run, Array]) -> tuple[Run, Array]:
        run, index = carry
        closes, start = plan.closes[index], (run, plan.batches[index], length - plan.offset[index])
        state, log = run = jax.lax.while_loop(has_work, partial(segment, closes), start)[0]
        closes = goes_on(run, closes)
        log = recorder.close(log, plan.window[index], closes, loop.agent, state.agent)
        return Run(state, log), index + 1

    if on_host:
        afresh = jax.tree.map(jnp.zeros_like, run.loop.env)
        run = run._replace(loop=run.loop._replace(env=afresh))
    start = run, jnp.int32(0)
    return jax.lax.while_loop(lambda x: goes_on(x[0], x[1] < plan.pieces), piece, start)[0]


def partitions(run: Run, shares: Shares | None) -> Run:
    """Return how each leaf of `[blocks, lanes]` runs lies on a mesh."""
    spread = jax.tree.map(lambda _: jax.P(RUNS), run)
    return spread if shares is None else spread._replace(loop=shares.partitions(run.loop))


def _on_each_device(function: Callable[..., Run], mesh: Any, taken: Any, given: Any) -> Any:
    """Return `function(shared, runs)`, for runs that lie on `mesh` as `taken` and `given` say."""
    if mesh is None:
        return function
    specs = {"in_specs": (jax.P(), taken), "out_specs": given}
    return jax.shard_map(function, mesh=mesh, **specs, check_vma=False)


def _as(structure: Any, state: Any) -> Any:
    return structure.unflatten(jax.tree.leaves(state))


def start_group(shared: Any, runs: Any, mesh: Any) -> Run:
    def start(shared: Any, runs: Any) -> Run:
        started = each(partial(start_run, *shared), *flattened(runs))
        return jax.tree.map(lambda leaf: leaf.reshape(runs[0].shape + leaf.shape[1:]), started)

    return _on_each_device(start, mesh, jax.P(RUNS), jax.P(RUNS))(shared, runs)


def advance_group(shared: Any, setting: Array, runs: Run, how: Stepping) -> Run:
    """A block's lanes are vectorized, and blocks take turns."""
    whole, spread = jax.tree.structure(runs.loop), partitions(runs, how.shares)
    own = whole if how.shares is None else how.shares.structure

    def advance(shared: Any, runs: Any) -> Run:
        def block(lanes: Any) -> Run:
            setting, (state, log) = lanes
            start = Run(_as(own, state), log)
            state, log = each(partial(advance_run, *shared, how=how), setting, start)
            return Run(_as(whole, state), log)

        return add_axis(block(drop_axis(runs))) if len(runs[0]) == 1 else jax.lax.map(block, runs)

    return _on_each_device(advance, how.mesh, (jax.P(RUNS), spread), spread)(
        shared, (setting, runs)
    )


@cache
def restarting(platform: str) -> Callable[..., Any]:
    """Return the program that has agents learn from the steps that still wait."""

    def restart(loops: StackedLoops, setting: Array, states: Any) -> Any:
        with compiling_for(platform):
            return each(lambda one, state: loops.at(one).agent.restart(state), setting, states)

    return jax.jit(restart, compiler_options=known(REPEATABLE) if platform == "gpu" else None)
