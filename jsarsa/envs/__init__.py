"""Built-in environments, and the ways to bring your own."""

from jsarsa.core.environment import Environment
from jsarsa.envs.blackjack import Blackjack
from jsarsa.envs.check import check_env
from jsarsa.envs.control import Acrobot, CartPole, MountainCar
from jsarsa.envs.finite import FiniteMDP
from jsarsa.envs.grids import CliffWalking, GridWorld, WindyGridWorld
from jsarsa.envs.gymnasium.conversion import from_gymnasium
from jsarsa.envs.gymnax import GymnaxEnvironment, from_gymnax
from jsarsa.envs.task import TaskState
from jsarsa.envs.textbook import AccessControl, MaximizationBias, RandomWalk, ShortCorridor
from jsarsa.host.environment import HostEnvironment

__all__ = [
    "AccessControl",
    "Acrobot",
    "Blackjack",
    "CartPole",
    "CliffWalking",
    "Environment",
    "FiniteMDP",
    "GridWorld",
    "GymnaxEnvironment",
    "HostEnvironment",
    "MaximizationBias",
    "MountainCar",
    "RandomWalk",
    "ShortCorridor",
    "TaskState",
    "WindyGridWorld",
    "check_env",
    "from_gymnasium",
    "from_gymnax",
]
