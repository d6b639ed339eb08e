"""What a policy is worth, as far as a log can tell."""

import dataclasses
import math
import warnings
from typing import Any

import jax
import numpy as np

from jsarsa.agents.base import Agent
from jsarsa.agents.credit.base import OneStep
from jsarsa.agents.frozen import Frozen
from jsarsa.agents.sarsa import Sarsa
from jsarsa.agents.targets import Greedy
from jsarsa.core.checks import check_count, check_number, check_type
from jsarsa.core.names import suggesting_keywords
from jsarsa.core.random import key_words
from jsarsa.execution.placement import Device, outside_any_mesh, own_key
from jsarsa.experience.log import Experience, cells_of
from jsarsa.experience.playback import Draw, drawn
from jsarsa.policies import EpsilonGreedy, Softmax
from jsarsa.training.fit import fit, usual_epochs
from jsarsa.training.offline import innermost
from jsarsa.training.reading import read_states
from jsarsa.training.result import Result, snapshot_of
from jsarsa.values.linear import Table

MOST_UNSEEN = 0.01
FEWEST_EPISODES = 10
"""Resamples of fewer would understate the error badly."""
ROWS_OF_A_CELL = 64


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Estimate:
    """A policy's mean discounted return from a log's start states.

    `first - second` is their difference, resample by resample, if both had one log and one key.

    Attributes:
        value: The estimate; NaN if `unseen` is above 1%, or a fit diverged.
        resampled: The same from each resample of the episodes.
        unseen: The chance, discounted like a reward, that the policy comes to a state and
            action that the log never shows.
        slack: What those pairs could change: `unseen` times the range of the fitted values.
        confidence: The coverage of the interval from `low` to `high`.
        result: The fit to the whole log; None for a difference.
    """

    value: float
    resampled: np.ndarray
    unseen: float
    slack: float
    confidence: float
    result: Result | None
    _source: Any = None

    @property
    def margin(self) -> float:
        """Student's, from the spread of the resamples, and `slack` on top."""
        from scipy import special  # SciPy is slow to import.

        quantile = special.stdtrit(len(self.resampled) - 1, (1 + self.confidence) / 2)
        return float(quantile * self.resampled.std(ddof=1) + self.slack)

    @property
    def low(self) -> float:
        """The lower end of the interval."""
        return self.value - self.margin

    @property
    def high(self) -> float:
        """Its upper end."""
        return self.value + self.margin

    def __sub__(self, other: Estimate) -> Estimate:
        if self._source != check_type("what is subtracted", other, Estimate)._source:
            raise ValueError("estimates are compared on the same log, with one key and resamples")
        unseen, slack = max(self.unseen, other.unseen), self.slack + other.slack
        value, resampled = self.value - other.value, self.resampled - other.resampled
        return Estimate(value, resampled, unseen, slack, self.confidence, None, self._source)

    def __repr__(self) -> str:
        if self.unseen > MOST_UNSEEN:
            return f"no estimate: the log never shows {self.unseen:.0%} of the policy's behaviour"
        if not math.isfinite(self.value):
            return "no estimate: the fit diverged"
        digits = max(0, 1 - math.floor(math.log10(self.margin or abs(self.value) / 100 or 1)))
        value, low, high = (f"{x:.{digits}f}" for x in (self.value, self.low, self.high))
        unseen = f"; {self.unseen:.2%} unseen" * (self.unseen >= 5e-5)
        return f"{value} ({100 * self.confidence:g}% interval {low} to {high}{unseen})"


