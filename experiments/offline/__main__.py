"""python -m experiments.offline [swift] [values] [coverage]

Holds what logs of Gymnasium's tasks tell against `solve`, and `Swift` against its package.
"""

import sys

import jax
import numpy as np

import jsarsa
from experiments.offline.logs import exploring, gymnasium_log
from experiments.offline.swift_package import swift

EPISODES = {"FrozenLake-v1": 2000, "Taxi-v4": 5000}
DISCOUNT, LOGS, FIRST_SEED = 0.99, 100, 1000


def task(name: str):
    """The log is made with ε = 0.4 around the best actions, and the other policy has 0.1."""
    env = jsarsa.envs.from_gymnasium(name)
    logging, other = (exploring(jsarsa.solve(env, DISCOUNT), epsilon) for epsilon in (0.4, 0.1))

    def log(seed: int) -> jsarsa.Experience:
        frame = gymnasium_log(name, logging, EPISODES[name], seed)
        return jsarsa.Experience.from_columns(frame, env.spec)

    exact = [jsarsa.expected_return(env, DISCOUNT, policy=table) for table in (logging, other)]
    return log, {"logging": (None, exact[0]), "other": (jsarsa.Fixed(other), exact[1])}


def values() -> None:
    print("| Task | Policy | Exact | Table | Network |\n|---|---|--:|---|---|")
    for name in EPISODES:
        make, policies = task(name)
        log, key = make(FIRST_SEED), jax.random.key(FIRST_SEED)
        for label, (policy, exact) in policies.items():
            table = jsarsa.default_agent(log, policy=policy)
            network = jsarsa.Normalized(table.replace(q=jsarsa.Network()))
            found = [
                jsarsa.estimate_value(agent, log, key, resamples=resamples)
                for agent, resamples in ((table, 32), (network, 8))
            ]
            print(f"| {name} | {label} | {exact:.4g} | {found[0]} | {found[1]} |", flush=True)


def coverage() -> None:
    print(f"| Task | Policy | Of {LOGS} intervals, cover | Without slack | Mean error | Margin |")
    print("|---|---|--:|--:|--:|--:|")
    for name in EPISODES:
        make, policies = task(name)
        found = {label: [] for label in policies}
        for seed in range(FIRST_SEED, FIRST_SEED + LOGS):
            log = make(seed)
            for label, (policy, exact) in policies.items():
                agent = jsarsa.default_agent(log, policy=policy)
                estimate = jsarsa.estimate_value(agent, log, jax.random.key(seed))
                found[label].append((estimate.value - exact, estimate.margin, estimate.slack))
        for label, pairs in found.items():
            error, margin, slack = np.transpose(pairs)
            covered = " | ".join(str((abs(error) <= x).sum()) for x in (margin, margin - slack))
            cells = f"{covered} | {error.mean():.2g} | {margin.mean():.2g}"
            print(f"| {name} | {label} | {cells} |", flush=True)


if __name__ == "__main__":
    for section in (swift, values, coverage):
        if section.__name__ in sys.argv[1:] or not sys.argv[1:]:
            section()
