"""Checks that an agent whose environments are shared out learns what it would on one device."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

import jsarsa
from experiments.accelerators.programs import sarsa
from jsarsa import envs

CLIFF, POLE = envs.CliffWalking(slip=0.1, time_limit=40), envs.CartPole(time_limit=15)
NETWORK = jsarsa.Network(jsarsa.MLP((8,), activation="tanh"), optax.sgd, 0.01)


class Counted(NamedTuple):
    inner: object
    visits: jax.Array


class CountBonus(jsarsa.Wrapper):
    """Written as a user would, with no thought of devices."""

    def init(self, key, spec, num_envs=1):
        return Counted(self.inner.init(key, spec, num_envs), jnp.zeros(spec.num_states))

    def update(self, state, transition):
        visits = state.visits.at[transition.obs].add(1)
        bonus = transition._replace(reward=transition.reward + visits[transition.obs] ** -0.5)
        inner, info = self.inner.update(state.inner, bonus)
        return Counted(inner, visits), info


def size(agent, state):
    return optax.tree.norm(agent.weights(state))


# Name: (agent, environment, the other arguments).
JOBS = {
    "traces": (sarsa(jsarsa.Table(0.2), jsarsa.Traces(0.7)), CLIFF, {"episodes": 60}),
    "own agent": (CountBonus(sarsa(NETWORK)), CLIFF, {"steps": 1200}),
    "λ-return": (
        jsarsa.Normalized(
            sarsa(NETWORK, jsarsa.LambdaReturn(0.6, 6), epsilon=np.linspace(0, 1, 8))
        ),
        POLE,
        {"steps": 1200, "metrics": {"size": size}},
    ),
    "double, two runs": (
        sarsa(NETWORK, jsarsa.Traces(0.5), double=True, epsilon=jsarsa.LinearSchedule(1, 0.1, 500)),
        POLE,
        {"episodes": 60, "runs": 2},
    ),
    "history, replay": (
        jsarsa.History(sarsa(NETWORK, jsarsa.ExperienceReplay(400, 4, 0.25)), 2),
        POLE,
        {"steps": 1200},
    ),
    "actor-critic": (
        jsarsa.ActorCritic(NETWORK, jsarsa.Sarsa(NETWORK, credit=jsarsa.NStep(3))),
        POLE,
        {"steps": 1200},
    ),
}


def outcome(result) -> list[np.ndarray]:
    curves = (result.dataset()[name].values for name in sorted(result.dataset()))
    played = result.evaluate(jax.random.key(1), 3)
    return [*curves, played, *map(np.asarray, jax.tree.leaves(result.agent.weights(result.state)))]


def check(name: str, folder: str) -> None:
    """Use all of `jax.devices()`. Every process of a cluster must call this."""
    (agent, env, options), devices = JOBS[name], jax.devices()

    def train(device, **more):
        more = {"callback": lambda result: False, "callback_every": 264} | more
        return jsarsa.train(
            agent, env, jax.random.key(0), num_envs=8, device=device, **options, **more
        )

    def resumed(file, first, second):
        train(first, checkpoint=file, callback=bool)
        return outcome(train(second, checkpoint=file))

    one, shared = jax.local_devices()[0], train(devices)
    assert shared.device == f"{len(devices)} x {one.device_kind}", shared.device
    columns = (
        outcome(shared),
        resumed(f"{folder}/same.npz", devices, devices),
        outcome(train(one)),
        resumed(f"{folder}/moved.npz", devices, one),
    )
    for found, again, alone, moved in zip(*columns, strict=True):
        np.testing.assert_array_equal(again, found)
        for other in found, moved:
            np.testing.assert_allclose(other, alone, rtol=1e-4, atol=1e-5)
