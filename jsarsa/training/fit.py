"""Training on a log."""

from collections.abc import Callable
from os import PathLike
from typing import Any

import jax
import numpy as np

from jsarsa.agents.base import Agent
from jsarsa.agents.states import num_envs_of
from jsarsa.core.checks import check_count, check_type
from jsarsa.core.names import suggesting_keywords, suggestion
from jsarsa.core.random import key_words
from jsarsa.core.settings import walk
from jsarsa.execution.metrics import Metrics
from jsarsa.execution.placement import Device, outside_any_mesh, own_key
from jsarsa.experience.log import Experience
from jsarsa.experience.playback import Playback
from jsarsa.experience.tape import Tape
from jsarsa.training.offline import columns_for, for_log
from jsarsa.training.result import Result
from jsarsa.training.train import train
from jsarsa.values.base import Q

ORDERS = ("shuffled", "logged", "resampled")


@outside_any_mesh()
@suggesting_keywords
def fit(
    agent: Agent[Any],
    log: Experience,
    key: jax.Array,
    *,
    epochs: int | None = None,
    runs: int | None = None,
    num_envs: int | None = None,
    order: str = "shuffled",
    window: int | None = None,
    start: Any = None,
    metrics: Metrics | None = None,
    callback: Callable[[Result], Any] | None = None,
    callback_every: int | None = None,
    checkpoint: str | PathLike[str] | None = None,
    checkpoint_seconds: float = 60.0,
    device: Device = None,
    progress: bool = True,
) -> Result:
    """Learn the values of the agent's policy from a log; with no policy, of whoever made it.

    `Result.agent` is the agent as it was trained. With a policy, a `Sampled` or `Sigma` target
    has become `Retrace` there, or `Expected` if the log has no probabilities. The curves of
    returns and rewards are the log's own. The other arguments are `train`'s.

    Args:
        epochs: The passes over the log. By default they come to ten million rows for a table or
            tiles and one million otherwise, within 60 to 1,000 passes.
        num_envs: The places in the log from which each update takes a row; 1 for a table or
            tiles, and otherwise 32.
        order: That of the episodes: `"shuffled"`, `"logged"`, or `"resampled"`, where each run
            draws its own log from them, with replacement.
        window: The rows that each point of a curve covers; one epoch.
        start: A `Result` or an agent's state to go on from.

    Examples:
        >>> columns = {"obs": [0, 1], "action": [0, 0], "reward": [0, 8], "terminated": [0, 1]}
        >>> log = jsarsa.Experience.from_columns(columns, spec)
        >>> print(jsarsa.fit(agent.replace(policy=None), log, key, epochs=2).q_values()[0, :, 0])
        [2. 6.]
    """
    check_type("fit(agent, log, key): agent", agent, Agent)
    if not isinstance(log, Experience):
        raise TypeError(
            f"fit(agent, log, key): log must come from jsarsa.Experience.from_columns or "
            f"Result.record, got a {type(log).__name__}"
        )
    if order not in ORDERS:
        raise ValueError(f"fit has no order {order!r}; {suggestion(str(order), ORDERS)}")
    epochs = usual_epochs(agent, log) if epochs is None else epochs
    start = start.state if isinstance(start, Result) else start
    if num_envs is None:
        num_envs = num_envs_of(start) or (1 if _is_tabular(agent) else 32)
    agent, key = for_log(agent, log), own_key(key)
    rng = np.random.default_rng(np.asarray(key_words(key)))
    episodes = (rng.permutation if order == "shuffled" else np.arange)(len(log.starts))
    tape = Tape.of(log, columns_for(agent, log, rng), episodes)
    return train(
        agent,
        Playback.resampling(tape, log) if order == "resampled" else Playback(tape, len(log)),
        key,
        steps=check_count("epochs", epochs) * len(log),
        runs=runs,
        num_envs=num_envs,
        window=len(log) if window is None else window,
        start=start,
        metrics=metrics,
        callback=callback,
        callback_every=callback_every,
        checkpoint=checkpoint,
        checkpoint_seconds=checkpoint_seconds,
        device=device,
        progress=progress,
    )


def _is_tabular(agent: Agent[Any]) -> bool:
    return all(part.sparse for _, part in walk(agent) if isinstance(part, Q))


def usual_epochs(agent: Agent[Any], log: Experience) -> int:
    return min(max((10**7 if agent.sparse else 10**6) // len(log), 60), 1000)
