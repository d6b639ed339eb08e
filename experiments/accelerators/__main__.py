"""python -m experiments.accelerators

Checks jsarsa on this machine's GPU or TPU against its CPU, times it, and prints Markdown tables.
"""

import argparse
import sys
import tempfile
import time
from contextlib import nullcontext
from functools import partial
from unittest import mock

import jax
import numpy as np

import jsarsa
from experiments.accelerators import one_agent, peers
from experiments.accelerators.programs import PROGRAMS
from experiments.accelerators.workloads import OPTIONS, WORKLOADS
from experiments.benchmarks.timing import seconds
from jsarsa._xla import options as xla_options
from jsarsa._xla.backend import compiling_for

CHECKED = (
    "table, traces",
    "table, visit counts, colliding",
    "tiles, n-step",
    "waves, true online",
    "network, λ-return, normalized",
    "network, replay",
    "recurrent",
)


class Survey:
    """Prints rows until its time is up. A row that fails is reported, and the others go on."""

    def __init__(self, minutes: float, most_runs: int) -> None:
        self.deadline, self.most_runs = time.monotonic() + 60 * minutes, most_runs
        self.least, self.failed = minutes / 8, False
        self.device, self.cpu = jax.devices()[0], jax.devices("cpu")[0]

    def row(self, name: str, cells) -> None:
        try:
            found = cells() if time.monotonic() < self.deadline else ["no time was left"]
        except Exception as error:
            found, self.failed = [f"FAILED: {' '.join(str(error).split())[:300]}"], True
        print(f"| {' | '.join([name, *found])} |", flush=True)

    def train(self, *arguments, on_cpu=False, **options):
        rehearsing = self.device == self.cpu and not on_cpu
        with compiling_for("gpu") if rehearsing else nullcontext():
            device = self.cpu if on_cpu else self.device
            return jsarsa.train(
                *arguments, jax.random.key(0), device=device, progress=False, **options
            )

    def checked(self, name: str) -> list[str]:
        agent, env, options = PROGRAMS[name]
        options = options | {"callback": lambda result: False, "callback_every": 100}
        train = partial(self.train, agent, env, runs=64, **options)

        def weights(**more) -> np.ndarray:
            leaves = jax.tree.leaves(agent.weights(train(**more).state))
            return np.concatenate([np.reshape(leaf, (64, -1)) for leaf in leaves], 1)

        with jax.default_matmul_precision("highest"), tempfile.TemporaryDirectory() as folder:
            found, usual, file = weights(), weights(on_cpu=True), f"{folder}/run.npz"
            train(checkpoint=file, callback=bool)
            np.testing.assert_array_equal(weights(checkpoint=file), found, "after a resume")
        # Rounding can break a tie the other way, and then that run goes its own way.
        gaps = abs(found - usual).max(1) / abs(usual).max()
        assert np.median(gaps) < 1e-4, f"the median run differs by {np.median(gaps):.1e}"
        return [f"{(gaps < 1e-4).sum()} of 64", f"{np.median(gaps):.1e}", "same bits"]

    def our_rate(self, name: str, runs: int, on_cpu: bool = False) -> tuple[float, float]:
        """Return million steps a second in a whole call, and the seconds of the first call."""
        agent, env, num_envs, _ = WORKLOADS[name]

        def timed(batches: int) -> float:
            size = {"runs": runs, "num_envs": num_envs, "steps": batches * num_envs}
            return seconds(partial(self.train, agent, env, **size, on_cpu=on_cpu))

        first, batches, overhead = timed(1), 128, timed(1)
        while (taken := timed(batches)) < max(self.least, 3 * overhead):
            batches *= 4
        return runs * num_envs * batches / taken / 1e6, first

    def peer_rate(self, name: str, runs: int) -> float:
        agent, env, num_envs, _ = WORKLOADS[name]
        start, advance = (peers.sarsa if agent.sparse else peers.pqn)(agent, env, num_envs)
        state = jax.jit(jax.vmap(start))(jax.random.split(jax.random.key(0), runs))
        advance = jax.jit(jax.vmap(advance), donate_argnums=0)
        state, calls, began = jax.block_until_ready(advance(state)), 0, time.monotonic()
        while (taken := time.monotonic() - began) < self.least:
            state, calls = jax.block_until_ready(advance(state)), calls + 1
        return runs * num_envs * peers.CHUNK * calls / taken / 1e6

    def timed(self, name: str, runs: int) -> list[str]:
        (ours, first), theirs = self.our_rate(name, runs), self.peer_rate(name, runs)
        small = runs * WORKLOADS[name].num_envs <= 1000 and name != "ConvNet"
        on_cpu = f"{self.our_rate(name, runs, on_cpu=True)[0]:.3g}" if small else ""
        peer = peers.SARSA if WORKLOADS[name].agent.sparse else "Flax PQN"
        return [
            f"{ours:.3g}",
            f"{theirs:.3g} ({peer})",
            f"{ours / theirs:.2f}",
            on_cpu,
            f"{first:.1f}",
        ]

    def with_options(self, options: dict, names: tuple[str, ...]) -> list[str]:
        with mock.patch.dict(xla_options.REPEATABLE, options):
            sizes = [(name, min(WORKLOADS[name].runs[0], self.most_runs)) for name in names]
            return [f"{self.our_rate(*size)[0]:.3g}" for size in sizes]

    def on_all_devices(self) -> list[str]:
        with jax.default_matmul_precision("highest"), tempfile.TemporaryDirectory() as folder:
            one_agent.check("λ-return", folder)
        return ["agrees with one device", "", "same bits"]

    def report(self) -> None:
        print(f"{self.device.device_kind}, jax {jax.__version__}")
        header("Against the CPU", "Runs that agree", "Median gap", "Resumed")
        for name in CHECKED:
            self.row(name, partial(self.checked, name))
        if jax.device_count() in (2, 4):
            self.row("one agent on all devices", self.on_all_devices)

        header("M steps/s", "jsarsa", "Peer", "Ratio", "jsarsa on the CPU", "First call, s")
        for turn in range(4):  # Every workload's main size comes first, in case time runs out.
            for name, workload in WORKLOADS.items():
                for runs in workload.runs[turn : turn + 1]:
                    if runs <= self.most_runs:
                        self.row(f"{name}, runs={runs:,}", partial(self.timed, name, runs))

        if self.device.platform != "tpu":
            header("M steps/s, by option", *(names := ("Cliff", "ConvNet")))
            for label, options in ({"As `train` compiles": {}} | OPTIONS).items():
                self.row(label, partial(self.with_options, options, names))


def header(*titles: str) -> None:
    print(f"\n| {' | '.join(titles)} |\n|---|{'--:|' * (len(titles) - 1)}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=8.5, help="start no row after this")
    parser.add_argument("--rehearse", action="store_true", help="use the CPU, at small sizes")
    given = parser.parse_args()
    if jax.default_backend() == "cpu" and not given.rehearse:
        sys.exit("JAX finds no GPU or TPU here; --rehearse tries the command itself on the CPU")
    survey = Survey(given.minutes, 100 if given.rehearse else 1_000_000)
    survey.report()
    sys.exit(survey.failed)
