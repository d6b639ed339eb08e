"""What is timed on an accelerator, and the compiler options that are compared there."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

import jsarsa
from experiments.benchmarks.workloads import REPLACING, network, sarsa, tiles
from jsarsa import envs


class Catch(envs.Environment):
    """A ball falls towards a paddle, on an image of the size that MinAtar's games have."""

    @property
    def spec(self):
        return jsarsa.Spec(jsarsa.Box(0, 1, (10, 10, 4)), 3)

    def reset(self, key):
        return self._shown(jnp.int32(0), jax.random.randint(key, (), 0, 10), jnp.int32(5))

    def step(self, key, world, action):
        row, ball, paddle = world
        return self._shown(row + 1, ball, jnp.clip(paddle + action - 1, 0, 9))

    def _shown(self, row, ball, paddle):
        cells = jax.nn.one_hot(jnp.stack([40 * row + 4 * ball, 361 + 4 * paddle]), 400).sum(0)
        caught = (row == 9) & (ball == paddle)
        return (row, ball, paddle), jsarsa.TimeStep(cells.reshape(10, 10, 4), caught, row == 9)


class Workload(NamedTuple):
    agent: Any
    env: Any
    num_envs: int
    runs: tuple[int, ...]


CAR, PQN = envs.MountainCar.textbook(), jsarsa.Greedy(corrected=False)
CONVOLUTION = jsarsa.Network(jsarsa.ConvNet(), step_size=1e-3, max_gradient_norm=10)
WORKLOADS = {
    "Cliff": Workload(sarsa(), envs.CliffWalking(), 1, (65_536, 1, 1_000_000, 1000)),
    "Tiles": Workload(tiles(), CAR, 1, (65_536, 1000)),
    "Tiles with λ": Workload(tiles(credit=REPLACING), CAR, 1, (16_384, 100)),
    "Network": Workload(
        network(credit=jsarsa.LambdaReturn(0.65, 32, 8), target=PQN, clip=10),
        envs.CartPole(),
        128,
        (1, 100),
    ),
    "ConvNet": Workload(
        sarsa(CONVOLUTION, 0.1, 0.99, credit=jsarsa.LambdaReturn(0.65, 32, 32, 2), target=PQN),
        Catch(),
        128,
        (1,),
    ),
}

GRAPHS = "FUSION,CUBLAS,CUBLASLT,CUDNN,CUSTOM_CALL,DYNAMIC_SLICE_FUSION,CONDITIONAL"
OPTIONS = {
    "Loops inside the CUDA graph": {"xla_gpu_enable_command_buffer": f"{GRAPHS},WHILE"},
    "Results need not repeat": {"xla_gpu_deterministic_ops": False},
    "No CUDA graphs": {"xla_gpu_enable_command_buffer": ""},
}
"""Changes to what `train` asks of a GPU's compiler."""
