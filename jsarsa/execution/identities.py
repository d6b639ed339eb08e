"""The identity of a job: everything that decides its results."""

import dataclasses
from typing import Any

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


def described_loops(job: Job) -> Any:
    loops = [HostLoop(x.agent, x.env.host, x.num_envs) if job.on_host else x for x in job.loops]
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
