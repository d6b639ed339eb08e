"""A checker for users' environments."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jsarsa.core import actions
from jsarsa.core.arrays import named
from jsarsa.core.batching import select
from jsarsa.core.checks import check_shape, narrowed
from jsarsa.core.environment import Environment, require_compiled, standardized
from jsarsa.core.spec import Spec, held_by
from jsarsa.core.types import TimeStep


def check_env(env: Environment, *, episodes: int = 64, steps: int = 256) -> None:
    """Raise ValueError, with the cause and its remedy, if loops could not rely on `env`.

    Checks that `reset` and `step` can be traced and keep their shapes and dtypes, then takes
    `steps` random legal actions in each of `episodes` copies and checks what they show.
    """
    require_compiled(env, "check_env")
    if not isinstance(env.spec, Spec):
        raise ValueError(f"spec must be a property that returns a jsarsa.Spec, got {env.spec!r}")
    for name, leaf in named(env, "env").items():
        narrowed(name, leaf)
    key = jax.random.key(0)
    state, first = _traced("reset", lambda env: env.reset(key), env)
    stepped, later = _traced("step", lambda env, s: env.step(key, s, jnp.int32(0)), env, state)
    _check_same_layout(state, stepped)
    for method, timestep in (("reset", first), ("step", later)):
        _check_layout(method, timestep, env.spec)
    if (first.mask is None) != (later.mask is None):
        raise ValueError("only one of reset and step gives a mask; give it in both or in neither")
    walk = jax.jit(jax.vmap(lambda key: _random_walk(env, key, steps)))
    for method, seen in zip(("reset", "step"), walk(jax.random.split(key, episodes)), strict=True):
        _check_values(method, jax.tree.map(lambda x: np.concatenate(np.asarray(x)), seen), env)


def _traced(method: str, function: Callable[..., Any], *arguments: Any) -> tuple[Any, TimeStep]:
    try:
        result = jax.eval_shape(function, *arguments)
    except (jax.errors.JAXTypeError, jax.errors.JAXIndexError) as error:
        raise ValueError(
            f"{method} cannot be traced: use jnp.where in place of `if`, jax.numpy in place of "
            f"numpy, and jsarsa.static() for fields that set shapes. {str(error).splitlines()[0]}"
        ) from error
    if not (type(result) is tuple and len(result) == 2 and isinstance(result[1], TimeStep)):
        raise ValueError(f"{method} must return (state, jsarsa.TimeStep(...)), got {result!r}")
    return result


def _check_same_layout(state: Any, stepped: Any) -> None:
    before, after = (str(jax.tree.structure(tree)) for tree in (state, stepped))
    if before != after:
        raise ValueError(f"the state is {before} after reset but {after} after step")
    for (path, old), new in zip(
        jax.tree.leaves_with_path(state), jax.tree.leaves(stepped), strict=True
    ):
        if (old.shape, old.dtype) != (new.shape, new.dtype):
            raise ValueError(
                f"state{jax.tree_util.keystr(path)} drifts from {old.dtype}{list(old.shape)} after "
                f"reset to {new.dtype}{list(new.shape)} after step; give it one shape and dtype"
            )


def _check_layout(method: str, timestep: TimeStep, spec: Spec) -> None:
    try:
        jax.eval_shape(spec.cast, timestep.obs)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{method} does not match the spec: {error}") from error
    shapes = {"reward": (), "terminated": (), "truncated": (), "mask": (spec.num_actions,)}
    for name, shape in shapes.items():
        if (value := getattr(timestep, name)) is None and name != "mask":
            raise ValueError(f"{method} gives None as its {name}")
        if value is not None:
            check_shape(f"{method}'s {name}", value, shape)


def walk_start(env: Environment, key: jax.Array) -> Any:
    """Return the carry of `random_step` that begins a new episode."""
    state, first = env.reset(key)
    return jax.tree.map(jnp.asarray, state), standardized(first, env.spec).mask, jnp.bool(True)


def random_step(env: Environment, carry: Any, key: jax.Array) -> tuple[Any, Any]:
    """Take a random legal action. Also return what a reset and that step show, uncast."""

    def as_shown(timestep: TimeStep) -> TimeStep:
        obs = jax.tree.map(lambda _, leaf: jnp.asarray(leaf), env.spec.obs, timestep.obs)
        return standardized(timestep, env.spec)._replace(obs=obs)

    state, mask, ended = carry
    reset_key, action_key, step_key = jax.random.split(key, 3)
    start, first = env.reset(reset_key)
    first = as_shown(first)
    state, mask = select(ended, (jax.tree.map(jnp.asarray, start), first.mask), (state, mask))
    legal = jnp.ones(env.spec.num_actions, bool) if mask is None else mask
    uniform = jax.random.uniform(action_key, (), jnp.float32)
    state, shown = env.step(step_key, state, actions.draw(legal.astype(jnp.float32), uniform))
    shown = as_shown(shown)
    return (state, shown.mask, shown.terminated | shown.truncated), (first, shown)


def _random_walk(env: Environment, key: jax.Array, steps: int) -> tuple[TimeStep, TimeStep]:
    keys = jax.random.split(key, steps)
    return jax.lax.scan(partial(random_step, env), walk_start(env, key), keys)[1]


def _check_values(method: str, seen: TimeStep, env: Environment) -> None:
    going_on, spec = ~seen.terminated, env.spec
    if not env.truncates and (seen.truncated & going_on).any():
        raise ValueError(f"{method} truncates an episode, although `truncates` is false")
    pairs = zip(jax.tree.leaves_with_path(seen.obs), spec.spaces, strict=True)
    for (path, obs), space in pairs:
        held_by(space, obs[going_on])
        with np.errstate(over="ignore"):
            low, high = space.bounds.astype(np.float32)
        flat = obs[going_on].reshape(-1, int(np.prod(space.shape)))
        inside = (flat >= low) & (flat <= high)
        if not inside.all():
            raise ValueError(
                f"{method} shows obs{jax.tree_util.keystr(path)} = "
                f"{obs[going_on][inside.all(1).argmin()]}, "
                f"outside the spec's {np.squeeze(low)} to {np.squeeze(high)}"
            )
    if not np.isfinite(seen.reward).all():
        raise ValueError(f"{method} pays a reward of {seen.reward[~np.isfinite(seen.reward)][0]}")
    if seen.mask is not None and (stuck := going_on & ~seen.mask.any(1)).any():
        obs = jax.tree.map(lambda leaf: leaf[stuck.argmax()].tolist(), seen.obs)
        raise ValueError(f"{method} leaves no legal action at obs = {obs}, yet does not terminate")
