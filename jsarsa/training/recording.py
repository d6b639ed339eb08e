"""Playing whole episodes, and keeping every step."""

from contextlib import nullcontext
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jsarsa.agents.frozen import Frozen
from jsarsa.core import actions
from jsarsa.core.batching import drop_axis, each
from jsarsa.core.checks import check_count
from jsarsa.core.traced_code import jit_as_it_is_now
from jsarsa.core.types import Transition
from jsarsa.execution.memory import check_fits
from jsarsa.execution.placement import outside_any_mesh, own_key
from jsarsa.experience.log import Experience
from jsarsa.experience.names import UNKNOWN
from jsarsa.host.environment import HostEnvironment
from jsarsa.loops.evaluate import EVALUATION_STREAM, episode_allowance
from jsarsa.loops.loop import LimitedLoop, LoopState

WIDEST, STRETCH = 256, 64


@outside_any_mesh()
def record(
    agent: Frozen, state: Any, env: Any, key: Array, episodes: int, max_steps: int | None
) -> tuple[Experience, np.ndarray]:
    """Return the episodes, and the step at which each was cut, or 0."""
    episodes, on_host = check_count("episodes", episodes), isinstance(env, HostEnvironment)
    limit = episode_allowance(env) if max_steps is None else max_steps
    limit = check_count("max_steps", limit, high=2**31 - 1)
    width = env.width if on_host else min(episodes, WIDEST)
    # Each environment has a quota, as the first episodes to finish would be the short ones.
    left, kept, size = (episodes - 1 - np.arange(width)) // width + 1, [], 0
    with env.open(width) if on_host else nullcontext(env) as opened:
        loop = LimitedLoop(agent, opened, width, limit)
        playing = _start(loop, jax.random.fold_in(own_key(key), EVALUATION_STREAM), state)
        while left.any():
            playing, found = _stretch(loop, playing)
            steps, lengths = jax.device_get(found)
            faults = jax.device_get(playing.episode.fault)
            if harmful := faults and faults.first_harmful(diverged=False):
                raise ValueError(f"the environment showed {harmful[1].describe(agent.spec)}")
            ended = (steps.terminated | steps.truncated) & (lengths != 0)
            wanted = (lengths != 0) & (ended.cumsum(0) - ended < left)
            left = left - (ended & wanted).sum(0)
            copy = np.broadcast_to(np.arange(width), wanted.shape)
            kept.append(jax.tree.map(lambda x, rows=wanted: x[rows], (steps, lengths, copy)))
            size += sum(leaf.nbytes for leaf in jax.tree.leaves(kept[-1]))
            check_fits("these episodes", 2 * size, "record fewer, or give max_steps")
    steps, lengths, copy = jax.tree.map(lambda *parts: np.concatenate(parts), *kept)
    order = np.argsort(copy, kind="stable")
    steps, lengths = jax.tree.map(lambda column: column[order], (steps, lengths))
    ended = steps.terminated | steps.truncated
    steps = steps._replace(next_action=np.where(ended, UNKNOWN, np.roll(steps.action, -1)))
    return Experience(agent.spec, steps), np.where(lengths[ended] < 0, limit, 0)


@jit_as_it_is_now
def _start(loop: LimitedLoop, key: Array, state: Any) -> LoopState:
    return loop.init(key, state)


@jit_as_it_is_now
def _stretch(loop: LimitedLoop, state: LoopState) -> tuple[LoopState, tuple[Transition, Array]]:
    """Also return each episode's length so far, which is 0 in a vector environment's dummy step."""

    def step(before: LoopState, _: None) -> tuple[LoopState, tuple[Transition, Array]]:
        after, logs = loop.run(before, loop.num_envs, observations=True)
        log, here = drop_axis(logs), before.episode.situation

        def chance(obs: Any, mask: Any, action: Array) -> Array:
            return actions.pick(loop.agent.probabilities(before.agent, obs, mask), action)

        terminated = jnp.asarray(log.terminated)
        row = Transition(log.obs, log.action, log.reward, log.next_obs, None, terminated)
        row = row._replace(
            truncated=log.ended & ~terminated,
            mask=here.mask,
            next_mask=log.next_mask,
            probability=each(chance, here.given, here.mask, log.action),
        )
        return after, (row, log.lengths)

    return jax.lax.scan(step, state, length=STRETCH)
