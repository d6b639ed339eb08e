"""The jobs behind the stored samples. `python -m tests.training.samples FOLDER` stores them.

A released format's samples are never made again: a new format gets a new folder.
"""

import json
import shutil
import sys
import warnings
from contextlib import suppress
from pathlib import Path
from unittest import mock

import jax
import jax.numpy as jnp
import numpy as np
import optax

import jsarsa
from jsarsa import envs
from jsarsa.cli import actions, commands
from tests.helpers import KEY, sarsa

CLIFF, CAR = envs.CliffWalking(slip=0.1, time_limit=30), envs.MountainCar(time_limit=40)
FALLING = jsarsa.LinearSchedule(1, 0.1, 300)
TILES = jsarsa.Linear(jsarsa.TileCoding(4, (3, 5)), 0.05)
MAZE = envs.GridWorld("\n".join(["S" + "." * 8, *["." * 9] * 6, "." * 8 + "G"]), step_reward=-1)


class Lottery(envs.Environment):
    """A user's own environment."""

    prize: float = 3.0

    @property
    def spec(self):
        return jsarsa.Spec(jsarsa.Discrete(3), 2)

    def reset(self, key):
        return jnp.int32(0), jsarsa.TimeStep(0)

    def step(self, key, time, action):
        won = jax.random.bernoulli(key) & (action == 1)
        return time + 1, jsarsa.TimeStep(time + 1, jnp.where(won, self.prize, 0.0), time == 2)


def network(**options):
    return jsarsa.Network(jsarsa.MLP((4,)), **options)


# Name: (agent, environment, arguments of `train`).
JOBS = {
    "tiles": (sarsa(TILES), CAR, {"steps": 400}),
    "tiles-traces": (sarsa(TILES, credit=jsarsa.TrueOnline(0.8)), CAR, {"steps": 400}),
    "dense-traces": (sarsa(credit=jsarsa.Traces(0.8)), CLIFF, {"steps": 1600, "num_envs": 8}),
    "lazy-traces": (
        sarsa(credit=jsarsa.Traces(0.8, "replacing")),
        MAZE,
        {"steps": 1200, "num_envs": 3},
    ),
    "episodes": (sarsa(epsilon=FALLING), CLIFF, {"episodes": 60, "num_envs": 3}),
    "visits": (
        sarsa(jsarsa.Table(jsarsa.VisitCount()), credit=jsarsa.NStep(3), double=True),
        Lottery(),
        {"steps": 400, "num_envs": 2, "evaluate_every": 100, "evaluate_episodes": 2},
    ),
    "average": (
        sarsa(jsarsa.Table(0.001), discount=jsarsa.AverageReward()),
        envs.AccessControl(3),
        {"steps": 400},
    ),
    "smooth": (sarsa(jsarsa.Linear(jsarsa.RBF(3, 0.7), 0.05)), CAR, {"steps": 400}),
    "network": (
        jsarsa.Normalized(
            sarsa(
                network(optimizer=optax.adam(0.01)), FALLING, credit=jsarsa.LambdaReturn(0.5, 8, 8)
            )
        ),
        envs.CartPole(),
        {"steps": 404, "num_envs": 4},
    ),
    "actor-critic": (
        jsarsa.ActorCritic(
            network(step_size=jsarsa.LinearSchedule(0.01, 0, 500)),
            jsarsa.Sarsa(TILES, credit=jsarsa.Traces(0.5)),
        ),
        CAR,
        {"steps": 400},
    ),
    "host": (sarsa(), "Blackjack-v1", {"steps": 400}),
}
STUDY = """
env = { type = "GridWorld.from_text", text = "S..\\n.H.\\n..G", step_reward = -1, time_limit = 20 }
agent = { q = "Table", policy = "EpsilonGreedy", credit = "Traces" }
train = { steps = 600, runs = 3, evaluate_episodes = 2 }
"""
SWEEP = STUDY + 'sweep = { "q.step_size" = [0.1, 0.3], credit = ["OneStep", "Traces"] }'


def environment(name):
    env = JOBS[name][1]
    return envs.from_gymnasium(env) if isinstance(env, str) else env


def train(name, **more):
    agent, _, options = JOBS[name]
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "a host environment's state")
        return jsarsa.train(agent, environment(name), KEY, runs=2, **options, **more)


def scores(agent, state):
    """Return each run's values and preferences in a few observations."""

    def shown(space):
        low, high = np.clip(space.bounds, -1, 4)
        return np.linspace(low, high, 5).astype(space.dtype).reshape(5, *space.shape)

    def score(state, obs):
        return agent.values(state, obs), agent.preferences(state, obs)

    obs = jax.tree.map(shown, state.spec.obs)
    return np.array(jax.jit(jax.vmap(jax.vmap(score, (None, 0)), (0, None)))(state, obs))


def stop_half_way(name):
    every = JOBS[name][2].get("steps", 1536) // 2
    return {"callback": lambda result: True, "callback_every": every}


def store_job(name, folder):
    recorded = {}
    for stage, more in (("half", stop_half_way(name)), ("whole", {})):
        result = train(name, checkpoint=folder / f"{name}-{stage}.npz", **more)
        recorded[stage] = {
            "scores": scores(result.agent, result.state).tolist(),
            "returns": result.returns.tolist(),
            "reward_rate": result.reward_rate.tolist(),
            "evaluations": result.evaluations.tolist(),
        }
    jsarsa.save(folder / f"{name}-agents.npz", result.state)
    further = {"start": result.state} | stop_half_way(name)
    if name == "tiles-traces":
        train(name, checkpoint=folder / f"{name}-started.npz", **further)
    return recorded


def command(*words):
    with suppress(SystemExit), mock.patch.object(actions, "_prepare"):
        commands.call([str(word) for word in words])


def store_studies(folder):
    def stopped_after(saves):
        real, calls = np.savez, []

        def savez(*arguments, **arrays):
            if len(calls) == saves:
                raise KeyboardInterrupt
            calls.append(real(*arguments, **arrays))

        return mock.patch.object(np, "savez", savez)

    slowly = ("--set", "checkpoint_seconds=0", "--set", "window=2")
    for name, text in (("finished", STUDY), ("swept", SWEEP)):
        (file := folder / "study.toml").write_text(text)
        command("run", file, "--out", folder / name)
        for suffix, more in (("stopped", ()), ("started", ("--start", folder / name))):
            if name == "finished" or not more:
                command("run", file, "--out", folder / "unbroken", "--overwrite", *slowly, *more)
                with stopped_after(1 if name == "finished" else 4):
                    command("run", file, "--out", folder / f"{name}-{suffix}", *slowly, *more)
                shutil.copy(folder / "unbroken/summary.csv", folder / f"{name}-{suffix}.csv")
    shutil.rmtree(folder / "unbroken")
    for pattern in ("study.toml", "*/*.png", "**/*.lock", "*.previous"):
        for file in folder.glob(pattern):
            file.unlink()


if __name__ == "__main__":
    (target := Path(sys.argv[1])).mkdir(parents=True)
    values = {name: store_job(name, target) for name in JOBS}
    (target / "recorded.json").write_text(json.dumps(values))
    store_studies(target)
