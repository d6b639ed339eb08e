"""Logs that are made in Gymnasium's own environments, with no help from jsarsa."""

import gymnasium
import numpy as np
import pandas as pd

COLUMNS = "episode obs action reward next_obs terminated truncated probability"


def gymnasium_log(name: str, policy: np.ndarray, episodes: int, seed: int) -> pd.DataFrame:
    env, rng, rows = gymnasium.make(name), np.random.default_rng([seed, 1]), []
    thresholds = policy.cumsum(1)[:, :-1]
    env.reset(seed=seed)
    for episode in range(episodes):
        (obs, _), ended = env.reset(), False
        while not ended:
            action = int(thresholds[obs].searchsorted(rng.random(), "right"))
            later, reward, *ends, _ = env.step(action)
            rows.append((episode, obs, action, reward, later, *ends, policy[obs, action]))
            obs, ended = later, any(ends)
    return pd.DataFrame(rows, columns=COLUMNS.split())


def exploring(q: np.ndarray, epsilon: float) -> np.ndarray:
    return (1 - epsilon) * np.eye(q.shape[1])[q.argmax(1)] + epsilon / q.shape[1]
