"""The programs that `train` compiles: they start runs, advance them and finish their agents."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jsarsa._xla.branches import in_any_run
from jsarsa._xla.hints import stored
from jsarsa.core.batching import add_axis, drop_axis, each
from jsarsa.core.random import as_key, key_words
from jsarsa.execution.budget import Plan, segment_length
from jsarsa.execution.recorders import Recorder
from jsarsa.execution.stacking import StackedLoops
from jsarsa.loops.folding import fold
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
    state = loops.at(setting).init(run_key(key, seed), agent)
    return with_remainders(state) if loops.remainders else state


@jax.jit
def start_run(loops: StackedLoops, recorder: Recorder, *arguments: Any) -> Run:
    """Takes what `start_loop` does."""
    return Run(start_loop(loops, *arguments), recorder.init())


def advance_run(
    loops: StackedLoops, recorder: Recorder, plan: Plan, setting: Array, run: Run, *, lookahead: int
) -> Run:
    loop = loops.at(setting)
    length = segment_length(loop.num_envs)

    def segment(closes: Array, carry: tuple[Run, Array, Array]) -> tuple[Run, Array, Array]:
        (state, log), left, room = carry
        size = jnp.minimum(left, room)
        state, tally = fold(
            loop,
            state,
            recorder.begin(log),
            size,
            record=lambda tally, step, state: recorder.record(tally, step, loop.agent, state),
            active=recorder.active,
            lookahead=min(lookahead, length),
        )
        log = recorder.end(log, tally, size * loop.num_envs, (size == room) | closes)
        return Run(state, log), left - size, jnp.int32(length)

    def has_work(carry: tuple[Run, Array, Array]) -> Array:
        active = recorder.active(recorder.begin(carry[0].log))
        return carry[1] > 0 if active is None else (carry[1] > 0) & in_any_run(active)

    def piece(index: Array, run: Run) -> Run:
        closes, start = plan.closes[index], (run, plan.batches[index], length - plan.offset[index])
        state, log = jax.lax.while_loop(has_work, partial(segment, closes), start)[0]
        return Run(state, recorder.close(log, plan.window[index], closes, loop.agent, state.agent))

    return jax.lax.fori_loop(jnp.int32(0), plan.pieces, piece, run)


def _on_each_device(function: Callable[..., Run], shared: Any, runs: Any, mesh: Any) -> Run:
    """Apply `function(shared, runs)` to `[blocks, lanes]` runs, with blocks spread over `mesh`."""
    if mesh is None:
        return function(shared, runs)
    everywhere, spread = jax.P(), jax.P("runs")
    return jax.shard_map(
        function, mesh=mesh, in_specs=(everywhere, spread), out_specs=spread, check_vma=False
    )(shared, runs)


@partial(jax.jit, static_argnames="mesh")
def start_group(shared: Any, runs: Any, mesh: Any) -> Run:
    def start(shared: Any, runs: Any) -> Run:
        flat = jax.tree.map(lambda leaf: jax.lax.collapse(leaf, 0, 2), runs)
        started = each(partial(start_run, *shared), *flat)
        return jax.tree.map(lambda leaf: leaf.reshape(runs[0].shape + leaf.shape[1:]), started)

    return _on_each_device(start, shared, runs, mesh)


@partial(jax.jit, static_argnames=("mesh", "lookahead"), donate_argnames="runs")
def advance_group(shared: Any, setting: Array, runs: Run, mesh: Any, lookahead: int) -> Run:
    """A block's lanes are vectorized, and blocks take turns."""

    def advance(shared: Any, runs: Any) -> Run:
        def block(lanes: Any) -> Run:
            return each(partial(advance_run, *shared, lookahead=lookahead), *lanes)

        return add_axis(block(drop_axis(runs))) if len(runs[0]) == 1 else jax.lax.map(block, runs)

    return _on_each_device(advance, shared, (setting, runs), mesh)


@jax.jit
def restart_agents(loops: StackedLoops, setting: Array, states: Any) -> Any:
    return each(lambda one, state: loops.at(one).agent.restart(state), setting, states)
