"""The Atari network on ale-py's Pong, and its memory: python -m experiments.suites.pong"""

import time

import psutil
from ale_py.vector_env import AtariVectorEnv

import jsarsa
from experiments.presets import KEY
from experiments.reporting import check
from experiments.suites.agents import batched

STEPS, EVERY = 20_000, 2_000

if __name__ == "__main__":
    model = jsarsa.ConvNet(512, channels=(32, 64, 64), kernel=(8, 4, 3), stride=(4, 2, 1))
    agent = batched(model, STEPS, 2.5e-4, minibatches=4, epochs=1)
    env, times, sizes = jsarsa.envs.from_gymnasium(AtariVectorEnv("pong", num_envs=8)), [], []

    def measure(result) -> None:
        times.append(time.perf_counter())
        sizes.append(psutil.Process().memory_info().rss >> 20)

    result = jsarsa.train(agent, env, KEY, steps=STEPS, callback=measure, callback_every=EVERY)
    print(f"{(STEPS - EVERY) / (times[-1] - times[0]):.0f} steps a second")
    check("no value diverged", not result.diverged.any())
    # Keeping each step's frames would add 54 MiB from one reading to the next.
    check(f"MiB after each {EVERY:,} steps: {sizes}", max(sizes[5:]) < max(sizes[:5]) + 54)
