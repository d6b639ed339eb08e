"""`default_agent` in Gymnasium's own LunarLander-v3: python -m experiments.suites.lunar_lander"""

import time

import jsarsa
from experiments.deep.__main__ import by_default
from experiments.presets import reaches

if __name__ == "__main__":
    began = time.perf_counter()
    result = by_default(jsarsa.envs.from_gymnasium("LunarLander-v3"))
    print(f"trained in {time.perf_counter() - began:.0f} s")
    reaches("default_agent on LunarLander", 200, 8, 10, result)
