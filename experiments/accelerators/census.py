"""Compile for an H100 on a machine that has none, and count what the program would launch.

This is the real compiler, so its graphs, kernels and memory are real. Nothing runs.
"""

import re
import tempfile
from functools import cache
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import jax
import numpy as np
from jax.experimental import topologies

import jsarsa
from jsarsa._xla.looping import BLOCK
from jsarsa.execution import compiling
from jsarsa.execution.budget import Budget
from jsarsa.execution.job import Job
from jsarsa.execution.layout import choose_layout
from jsarsa.execution.placement import Placement

H100 = """
gpu_device_info {
  threads_per_block_limit: 1024 threads_per_warp: 32 threads_per_core_limit: 2048
  shared_memory_per_block: 49152 shared_memory_per_block_optin: 232448
  shared_memory_per_core: 233472 core_count: 132 fpus_per_core: 128 clock_rate_ghz: 1.98
  block_dim_limit_x: 2147483647 block_dim_limit_y: 65535 block_dim_limit_z: 65535
  l2_cache_size: 52428800 memory_bandwidth: 3352320000000 device_memory_size: 84929347584
  registers_per_core_limit: 65536 registers_per_block_limit: 65536
  cuda_compute_capability { major: 9 } driver_version: "13.0.0"
}
platform_name: "CUDA" device_description_str: "NVIDIA H100 80GB HBM3"
dnn_version_info { major: 9 minor: 7 } runtime_version { major: 13 minor: 0 patch: 0 }
"""


@cache
def h100s(count: int = 1) -> tuple:
    jax.devices()  # Loads the plugin.
    found = topologies.get_topology_desc(
        platform="cuda", target_config=H100, topology=f"1x1x{count}"
    )
    return tuple(found.devices)


class Thunk(NamedTuple):
    """An item of the GPU's schedule. `parts` holds a loop's condition and body, or the branches."""

    kind: str
    instruction: str
    parts: list[list[Thunk]]


class Count(NamedTuple):
    """`kernels` holds the instruction of each launch, and `waits` counts reads by the host."""

    kernels: tuple[str, ...] = ()
    waits: int = 0

    def __add__(self, other):
        return Count(self.kernels + other.kernels, self.waits + other.waits)

    def __mul__(self, times):
        return Count(self.kernels * times, self.waits * times)


class Compiled(NamedTuple):
    schedule: list[Thunk]
    text: str
    memory: object

    def count(self, blocks: int = 0, tails: int = 0) -> Count:
        """Count a call whose loops of traced length pass once, but for the two that take steps.

        A branch counts as its idle side, except that the tail takes all its steps.
        """

        def total(thunks: list[Thunk], in_graph: bool) -> Count:
            return sum((cost(thunk, in_graph) for thunk in thunks), Count())

        def cost(thunk: Thunk, in_graph: bool) -> Count:
            kind, instruction, parts = thunk
            sides = [total(part, in_graph or kind == "kCommandBuffer") for part in parts]
            decision = Count(waits=not in_graph)
            if kind == "kConditional":
                pick = max if re.search(r'op_name="[^"]*guard[^/"]*/cond"', instruction) else min
                return decision + pick(sides, key=lambda side: len(side.kernels))
            if kind != "kWhile":
                return sum(sides, Count()) if parts else Count((instruction,))
            if trips := re.search(r'known_trip_count":\{"n":"(\d+)', instruction):
                return sides[1] * int(trips[1])
            scope = re.search(r'(blocks|tail)\)*/while"', instruction)
            passes = {"blocks": blocks, "tail": tails}[scope[1]] if scope else 1
            return (sides[0] + decision) * (passes + 1) + sides[1] * passes

        return total(self.schedule, False)

    @property
    def launches_a_step(self) -> float:
        """For a program of `train`."""
        return (len(self.count(blocks=1).kernels) - len(self.count().kernels)) / BLOCK


def _schedule(folder: Path, text: str) -> list[Thunk]:
    def dumped(suffix: str) -> str:
        return max(folder.glob(f"*.{suffix}*.txt")).read_text()  # After the passes, if any ran.

    lines = dict(re.findall(r"^\s+(?:ROOT )?%(\S+) = (.*)", text, re.MULTILINE))
    pairs = re.findall(r'annotation: "(.*)"\s+thunk_id: (\d+)', dumped("thunk_metadata"))
    instructions = {int(number): f"{name} = {lines.get(name)}" for name, number in pairs}
    root = Thunk("", "", [[]])
    around = [(-1, root)]
    for line in dumped("thunk_sequence").splitlines():
        depth, found = len(line) - len(line.lstrip()), re.match(r"\s*(\d+): (\w+)", line)
        if not (found or line.rstrip().endswith(":")):
            continue
        while line.strip() != "condition:" and around[-1][0] >= depth:
            around.pop()
        parts = around[-1][1].parts
        if not (found and parts):
            parts.append([])
        if found:
            parts[-1].append(Thunk(found[2], instructions.get(int(found[1]), ""), []))
            around.append((depth, parts[-1][-1]))
    return root.parts[0]


def compiled(lowered, options: dict) -> Compiled:
    with tempfile.TemporaryDirectory() as folder:
        executable = lowered.compile(options | {"xla_dump_to": folder})
        text = executable.as_text()
        return Compiled(_schedule(Path(folder), text), text, executable.memory_analysis())


def blueprint(agent, env, num_envs=1, *, episodes=None, metrics=None, shares=1):
    """Return what `train` would compile from, on H100s."""
    budget = Budget.of_steps(10**6, num_envs)
    if episodes is not None:
        budget = Budget.of_episodes(episodes, num_envs, 10**9)
    first, loop = np.zeros(1), jsarsa.Loop(agent, env, num_envs)
    job = Job([loop], jax.random.key(0), first, first, budget, metrics=metrics)
    return job.blueprint._replace(placement=Placement(h100s(shares), shares))


def of_train(agent, env, runs: int, num_envs: int = 1, **options) -> Compiled:
    job = blueprint(agent, env, num_envs, **options)
    compiler = compiling.Compiler(job, choose_layout(runs, job.loop, job.shapes, job.placement))
    with (
        mock.patch.object(compiling, "_kept", return_value=[]),
        mock.patch.object(compiling, "_measured", lambda found: found),
        mock.patch.object(compiling, "compiled", compiled),
    ):
        return compiler.step()()


def of_own_jit(agent, env, runs: int, num_envs: int = 1, *, batches: int) -> Compiled:
    """Compile a user's `jit` and `vmap` of `Loop.run`, with JAX's default options."""
    loop, place = (
        jsarsa.Loop(agent, env, num_envs),
        jax.sharding.make_single_device_sharding(*h100s()),
    )
    states = jax.eval_shape(lambda: jax.vmap(loop.init)(jax.random.split(jax.random.key(0), runs)))
    placed = jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=place), states)

    def run(state):
        state, log = loop.run(state, batches * num_envs)
        return state, log.reward

    return compiled(jax.jit(jax.vmap(run), donate_argnums=0).lower(placed), {})
