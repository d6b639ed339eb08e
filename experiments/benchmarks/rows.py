"""Timing a call, as a row of a Markdown table."""

from functools import partial

import jax
import numpy as np

import jsarsa
from experiments.benchmarks.timing import first_and_median
from jsarsa import envs

CLIFF, CAR = envs.CliffWalking(), envs.MountainCar.textbook()


def train(agent, env, runs: int, **options):
    return jsarsa.train(agent, env, jax.random.key(0), runs=runs, **options)


def row(name: str, run, steps) -> float:
    """`steps` is a number, or a function of what `run` returns."""
    first, median = first_and_median(run, 0.15)
    rate = (steps(run()) if callable(steps) else steps) / median
    print(f"| {name} | {rate / 1e6:.3g} | {first:.1f} |", flush=True)
    return rate


def trained_row(name: str, agent, env, runs: int, steps: int, **options) -> float:
    return row(name, partial(train, agent, env, runs, steps=steps, **options), runs * steps)


def header(title: str) -> None:
    print(f"\n| {title} | M steps/s | First call, s |\n|---|--:|--:|")


def maze(side: int):
    cells = np.full((side, side), ".")
    cells[2:-1:4, 1:], cells[4:-1:4, :-1], cells[0, 0], cells[-1, -1] = "#", "#", "S", "G"
    return envs.GridWorld("\n".join(map("".join, cells)), step_reward=-1)
