"""The identity of a job: everything that decides its results."""

import copy
import dataclasses
from typing import Any

from jsarsa.agents.credit.lambda_return import LambdaReturn
from jsarsa.agents.sarsa import Sarsa, with_each_sarsa
from jsarsa.core.arrays import dotted
from jsarsa.execution.job import Job
from jsarsa.storage.description import describe
from jsarsa.storage.identity import Identity, data_code, python_code, tried_code
from jsarsa.storage.saving import packed_agent
from jsarsa.storage.trials import metrics_trial


@dataclasses.dataclass
class HostLoop:
    """How files describe a loop on a host environment."""

    agent: Any
    env: Any
    num_envs: int


def _written_out(agent: Any, num_envs: int) -> Any:
    """Fill in the sizes that a `LambdaReturn` chooses, so that what they come to is compared."""

    def filled(sarsa: Sarsa) -> dict[str, Any]:
        if not isinstance(sarsa.credit, LambdaReturn):
            return {}
        credit = copy.copy(sarsa.credit)
        sizes = credit.sizes(sarsa.q, num_envs)
        vars(credit).update(zip(("rollout", "minibatches", "epochs"), sizes, strict=True))
        return {"credit": credit}

    return with_each_sarsa(agent, filled)


def described_loops(job: Job) -> Any:
    loops = [x.replace(agent=_written_out(x.agent, x.num_envs)) for x in job.loops]
    loops = [HostLoop(x.agent, x.env.host, x.num_envs) if job.on_host else x for x in loops]
    return loops[0] if len(loops) == 1 else loops


def identity_of(job: Job, evaluations: dict[str, int]) -> Identity:
    """`evaluations` holds the arguments of any evaluations during training."""
    budget = job.budget
    call = {"runs": len(job.seed), "key": job.key, "episodes": budget.episodes}
    call |= {"steps": budget.batches * budget.num_envs, **evaluations}
    settings = describe(call) | describe(described_loops(job))
    settings |= describe({"windows": budget.ends, "settings": job.setting, "seeds": job.seed})
    code = {" or ".join(trial.about): tried_code(trial) for trial in job.trials}
    if code and len(job.loops) > 1:  # Trials see the first setting alone.
        code["the settings of the sweep"] = data_code(job.stacked)
    if job.metrics is not None:
        settings |= describe({"metrics": str(list(job.metrics))})
    if job.metrics:
        code["metrics"] = tried_code(metrics_trial(job.loops[0], job.metrics))
    if job.on_host:
        values, sources = job.env.read_settings()
        settings |= describe(values, "env")
        code |= {dotted("env", name): python_code(text) for name, text in sources.items()}
    if (start := job.agents if job.continued is None else job.continued) is not None:
        arrays = packed_agent(start if job.continued is None else start.agent).arrays
        learned = {name: x for name, x in arrays.items() if not name.startswith("scratch.")}
        streams = {} if job.continued is None else {"stream": start.stream}
        settings |= describe(learned | streams, "start")
        code["start"] = data_code(start)
    return Identity(settings, code)
