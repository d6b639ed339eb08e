"""Built-in environments, and the ways to bring your own."""

from jsarsa.core.environment import Environment
from jsarsa.envs.blackjack import Blackjack
from jsarsa.envs.check import check_env
from jsarsa.envs.control import Acrobot, CartPole, MountainCar
from jsarsa.envs.finite import FiniteMDP
from jsarsa.envs.grids import CliffWalking, GridWorld, WindyGridWorld
from jsarsa.envs.gymnasium.conversion import from_gymnasium
from jsarsa.envs.suites.craftax import from_craftax
from jsarsa.envs.suites.gymnax import GymnaxEnvironment, from_gymnax
from jsarsa.envs.suites.jumanji import from_jumanji
from jsarsa.envs.suites.navix import from_navix
from jsarsa.envs.suites.pgx import from_pgx
from jsarsa.envs.suites.xminigrid import from_xminigrid
from jsarsa.envs.task import TaskState
from jsarsa.envs.textbook import AccessControl, MaximizationBias, RandomWalk, ShortCorridor
from jsarsa.envs.wrappers import MapObservation, MapReward, Randomized, TimeLimit, Wrapper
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
    "MapObservation",
    "MapReward",
    "MaximizationBias",
    "MountainCar",
    "RandomWalk",
    "Randomized",
    "ShortCorridor",
    "TaskState",
    "TimeLimit",
    "WindyGridWorld",
    "Wrapper",
    "check_env",
    "from_craftax",
    "from_gymnasium",
    "from_gymnax",
    "from_jumanji",
    "from_navix",
    "from_pgx",
    "from_xminigrid",
]
