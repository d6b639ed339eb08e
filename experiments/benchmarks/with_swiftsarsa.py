"""The swiftsarsa package, driven from Python.

It has no build for Python 3.14, so this file runs under the one that SWIFTSARSA_PYTHON names.
"""

import json
import math
import os
import random
import subprocess
import sys
import time


def call(function, *arguments):
    command = [os.environ["SWIFTSARSA_PYTHON"], __file__, function.__name__]
    return json.loads(subprocess.check_output(command, input=json.dumps(arguments), text=True))


def values(settings: list, active: list, steps: list, discount: float) -> list:
    """Return every state's values after each of the `steps`: a state, action and earlier reward."""
    import swiftsarsa

    learner, found = swiftsarsa.SwiftSarsaBinaryFeatures(*settings), []
    for state, action, reward in steps:
        learner.learn(active[state], reward, discount, action)
        found.append(list(map(learner.get_action_values, active)))
    return found


def mountain_car(steps: int) -> float:
    """Return the seconds of so many steps with 8 tilings of 9 x 9."""
    import swiftsarsa

    learner = swiftsarsa.SwiftSarsaBinaryFeatures(648, 3, 0.9, 0.01, 1e-3, 0.1, 0.999, 1e-4, 1e-8)
    x, v, reward, discount = -0.5, 0.0, 0.0, 0.0
    began = time.perf_counter()
    for _ in range(steps):
        across, up = int((x + 1.2) * 64 / 1.8), int((v + 0.07) * 64 / 0.14)
        active = [81 * t + 9 * ((across + t) // 8) + (up + 3 * t % 8) // 8 for t in range(8)]
        values = learner.get_action_values(active)
        action = values.index(max(values))
        learner.learn(active, reward, discount, action)
        v = min(max(v + 0.001 * (action - 1) - 0.0025 * math.cos(3 * x), -0.07), 0.07)
        x, reward, discount = x + v, -1.0, 1.0
        if x >= 0.5:
            x, v, discount = random.uniform(-0.6, -0.4), 0.0, 0.0
        elif x < -1.2:
            x, v = -1.2, 0.0
    return time.perf_counter() - began


if __name__ == "__main__":
    json.dump(globals()[sys.argv[1]](*json.load(sys.stdin)), sys.stdout)
