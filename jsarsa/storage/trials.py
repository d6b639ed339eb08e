"""Short, fixed exercises for the parts of a job that bring code of their own."""

import hashlib
import time
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jsarsa._xla.digests import trace_digest
from jsarsa.agents.base import Agent
from jsarsa.agents.wrapper import Wrapper
from jsarsa.core.batching import add_axis, each
from jsarsa.core.checks import named_numbers
from jsarsa.core.environment import Environment
from jsarsa.core.schedules import at_time, clock_for
from jsarsa.core.settings import is_foreign, walk
from jsarsa.core.spec import Spec
from jsarsa.core.types import Transition
from jsarsa.envs.check import random_step, walk_start
from jsarsa.storage import samples
from jsarsa.values.base import Q

STEPS = 12
PLAY_SECONDS = 0.2


class Trial(NamedTuple):
    """`run(part)` exercises a part, in which the settings `about` bring code.

    `trace(part)` reaches all the same code, and is quicker to trace.
    """

    about: list[str]
    part: Any
    run: Callable[[Any], Any]
    trace: Callable[[Any], Any]

    def digest(self) -> str:
        return trace_digest(self.trace, self.part)


def _foreign(part: Any, path: str) -> list[str]:
    found: list[str] = []
    for name, node in walk(part, path):
        finished_optimizer = hasattr(node, "init") and isinstance(node, tuple)
        within = any(name.startswith(f"{outer}.") for outer in found)
        if (is_foreign(node) or finished_optimizer) and not within:
            found.append(name)
    return found


def trials(agent: Agent, env: Any, num_envs: int) -> Iterator[Trial]:
    """Give a trial for each part with foreign code. A q's is apart from its agent's."""
    if isinstance(env, Environment) and (about := _foreign(env, "env")):
        yield Trial(about, env, _play, _one_step)
    remaining, specs = _foreign(agent, "agent"), {"": env.spec}
    for path, node in walk(agent, "agent") if remaining else ():
        spec = specs[max((outer for outer in specs if path.startswith(outer)), key=len)]
        if isinstance(node, Wrapper):
            specs[f"{path}."] = node.inner_spec(spec)
        about = [name for name in remaining if f"{name}.".startswith(f"{path}.")]
        if isinstance(node, Q) and about:
            remaining = [name for name in remaining if name not in about]
            yield Trial(about, node, *_run_and_trace(partial(_fit, spec)))
    if remaining:
        yield Trial(remaining, agent, *_run_and_trace(partial(_learn, env.spec, num_envs)))


def metrics_trial(loop: Any, metrics: Mapping[str, Callable[[Any, Any], Any]]) -> Trial:
    """Read the metrics of a new agent."""

    def read(agent: Agent[Any]) -> Any:
        state = agent.init(jax.random.key(0), loop.env.spec, loop.num_envs)
        return [metric(agent, state) for metric in metrics.values()]

    return Trial(["metrics"], loop.agent, *_run_and_trace(read))


def _run_and_trace(function: Callable[[Any], Any]) -> tuple[Any, Any]:
    return jax.jit(function), function


def _play(env: Environment) -> Any:
    """Take short random walks, a step at a time, so that a slow environment takes only a few."""

    @jax.jit
    def step(env: Environment, carry: Any, number: Any) -> Any:
        key = jax.random.fold_in(jax.random.key(0), number)
        carry, seen = random_step(env, (*carry[:2], carry[2] | (number % STEPS == 0)), key)
        return carry, [_mixed(leaf) for leaf in jax.tree.leaves(seen)]

    env, deadline = jax.device_put(env), None
    carry = jax.jit(lambda env: walk_start(env, jax.random.key(0)))(env)
    rows: list[np.ndarray] = []
    while len(rows) < 32 * STEPS and not (deadline and time.monotonic() > deadline):
        carry, row = step(env, carry, np.uint32(len(rows)))
        rows.append(np.array(row))
        deadline = deadline or time.monotonic() + PLAY_SECONDS
    return list(np.transpose(rows))


def _mixed(array: jax.Array) -> jax.Array:
    weights = samples.generator().normal(size=array.shape).astype(np.float32)
    return (array.astype(jnp.float32) * weights).sum()


def _one_step(env: Environment) -> Any:
    key, spec = jax.random.key(0), env.spec
    first = env.reset(key)
    later = env.step(key, jax.tree.map(jnp.asarray, first[0]), jnp.int32(0))
    if getattr(later[1], "info", None) is not None:
        named_numbers("TimeStep.info", later[1].info)  # Before JAX refuses it in its own words.
    declared = np.frombuffer(hashlib.sha256(repr(spec).encode()).digest(), np.uint8)
    return first, later, declared, env.truncates, env.drawn_keys, env.verified


def _actions(spec: Spec, shape: tuple[int, ...]) -> np.ndarray:
    return samples.generator().randint(spec.num_actions, size=shape).astype(np.int32)


def _fit(spec: Spec, q: Q) -> Any:
    """Learn from errors of many sizes, so that a clip or a momentum shows."""
    q, obs = at_time(q, clock_for(q)), samples.observations(spec, STEPS)
    errors = np.logspace(-2, 3, STEPS, dtype=np.float32) * np.resize(np.array([1, -1], "f"), STEPS)

    def learn(state: Any, one: Any) -> tuple[Any, Any]:
        obs, action, error = one
        context = q.observe(state, q.begin(state, obs), action, error, obs)
        sample = q.sample(context, Transition(obs, action, error, obs, None, error > 9, error < 0))
        action, error = add_axis((action, error))
        try:
            after = q.learn(state, add_axis(sample), action, error, None)
        except ValueError:  # Training will say so. A q that cannot learn can still be played.
            after = state
        before, now = (q.values(each_state, context) for each_state in (state, after))
        return after, (before, now - before)

    start = q.init(jax.random.key(0), spec, 1)
    return jax.lax.scan(learn, start, (obs, _actions(spec, (STEPS,)), errors))[1]


def _learn(spec: Spec, num_envs: int, agent: Agent) -> Any:
    obs, action = samples.observations(spec, STEPS + 1), _actions(spec, (STEPS + 1,))
    before, after = (jax.tree.map(lambda x, at=at: x[at : at + STEPS], obs) for at in (0, 1))
    reward, when = samples.generator().normal(size=STEPS).astype(np.float32), np.arange(STEPS)
    steps = Transition(before, action[:-1], reward, after, action[1:], when == 5, when == 9)

    if agent.uses_probability:
        steps = steps._replace(probability=np.full(STEPS, 0.4, np.float32))

    def learn(state: Any, step: Transition) -> tuple[Any, Any]:
        context = agent.begin(state, step.obs)
        later = agent.observe(state, context, step.action, step.reward, step.next_obs)
        step = step._replace(obs=context, next_obs=later)
        batch = jax.tree.map(lambda x: jnp.broadcast_to(x, (num_envs, *x.shape)), step)
        state, info = agent.update(state, batch)
        act = each(lambda key: agent.act(key, state, step.obs), jax.random.split(jax.random.key(0)))
        return state, (jnp.ravel(info.td_error)[0], agent.values(state, step.obs), act)

    return jax.lax.scan(learn, agent.init(jax.random.key(0), spec, num_envs), steps)[1]