@outside_any_mesh()
@suggesting_keywords
def estimate_value(
    agent: Agent[Any],
    log: Experience,
    key: jax.Array,
    *,
    epochs: int | None = None,
    resamples: int = 32,
    confidence: float = 0.95,
    num_envs: int | None = None,
    device: Device = None,
    progress: bool = True,
) -> Estimate:
    """Estimate what the agent's policy earns; with no policy, what the log's maker does.

    It fits the whole log, and then so many `resamples` of its episodes, as vectorized runs. The
    other arguments are `fit`'s. `default_agent(log, policy=...)` gives a suitable agent.

    Examples:
        >>> columns = {"obs": [0] * 400, "action": [0, 1] * 200, "reward": [0, 1, 0, 3] * 100}
        >>> log = jsarsa.Experience.from_columns(columns | {"terminated": [True] * 400})
        >>> agent = jsarsa.default_agent(log, policy=jsarsa.Fixed([0, 1]))
        >>> print(f"{jsarsa.estimate_value(agent, log, key).value:.1f}")
        2.0
    """
    check_type("estimate_value(agent, log, key): agent", agent, Agent)
    sarsa = innermost(agent, check_type("log", log, Experience).spec)[0]
    if not (isinstance(sarsa, Sarsa) and isinstance(sarsa.discount, float)):
        raise ValueError("estimate_value needs a Sarsa agent with a discount, wrapped or not")
    resamples, episodes = check_count("resamples", resamples, 2), len(log.starts)
    if check_number("confidence", confidence, 0, 1, open=True) == 1 or episodes < FEWEST_EPISODES:
        raise ValueError(
            f"an interval needs a confidence below 1 and at least {FEWEST_EPISODES} episodes; "
            f"got {confidence} and {episodes}"
        )
    greedy = isinstance(sarsa.target, Greedy)
    if greedy or (isinstance(sarsa.policy, EpsilonGreedy | Softmax)):
        message = "this policy is chosen by the same log that values it, which flatters it"
        warnings.warn(f"{message}; estimate a given policy on other episodes", RuntimeWarning, 4)
    options: Any = {"epochs": epochs, "num_envs": num_envs, "device": device, "progress": progress}
    result = fit(agent, log, key, **options)
    reader = _Reader(log, greedy, follows_log=sarsa.policy is None and not greedy)
    unseen, spread, earned = reader.coverage(result, sarsa.discount)
    source = log, np.asarray(key_words(own_key(key))).tolist(), resamples
    value, values = math.nan, np.full(resamples, np.nan)
    if unseen <= MOST_UNSEEN and not result.diverged.any():
        value = float(reader.at_starts(result, 0).mean())
        if epochs is None and agent.sparse:  # Their spread settles long before their mean.
            options["epochs"] = usual_epochs(agent, log) // 4
        runs = fit(agent, log, key, runs=resamples, order="resampled", **options)
        values = np.array([reader.of_resample(runs, run) for run in range(resamples)])
        value = math.nan if runs.diverged.any() else value
    estimate = Estimate(value, values, unseen, unseen * spread, confidence, result, source)
    # Such an agent settles on what the log's own counts give, so any gap is unfinished work.
    counts = isinstance(sarsa.q, Table) and type(sarsa.credit) is OneStep and agent is sarsa
    if counts and abs(value - earned) > estimate.margin / 2 + 1e-3 * spread:
        message = (
            f"the fit has not settled: it gives {value:.4g}, and the log's counts {earned:.4g}"
        )
        warnings.warn(f"{message}; give more epochs, or a falling step size", RuntimeWarning, 4)
    return estimate


@dataclasses.dataclass(frozen=True)
class _Reader:
    """Reads fitted agents at the rows of their log, in the log's own units of reward."""

    log: Experience
    greedy: bool
    follows_log: bool

    def at(self, result: Result, run: int, rows: np.ndarray) -> list[np.ndarray]:
        """Return the value of each row's state, its probabilities, and its action values."""
        steps = self.log.transitions
        obs, mask = jax.tree.map(lambda column: column[rows], (steps.obs, steps.mask))
        agent = Frozen(result.agent, self.greedy, self.log.spec)
        policy, q = read_states(agent, result.run_state(run), obs, mask)
        if self.follows_log:
            policy = self.log.transitions.action[rows, None] == np.arange(q.shape[1])
        return [np.sum(policy * q, 1, float, where=policy != 0), policy, q]

    def at_starts(self, result: Result, run: int) -> np.ndarray:
        return self.at(result, run, self.log.starts)[0]

    def of_resample(self, result: Result, run: int) -> float:
        word, episodes = snapshot_of(result).runs.loop.env.draw.word[run, :1], len(self.log.starts)
        chosen = drawn(Draw(word, np.arange(episodes)), np.int32(episodes))
        return float(self.at_starts(result, run)[chosen].mean())

    def coverage(self, result: Result, discount: float) -> tuple[float, float, float]:
        """Return what is unseen, the range of the values, and what the log's counts give."""
        from jsarsa.experience.coverage import coverage  # It needs SciPy.

        cells, every = cells_of(self.log), np.arange(len(self.log))
        alike = cells.states is not None and self.log.transitions.mask is None
        each = 1 if alike else ROWS_OF_A_CELL
        chosen = np.full((len(cells.counts), each), -1)
        chosen[cells.here, every % each] = every
        rows = chosen[chosen >= 0]
        _, chances, q = self.at(result, 0, rows)
        policy = cells.frequencies
        if not self.follows_log:
            policy[cells.here[rows]] = 0
            np.add.at(policy, cells.here[rows], chances)
            policy /= policy.sum(1, keepdims=True)
        found = coverage(self.log, policy, discount)
        spread = np.ptp(np.append(q[cells.counts[cells.here[rows]] > 0], [0]))
        return found.unseen, float(spread), found.earned
