"""Sarsa in JAX: functional and vectorized."""

from jsarsa import envs
from jsarsa.agents.actor_critic import ActorCritic
from jsarsa.agents.base import Agent
from jsarsa.agents.credit.base import Credit, OneStep, Step
from jsarsa.agents.credit.lambda_return import LambdaReturn
from jsarsa.agents.credit.n_step import NStep
from jsarsa.agents.credit.traces import Traces, TrueOnline
from jsarsa.agents.normalized import Normalized
from jsarsa.agents.sarsa import Sarsa
from jsarsa.agents.targets import Expected, Greedy, Outlook, Sampled, Sigma, Target
from jsarsa.core.module import static
from jsarsa.core.schedules import ExponentialSchedule, LinearSchedule
from jsarsa.core.spec import Box, Discrete, Spec
from jsarsa.core.types import AverageReward, TimeStep, Transition
from jsarsa.policies import EpsilonGreedy, Fixed, Policy, Softmax
from jsarsa.training.loop import Loop
from jsarsa.values.base import Q
from jsarsa.values.features import RBF, FeatureFunction, Fourier, TileCoding
from jsarsa.values.linear import Linear, Table, VisitCount
from jsarsa.values.models import MLP, ConvNet, Model
from jsarsa.values.network import Network, bounded_step
