"""A sound first agent, chosen from the spec alone."""

import math
from typing import Any

import jax
import numpy as np

from jsarsa.agents.base import Agent
from jsarsa.agents.credit.lambda_return import LambdaReturn
from jsarsa.agents.credit.traces import Traces
from jsarsa.agents.normalized import Normalized
from jsarsa.agents.sarsa import Sarsa, with_each_sarsa
from jsarsa.agents.targets import Greedy
from jsarsa.core.schedules import ExponentialSchedule, LinearSchedule
from jsarsa.core.spec import UNBOUNDED, Box, Discrete, Spec
from jsarsa.experience.log import Experience, cells_of
from jsarsa.policies import EpsilonGreedy
from jsarsa.values.convolutions import ConvNet, looks_channels_first
from jsarsa.values.linear import Linear, Table
from jsarsa.values.models import MLP
from jsarsa.values.network import Network
from jsarsa.values.tiles import TileCoding

MOST_CELLS = 100_000
"""A larger table would not be visited often enough in a million steps."""
MOST_TILED = 3
TILINGS = 16


def default_agent(env: Any, **settings: Any) -> Agent[Any]:
    """Return a first agent for an environment, a spec or a log. Print it for its settings.

    It is a table if there are at most 100,000 pairs, tiles for up to three bounded numbers, and
    otherwise a network. Its schedules span the training budget, for which a million steps is a
    good start. For a log it is a table or a network, with no policy. Any `settings` replace
    those of its `Sarsa`.

    Examples:
        >>> env = jsarsa.envs.CliffWalking()
        >>> result = jsarsa.train(jsarsa.default_agent(env), env, key, steps=100_000)
        >>> print(result.evaluate(key, episodes=1))
        [[-13.]]
    """
    spec = getattr(env, "spec", env)
    if not isinstance(spec, Spec):
        raise TypeError(
            "default_agent takes a jsarsa environment, such as "
            f'jsarsa.envs.from_gymnasium("Taxi-v4"), a Spec or an Experience; got {env!r}'
        )
    few = (spec.num_states or math.inf) * spec.num_actions <= MOST_CELLS
    if isinstance(env, Experience):
        agent = _counting(env) if few else _regressing(env)
    else:
        agent = _tabular() if few else _tiled() if _can_be_tiled(spec) else _deep(spec)
    return with_each_sarsa(agent, lambda sarsa: vars(sarsa.replace(**settings)))


def _counting(log: Experience) -> Agent[Any]:
    """Each step size has its turn, as rare pairs need large ones and common pairs small ones."""
    commonest = max(cells_of(log).counts.max(), 100)
    return Sarsa(Table(ExponentialSchedule(1.0, 1 / commonest)))


def _regressing(log: Experience) -> Agent[Any]:
    spec, obs = log.spec, log.transitions.obs
    if _has_images(spec):
        model: MLP = _convolutions(spec)
    elif all(isinstance(space, Discrete) for space in spec.spaces):
        model = MLP()
    else:
        sample = jax.tree.map(lambda leaf: leaf[:: -(-len(leaf) // 10_000)], obs)
        inputs = np.asarray(jax.vmap(spec.flatten)(sample), float)
        varies = ~np.isin(inputs, [0, 1]).all(0) & (np.ptp(inputs, axis=0) > 0)
        model = MLP(mean=inputs.mean(0), deviation=np.where(varies, inputs.std(0), 1))
    return Normalized(Sarsa(Network(model)), observations=False)


def _can_be_tiled(spec: Spec) -> bool:
    if not all(isinstance(space, Box) for space in spec.spaces):
        return False
    few = sum(math.prod(space.shape) for space in spec.spaces) <= MOST_TILED
    bounded = few and all((abs(space.bounds) < UNBOUNDED).all() for space in spec.spaces)
    return bounded and spec.num_actions <= 100


def _tabular() -> Agent[Any]:
    """Greedy, as values that allow for exploring keep the final policy off a cliff's edge."""
    policy = EpsilonGreedy(LinearSchedule(1.0, 0.0, 0.8, unit="budget"))
    return Sarsa(Table(LinearSchedule(0.3, 0.0)), policy, target=Greedy())


def _tiled() -> Agent[Any]:
    q = Linear(TileCoding(TILINGS, 10), LinearSchedule(0.02, 0.0))
    policy = EpsilonGreedy(LinearSchedule(0.1, 0.0, 0.5, unit="budget"))
    return Sarsa(q, policy, credit=Traces(0.9, "replacing"))


def _deep(spec: Spec) -> Agent[Any]:
    images = _has_images(spec)
    model = _convolutions(spec) if images else MLP((128, 128))
    q = Network(model, step_size=LinearSchedule(0.001, 0.0), max_gradient_norm=10.0)
    policy = EpsilonGreedy(LinearSchedule(1.0, 0.02, 0.2, unit="budget"))
    inner = Sarsa(q, policy, 0.995, credit=LambdaReturn(0.8))
    return Normalized(inner, observations=not images)


def _images(spec: Spec) -> list[tuple[int, ...]]:
    shapes = [space.shape for space in spec.spaces]
    rank = max(map(len, shapes))
    return [shape for shape in shapes if len(shape) == rank] if rank in (2, 3) else []


def _sides(shape: tuple[int, ...]) -> tuple[int, ...]:
    return shape[1:] if looks_channels_first(shape) else shape[:2]


def _has_images(spec: Spec) -> bool:
    return bool(_images(spec)) and all(min(_sides(shape)) >= 5 for shape in _images(spec))


def _convolutions(spec: Spec) -> ConvNet:
    first = looks_channels_first(_images(spec)[0])
    if min(min(_sides(shape)) for shape in _images(spec)) < 36:
        return ConvNet(channels_first=first)
    sizes: Any = {"channels": (32, 64, 64), "kernel": (8, 4, 3), "stride": (4, 2, 1)}
    return ConvNet((512,), **sizes, channels_first=first)
