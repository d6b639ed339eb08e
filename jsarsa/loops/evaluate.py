"""Playing episodes with no learning, as a pure function."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jsarsa._xla.branches import in_any_run
from jsarsa._xla.looping import BLOCK
from jsarsa.agents.base import Agent
from jsarsa.agents.frozen import Frozen
from jsarsa.agents.states import is_state, runs_in, spec_of
from jsarsa.core.arithmetic import or_nan
from jsarsa.core.batching import select
from jsarsa.core.checks import check_count, check_key, check_type
from jsarsa.core.environment import Environment, require_compiled
from jsarsa.core.names import suggesting_keywords
from jsarsa.core.spec import Discrete
from jsarsa.core.traced_code import jit_as_it_is_now
from jsarsa.loops.faults import INFINITE
from jsarsa.loops.folding import fold
from jsarsa.loops.logs import StepLog
from jsarsa.loops.loop import LimitedLoop, LoopState

EVALUATION_STREAM = 0xE7A1
"""Folded into the key, so that the one that was trained with does not replay the training."""


class _Scores(NamedTuple):
    returns: Array
    lengths: Array
    playing: Array


def episode_allowance(env: Any) -> int:
    """Return more steps than an episode of a policy that gets anywhere should need."""
    return max(usual_allowance(env), getattr(env, "time_limit", 0) or 0)


def usual_allowance(env: Any) -> int:
    discrete = all(isinstance(space, Discrete) for space in env.spec.spaces)
    return max(10_000, min(env.spec.num_states if discrete else 0, 10**7))


@suggesting_keywords
def evaluate(
    agent: Agent[Any],
    state: Any,
    env: Environment,
    key: Array,
    episodes: int = 100,
    *,
    greedy: bool = True,
    max_steps: int | None = None,
) -> Array:
    """Return the `[episodes]` returns of new episodes, played side by side with no learning.

    It is pure, so it works under `jit` and `vmap` and inside a metric. As it cannot raise or warn
    there, a return is NaN if the environment showed something outside its spec.

    Args:
        agent: Any agent.
        state: Its state. That of several runs gives `[runs, episodes]`, with one key for all.
        env: An environment written in JAX. `Result.evaluate` plays host ones too.
        key: Decides the episodes.
        episodes: Their number.
        greedy: Take the best action, with ties broken at random; else follow the policy.
        max_steps: Cut episodes here, and count the steps taken. Without it, a return is NaN if
            the episode outlasts 10,000 steps, the number of states and the time limit.

    Examples:
        >>> env = jsarsa.envs.CliffWalking()
        >>> q_star = jsarsa.Table(initial=jsarsa.solve(env))
        >>> agent = jsarsa.Sarsa(q_star, jsarsa.EpsilonGreedy())
        >>> print(jsarsa.evaluate(agent, agent.init(key, env.spec), env, key, episodes=3))
        [-13. -13. -13.]
    """
    check_type("evaluate(agent, state, env, key): agent", agent, Agent)
    require_compiled(env, "evaluate")
    if not is_state(state):
        raise TypeError(f"evaluate takes an agent's state, such as result.state; got {type(state)}")
    if (spec := spec_of(state)) not in (None, env.spec):
        raise ValueError(f"the state was made for {spec}, but the environment has {env.spec}")
    if max_steps is not None:
        limit: Any = check_count("max_steps", max_steps, high=2**31 - 1)
    else:
        time_limit = getattr(env, "time_limit", None)
        limit = jnp.maximum(usual_allowance(env), 0 if time_limit is None else time_limit)
    episodes = check_count("episodes", episodes, high=2**24)
    loop = LimitedLoop(Frozen(agent, bool(greedy), env.spec), env, episodes, limit)
    returns, cut = _play(loop, jax.lax.stop_gradient(state), check_key(key))
    return or_nan(~cut, returns) if max_steps is None else returns


@jit_as_it_is_now
def _play(loop: LimitedLoop, learned: Any, key: Array) -> tuple[Array, Array]:
    """Return each environment's first return, and whether that episode was cut."""

    def record(scores: _Scores, step: StepLog, _: Any) -> _Scores:
        now = _Scores(step.returns, step.lengths, ~step.ended)
        return select(step.ended, now, scores)

    def some_steps(carry: tuple[LoopState, _Scores]) -> tuple[LoopState, _Scores]:
        return fold(
            loop,
            *carry,
            jnp.int32(BLOCK),
            record=record,
            active=lambda x: x.playing,
            lookahead=BLOCK,
        )

    def one_run(learned: Any) -> tuple[Array, Array]:
        if runs_in(learned):
            return jax.vmap(one_run)(learned)
        zero = jnp.zeros(loop.num_envs, jnp.float32)
        start = loop.init(jax.random.fold_in(key, EVALUATION_STREAM), learned)
        state, scores = jax.lax.while_loop(
            lambda carry: in_any_run(carry[1].playing),
            some_steps,
            (start, _Scores(zero, zero, zero == 0)),
        )
        fault = state.episode.fault
        sound = fault is None or (fault.kind == 0) | (fault.kind == INFINITE)
        return or_nan(sound, scores.returns), scores.lengths < 0

    return one_run(learned)
