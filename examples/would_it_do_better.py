"""From a CSV of an existing policy to: would this other policy do better?

A machine wears out, and each day it is run or repaired. The log is simulated here, so that the
answer can be held against the truth.
"""

import jax
import numpy as np
import pandas as pd

import jsarsa

CONDITIONS, OUTPUT, REPAIR_COST = ["good", "worn", "bad"], [10, 7, 1], 12


def simulate(repairs: list[float], machines: int) -> pd.DataFrame:
    """`repairs` is the chance of a repair in each condition. Machines retire at random."""
    rng, rows = np.random.default_rng(0), []
    for machine in range(machines):
        wear = 0
        for _ in range(rng.geometric(0.05)):
            repair = rng.random() < repairs[wear]
            profit = OUTPUT[wear] - REPAIR_COST * repair
            rows.append((machine, CONDITIONS[wear], "repair" if repair else "run", profit))
            wear = 0 if repair else min(wear + (rng.random() < 0.3), 2)
    return pd.DataFrame(rows, columns=["machine", "condition", "decision", "profit"])


simulate(repairs=[0.05, 0.2, 0.5], machines=2000).to_csv("machines.csv", index=False)

columns = {"episode": "machine", "obs": "condition", "action": "decision", "reward": "profit"}
log = jsarsa.Experience.from_columns(pd.read_csv("machines.csv"), terminated=True, **columns)
sooner = log.policy({"condition": CONDITIONS, "decision": ["run", "repair", "repair"]})

key = jax.random.key(0)
today, proposed = (
    jsarsa.estimate_value(jsarsa.default_agent(log, policy=policy, discount=1), log, key)
    for policy in (None, sooner)
)
gain = proposed - today
print(f"A machine earns {today} today,\nand would earn {proposed}: a gain of {gain}.")
