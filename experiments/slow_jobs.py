"""Jobs with slow environments, for `experiments.interruptions` to stop."""

import signal
import sys
import time
from functools import partial
from pathlib import Path

import gymnasium
import jax
import jax.numpy as jnp

import jsarsa
from jsarsa import envs


class Sleepy(gymnasium.Env):
    observation_space = action_space = gymnasium.spaces.Discrete(2)

    def __init__(self, seconds, folder):
        self.seconds, self.flag = seconds, folder / "stepping"

    def reset(self, *, seed=None, options=None):
        return 0, {}

    def step(self, action):
        self.flag.touch()
        time.sleep(self.seconds)
        return 1, 1.0, False, False, {}


class Laborious(envs.Environment):
    """Each step takes some tens of milliseconds."""

    folder: Path = jsarsa.static()

    @property
    def spec(self):
        return jsarsa.Spec(jsarsa.Discrete(2), 2)

    def reset(self, key):
        return jnp.float32(1), jsarsa.TimeStep(0)

    def step(self, key, x, action):
        jax.debug.callback(self._announce)
        x = jax.lax.fori_loop(0, 1_000_000, lambda _, x: jnp.cos(x + action), x)
        return x, jsarsa.TimeStep(action, x)

    def _announce(self):
        (self.folder / "stepping").touch()


def sleepy(seconds, folder):
    return envs.from_gymnasium(partial(Sleepy, seconds, folder))


def workers(folder):
    return envs.from_gymnasium(
        gymnasium.vector.AsyncVectorEnv([partial(Sleepy, 0.002, folder)] * 2)
    )


# Name: (a function of a folder that makes the environment, more arguments of `train`).
JOBS = {
    "host, 2 ms a step": (partial(sleepy, 0.002), {}),
    "host, 10 s a step": (partial(sleepy, 10), {}),
    "host, 64 copies of 50 ms": (partial(sleepy, 0.05), {"num_envs": 64}),
    "host, while evaluating": (partial(sleepy, 0.002), {"evaluate_every": 100}),
    "AsyncVectorEnv": (workers, {}),
    "compiled": (Laborious, {}),
    "compiled, while evaluating": (Laborious, {"evaluate_every": 10}),
}

if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.default_int_handler)
    (make, options), folder = JOBS[sys.argv[1]], Path(sys.argv[2])
    agent = jsarsa.Sarsa(jsarsa.Table(), jsarsa.EpsilonGreedy(), credit=jsarsa.Traces())
    key, file = jax.random.key(0), folder / "run.npz"
    jsarsa.train(agent, make(folder), key, steps=10**6, checkpoint=file, **options)
