"""Sarsa in JAX: functional and vectorized."""

from jsarsa import envs
from jsarsa.agents.actor_critic import ActorCritic
from jsarsa.agents.base import Agent
from jsarsa.agents.credit.base import Credit, OneStep, Step
from jsarsa.agents.credit.lambda_return import LambdaReturn
from jsarsa.agents.credit.n_step import NStep
from jsarsa.agents.credit.traces import Traces, TrueOnline
from jsarsa.agents.normalized import Normalized
from jsarsa.agents.replay import Replay, replay
from jsarsa.agents.sarsa import Sarsa
from jsarsa.agents.targets import Expected, Greedy, Outlook, Sampled, Sigma, Target
from jsarsa.core.module import static
from jsarsa.core.schedules import ExponentialSchedule, LinearSchedule
from jsarsa.core.spec import Box, Discrete, Spec
from jsarsa.core.types import AverageReward, TimeStep, Transition, UpdateInfo
from jsarsa.exact.solve import expected_return, solve
from jsarsa.loops.loop import Loop
from jsarsa.policies import EpsilonGreedy, Fixed, Policy, Softmax
from jsarsa.storage.saving import load, save
from jsarsa.studies.points import random_points
from jsarsa.studies.sweep import sweep
from jsarsa.training.result import Result
from jsarsa.training.train import train
from jsarsa.values.base import Q
from jsarsa.values.features import Active, FeatureFunction, Features
from jsarsa.values.linear import Linear, Table, VisitCount
from jsarsa.values.models import MLP, ConvNet, Model
from jsarsa.values.network import Network
from jsarsa.values.optimizers import bounded_step
from jsarsa.values.smooth import RBF, Fourier
from jsarsa.values.tiles import TileCoding

__all__ = [
    "MLP",
    "RBF",
    "Active",
    "ActorCritic",
    "Agent",
    "AverageReward",
    "Box",
    "ConvNet",
    "Credit",
    "Discrete",
    "EpsilonGreedy",
    "Expected",
    "ExponentialSchedule",
    "FeatureFunction",
    "Features",
    "Fixed",
    "Fourier",
    "Greedy",
    "LambdaReturn",
    "Linear",
    "LinearSchedule",
    "Loop",
    "Model",
    "NStep",
    "Network",
    "Normalized",
    "OneStep",
    "Outlook",
    "Policy",
    "Q",
    "Replay",
    "Result",
    "Sampled",
    "Sarsa",
    "Sigma",
    "Softmax",
    "Spec",
    "Step",
    "Table",
    "Target",
    "TileCoding",
    "TimeStep",
    "Traces",
    "Transition",
    "TrueOnline",
    "UpdateInfo",
    "VisitCount",
    "bounded_step",
    "envs",
    "expected_return",
    "load",
    "random_points",
    "replay",
    "save",
    "solve",
    "static",
    "sweep",
    "train",
]
