"""Small agents, environments and trajectories that many tests share."""

import subprocess
import sys
from pathlib import Path

import chex
import jax
import jax.numpy as jnp
import numpy as np
import optax

import jsarsa
from jsarsa import Discrete, Spec, Transition, envs

KEY = jax.random.key(0)
ROOT = Path(__file__).parent.parent
ONE_HOT_KINDS = ("table", "sparse", "dense", "network")


def sarsa(q=None, epsilon=0.1, discount=1.0, **parts):
    return jsarsa.Sarsa(q or jsarsa.Table(0.5), jsarsa.EpsilonGreedy(epsilon), discount, **parts)


def _index_and_padding(obs):
    return jnp.stack([obs, 0]), jnp.array([1.0, 0.0])


def one_hot_q(kind, step_size, initial):
    """Four kinds of q that all amount to a table that starts at `initial`."""
    initial = np.array(initial, np.float32)
    states = len(initial)
    if kind == "table":
        return jsarsa.Table(step_size, initial=initial)
    if kind == "sparse":
        features = jsarsa.FeatureFunction(_index_and_padding, sparse_size=states)
        return jsarsa.Linear(features, step_size, initial=initial)
    if kind == "dense":
        features = jsarsa.FeatureFunction(lambda obs: jax.nn.one_hot(obs, states))
        return jsarsa.Linear(features, step_size, initial=initial)
    model = jsarsa.Model(
        lambda key, obs: jnp.asarray(initial),
        lambda weights, obs: jax.nn.one_hot(obs, states, dtype=jnp.float32) @ weights,
    )
    return jsarsa.Network(model, optax.sgd, step_size)


def replayed(agent, transitions, states, actions=2):
    state = agent.init(KEY, Spec(Discrete(states), actions))
    return jsarsa.replay(agent, state, transitions, watch=np.arange(states))


def random_trajectory(seed, steps=80, states=5, actions=3, ending=0.1):
    """Transitions of a random MDP under a uniform policy, with both kinds of episode end."""
    rng = np.random.default_rng(seed)
    chances = rng.dirichlet(np.ones(states), (states, actions))
    rewards = rng.normal(size=(states, actions))
    rows, s, a = [], 0, 0
    for _ in range(steps):
        s2, a2 = rng.choice(states, p=chances[s, a]), rng.integers(actions)
        terminated, truncated = rng.random(2) < ending / 2
        rows.append((s, a, rewards[s, a], s2, a2, terminated, truncated))
        s, a = (0, rng.integers(actions)) if terminated or truncated else (s2, a2)
    return Transition(*map(np.array, zip(*rows, strict=True)))


def corridor(length, **options):
    """Episodes of exactly `length` steps that cost 1 each, whatever the action."""
    there = np.broadcast_to(np.arange(1, length + 1)[:, None, None], (length, 2, 1))
    return envs.FiniteMDP(there % length, 1, -1, there == length, **options)


def bandit(*prizes, **options):
    """One state, whose actions each pay a prize and end the episode."""
    return envs.FiniteMDP(np.zeros((1, len(prizes), 1), int), 1, [prizes], True, **options)


class Scripted(envs.Environment):
    """Episodes of three steps, in which `show(time, action)` gives a `TimeStep`'s arguments."""

    show: object = jsarsa.static()
    space: object = jsarsa.static(Discrete(2))
    prize: float = 1.0

    @property
    def spec(self):
        return Spec(self.space, 2)

    def reset(self, key):
        return jnp.int32(0), jsarsa.TimeStep(self.spec.example())

    def step(self, key, time, action):
        usual = {"obs": self.spec.example(), "reward": self.prize, "terminated": time == 2}
        return time + 1, jsarsa.TimeStep(**usual | self.show(time, action))


def assert_same_bits(first, second):
    chex.assert_trees_all_equal(jax.device_get(first), jax.device_get(second))


def failing(error):
    def fail(*arguments, **options):
        raise error

    return fail


def python(code, **options):
    """Run `code` in a new interpreter, and return what it prints."""
    done = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, cwd=ROOT, **options
    )
    assert done.returncode == 0, done.stderr
    return done.stdout
