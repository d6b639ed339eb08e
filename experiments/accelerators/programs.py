"""Every kind of q, credit rule and recorder, as arguments for `train`."""

import numpy as np

import jsarsa
from jsarsa import envs

STATES = 10_007
"""A prime, by which the arrays that are shaped like a table can be told from all others."""


def sarsa(q, credit=None, **parts):
    policy = jsarsa.EpsilonGreedy(parts.pop("epsilon", 0.1))
    return jsarsa.Sarsa(
        q, policy, parts.pop("discount", 0.9), credit=credit or jsarsa.OneStep(), **parts
    )


def largest(agent, state):
    return abs(agent.values(state, 0)).max()


def ring():
    there = (np.arange(STATES)[:, None, None] + np.array([[1], [2]])) % 11
    return envs.FiniteMDP(there, 1, there == 3, there == 10, time_limit=7)


RING, CAR, POLE = ring(), envs.MountainCar(time_limit=30), envs.CartPole()
TABLE, SMALL_NET = jsarsa.Table(0.3), jsarsa.Network(jsarsa.MLP((8,)))
TILES = jsarsa.Linear(jsarsa.TileCoding(4, 8, hash_size=4 * STATES), 0.05)
WAVES, BUMPS = jsarsa.Linear(jsarsa.Fourier(2), 0.01), jsarsa.Linear(jsarsa.RBF(3), 0.05)
RECURRENT = jsarsa.Recurrent(8, encoder=jsarsa.MLP(()))
SHORT_FIT = jsarsa.LambdaReturn(0.5, rollout=6, minibatches=2)
STEPS, EPISODES = {"steps": 600}, {"episodes": 24}
SEVERAL = {"num_envs": 4}

# Name: (agent, environment, the other arguments).
PROGRAMS = {
    "table": (sarsa(TABLE), RING, STEPS),
    "table, episodes": (sarsa(TABLE, target=jsarsa.Greedy()), RING, EPISODES),
    "table, metrics": (sarsa(TABLE), RING, STEPS | {"metrics": {"largest": largest}}),
    "table, episodes, metrics": (sarsa(TABLE), RING, EPISODES | {"metrics": {"largest": largest}}),
    "table, colliding": (sarsa(TABLE, target=jsarsa.Expected()), RING, STEPS | SEVERAL),
    "table, visit counts": (sarsa(jsarsa.Table(jsarsa.VisitCount())), RING, STEPS),
    "table, visit counts, colliding": (
        sarsa(jsarsa.Table(jsarsa.VisitCount())),
        RING,
        STEPS | SEVERAL,
    ),
    "table, double, schedule": (
        sarsa(TABLE, double=True, epsilon=jsarsa.LinearSchedule(1, 0.1, 300)),
        RING,
        STEPS,
    ),
    "table, average reward": (sarsa(TABLE, discount=jsarsa.AverageReward()), RING, STEPS),
    "table, n-step": (sarsa(TABLE, jsarsa.NStep(3), target=jsarsa.Sigma()), RING, EPISODES),
    "table, traces": (sarsa(TABLE, jsarsa.Traces(0.8)), RING, EPISODES),
    "table, traces, small steps": (sarsa(jsarsa.Table(0.001), jsarsa.Traces(0.8)), RING, STEPS),
    "table, traces, colliding": (sarsa(TABLE, jsarsa.Traces(0.8)), RING, STEPS | SEVERAL),
    "table, λ-return": (sarsa(TABLE, SHORT_FIT), RING, STEPS),
    "table, actor-critic": (jsarsa.ActorCritic(TABLE, jsarsa.Sarsa(TABLE)), RING, STEPS),
    "table, blackjack": (sarsa(TABLE), envs.Blackjack(), STEPS),
    "tiles": (sarsa(TILES), CAR, STEPS),
    "tiles, n-step": (sarsa(TILES, jsarsa.NStep(2)), CAR, STEPS),
    "tiles, true online": (sarsa(TILES, jsarsa.TrueOnline(0.8)), CAR, STEPS),
    "waves, true online": (sarsa(WAVES, jsarsa.TrueOnline(0.8)), CAR, STEPS),
    "bumps, n-step": (sarsa(BUMPS, jsarsa.NStep(2)), CAR, EPISODES | SEVERAL),
    "network": (sarsa(SMALL_NET), envs.Acrobot(time_limit=20), STEPS | SEVERAL),
    "network, n-step": (sarsa(SMALL_NET, jsarsa.NStep(3)), POLE, STEPS | SEVERAL),
    "network, traces, metrics": (
        sarsa(SMALL_NET, jsarsa.Traces(0.5)),
        POLE,
        STEPS | {"metrics": {}},
    ),
    "network, λ-return, episodes": (sarsa(SMALL_NET, SHORT_FIT), POLE, EPISODES | SEVERAL),
    "table, replay": (sarsa(TABLE, jsarsa.ExperienceReplay(STATES, batch=1)), RING, STEPS),
    "network, replay": (
        sarsa(SMALL_NET, jsarsa.ExperienceReplay(2000, 8, 0.25, target_period=50)),
        POLE,
        STEPS | SEVERAL,
    ),
    "recurrent": (
        sarsa(jsarsa.Network(RECURRENT), SHORT_FIT, epsilon=[0.1, 0.5]),
        POLE,
        STEPS | SEVERAL,
    ),
    "network, λ-return, normalized": (
        jsarsa.Normalized(sarsa(SMALL_NET, SHORT_FIT)),
        POLE,
        STEPS | SEVERAL,
    ),
}
