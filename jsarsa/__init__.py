"""Sarsa in JAX: functional and vectorized."""

import importlib
from typing import TYPE_CHECKING, Any

from jsarsa import envs
from jsarsa.agents.actor_critic import ActorCritic, ActorCriticState
from jsarsa.agents.base import Agent
from jsarsa.agents.credit.base import Credit, OneStep
from jsarsa.agents.credit.experience_replay import ExperienceReplay
from jsarsa.agents.credit.lambda_return import LambdaReturn
from jsarsa.agents.credit.n_step import NStep
from jsarsa.agents.credit.swift import Swift
from jsarsa.agents.credit.traces import Traces, TrueOnline
from jsarsa.agents.defaults import default_agent
from jsarsa.agents.history import History, HistoryState
from jsarsa.agents.normalized import Normalized, NormalizedState
from jsarsa.agents.pooled import Pooled, PooledState
from jsarsa.agents.replay import Change, Replay, replay
from jsarsa.agents.sarsa import Sarsa, SarsaState
from jsarsa.agents.targets import Expected, Greedy, Outlook, Retrace, Sampled, Sigma, Target
from jsarsa.agents.td import Step
from jsarsa.agents.wrapper import Wrapper
from jsarsa.core.module import static
from jsarsa.core.schedules import ExponentialSchedule, LinearSchedule
from jsarsa.core.spec import Box, Discrete, Spec
from jsarsa.core.types import AverageReward, TimeStep, Transition, UpdateInfo
from jsarsa.exact.solve import expected_return, solve
from jsarsa.execution.cluster import join_cluster
from jsarsa.experience.log import Experience
from jsarsa.loops.evaluate import evaluate
from jsarsa.loops.logs import StepLog
from jsarsa.loops.loop import Loop, LoopState
from jsarsa.policies import EpsilonGreedy, Fixed, Policy, PolicyFunction, Softmax
from jsarsa.storage.saving import load, save
from jsarsa.studies.points import random_points
from jsarsa.studies.sweep import sweep
from jsarsa.training.estimates import Estimate, estimate_value
from jsarsa.training.fit import fit
from jsarsa.training.result import Result
from jsarsa.training.train import train
from jsarsa.values.base import Q
from jsarsa.values.convolutions import ConvNet
from jsarsa.values.features import Active, FeatureFunction, Features
from jsarsa.values.linear import Linear, Table, VisitCount
from jsarsa.values.linear_state import LinearState
from jsarsa.values.models import MLP, Model
from jsarsa.values.network import Network, NetworkState
from jsarsa.values.optimizers import bounded_step
from jsarsa.values.recurrent import Cell, Recurrent
from jsarsa.values.smooth import RBF, Fourier
from jsarsa.values.stateful import StatefulModel
from jsarsa.values.tiles import TileCoding

if TYPE_CHECKING:
    from jsarsa.cli.opening import open_study

__all__ = [
    "MLP",
    "RBF",
    "Active",
    "ActorCritic",
    "ActorCriticState",
    "Agent",
    "AverageReward",
    "Box",
    "Cell",
    "Change",
    "ConvNet",
    "Credit",
    "Discrete",
    "EpsilonGreedy",
    "Estimate",
    "Expected",
    "Experience",
    "ExperienceReplay",
    "ExponentialSchedule",
    "FeatureFunction",
    "Features",
    "Fixed",
    "Fourier",
    "Greedy",
    "History",
    "HistoryState",
    "LambdaReturn",
    "Linear",
    "LinearSchedule",
    "LinearState",
    "Loop",
    "LoopState",
    "Model",
    "NStep",
    "Network",
    "NetworkState",
    "Normalized",
    "NormalizedState",
    "OneStep",
    "Outlook",
    "Policy",
    "PolicyFunction",
    "Pooled",
    "PooledState",
    "Q",
    "Recurrent",
    "Replay",
    "Result",
    "Retrace",
    "Sampled",
    "Sarsa",
    "SarsaState",
    "Sigma",
    "Softmax",
    "Spec",
    "StatefulModel",
    "Step",
    "StepLog",
    "Swift",
    "Table",
    "Target",
    "TileCoding",
    "TimeStep",
    "Traces",
    "Transition",
    "TrueOnline",
    "UpdateInfo",
    "VisitCount",
    "Wrapper",
    "bounded_step",
    "default_agent",
    "envs",
    "estimate_value",
    "evaluate",
    "expected_return",
    "fit",
    "join_cluster",
    "load",
    "open_study",
    "random_points",
    "replay",
    "save",
    "solve",
    "static",
    "sweep",
    "train",
]


def __getattr__(name: str) -> Any:
    """Load these only when asked, as they bring xarray and matplotlib."""
    if name == "analysis":
        return importlib.import_module("jsarsa.analysis")
    if name == "open_study":
        return importlib.import_module("jsarsa.cli.opening").open_study
    raise AttributeError(f"module 'jsarsa' has no attribute {name!r}")
