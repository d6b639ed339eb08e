"""Ten runs in Gymnasium's own LunarLander-v3: python -m experiments.suites.lunar_lander"""

import time

import jsarsa
from experiments.presets import EVALUATION_KEY, KEY
from experiments.reporting import check
from experiments.suites.agents import batched

STEPS = 1_000_000

if __name__ == "__main__":
    agent = jsarsa.Normalized(batched(jsarsa.MLP((128, 128)), STEPS, discount=0.995, epsilon=0.02))
    env, began = jsarsa.envs.from_gymnasium("LunarLander-v3"), time.perf_counter()
    result = jsarsa.train(agent, env, KEY, steps=STEPS, num_envs=32, runs=10)
    print(f"trained in {time.perf_counter() - began:.0f} s")
    means = result.evaluate(EVALUATION_KEY, 100).mean(1)
    found = (means >= 200).sum()
    check(f"{found} of 10 runs reach 200: {means.round().astype(int).tolist()}", found >= 8)
