"""One task from each JAX suite, and the suite's own way to play it."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jsarsa
from jsarsa import envs


class Task(NamedTuple):
    """`reset(key)` and `step(key, state, action)` return the state, observation, reward and end."""

    env: Any
    reset: Callable
    step: Callable
    model: Any
    normalized: bool = False


def pgx(name="minatar-breakout") -> Task:
    import pgx

    env = pgx.make(name)

    def shown(state):
        return state, state.observation, state.rewards[0], state.terminated | state.truncated

    return Task(
        envs.from_pgx(env),
        lambda key: shown(env.init(key)),
        lambda key, state, action: shown(env.step(state, action, key)),
        jsarsa.ConvNet(),
    )


def jumanji(**options) -> Task:
    import jumanji

    env = jumanji.make("Snake-v1", num_rows=6, num_cols=6, **options)

    def shown(state, timestep):
        return state, timestep.observation.grid, timestep.reward, timestep.last()

    return Task(
        envs.from_jumanji(env),
        lambda key: shown(*env.reset(key)),
        lambda key, state, action: shown(*env.step(state, action)),
        jsarsa.ConvNet(),
    )


def navix(name="Navix-DoorKey-5x5-v0", **options) -> Task:
    import navix

    env = navix.make(name, **options)

    def shown(timestep):
        return timestep, timestep.observation, timestep.reward, timestep.is_done()

    return Task(
        envs.from_navix(env),
        lambda key: shown(env.reset(key)),
        lambda key, state, action: shown(env.step(state, action)),
        jsarsa.MLP((128, 128)),
        normalized=True,
    )


def xminigrid(name="MiniGrid-EmptyRandom-6x6", **options) -> Task:
    import xminigrid

    env, params = xminigrid.make(name, **options)

    def shown(timestep):
        return timestep, timestep.observation, timestep.reward, timestep.last()

    return Task(
        envs.from_xminigrid(env, params),
        lambda key: shown(env.reset(params, key)),
        lambda key, state, action: shown(env.step(params, state, action)),
        jsarsa.MLP((128, 128)),
    )


def craftax(**options) -> Task:
    from craftax.craftax_env import make_craftax_env_from_name

    env = make_craftax_env_from_name("Craftax-Classic-Symbolic-v1", auto_reset=False)
    params = env.default_params.replace(**options)

    def reset(key):
        obs, state = env.reset(key, params)
        return state, obs, 0.0, False

    def step(key, state, action):
        obs, state, reward, done, _ = env.step(key, state, action, params)
        return state, obs, reward, done

    return Task(envs.from_craftax(env, params), reset, step, jsarsa.MLP((128, 128)))


SUITES = {make.__name__: make for make in (pgx, jumanji, navix, xminigrid, craftax)}
