"""Starting a job from what an earlier one left."""

import dataclasses
from typing import Any

import jax
import numpy as np

from jsarsa.agents.states import spec_of
from jsarsa.core.arrays import with_keys
from jsarsa.core.schedules import with_budget
from jsarsa.execution.job import Job
from jsarsa.loops.loop import LoopState
from jsarsa.storage.basis import check_same_basis
from jsarsa.storage.description import describe, difference, refuse
from jsarsa.storage.layout import FOLLOWS, SPARE, UNDER_WAY, Part, parts_of
from jsarsa.storage.packing import packed, unpacked
from jsarsa.storage.saving import packed_agent, stored_runs


def loop_parts(state: LoopState) -> list[Part]:
    return [
        *parts_of(state.agent),
        Part("env", UNDER_WAY, state.env),
        Part("episode", UNDER_WAY, state.episode),
        Part("stream", SPARE, state.stream),
        Part("foresight", FOLLOWS, state.foresight),
    ]


def _runs(held: int, wanted: int | None) -> int:
    if wanted not in (None, held):
        raise ValueError(f"start holds {held} runs, but runs={wanted}")
    return held


def _check_spec(job: Job, state: Any) -> None:
    if (spec := spec_of(state)) is not None:
        refuse("start", difference(describe(spec, "spec"), describe(job.loops[0].env.spec, "spec")))


def continuing(job: Job, earlier: LoopState, runs: int | None) -> Job:
    """Return `job` with runs that go on exactly where the `earlier` ones stopped."""
    _check_spec(job, earlier.agent)
    job, like = job.with_runs(_runs(len(earlier.stream.low), runs)), job.shapes.loop
    stored = packed(loop_parts(earlier), loop_parts(earlier))
    found = unpacked("start", stored, loop_parts(like), job.seed.shape)
    if not found.exact:
        raise ValueError(
            "start was made with another kind of agent, environment or num_envs, so its episodes "
            "cannot go on; give start=result.state to begin new ones"
        )
    states = found.completed(like, *job.new_runs())
    check_same_basis("start", earlier.agent, with_keys(states.agent, like.agent))
    if job.stacked.budget is not None:
        agents = jax.device_get(with_budget(states.agent, **job.stacked.budget))
        states = states._replace(agent=agents)
    return dataclasses.replace(job, continued=states)


def from_agents(job: Job, state: Any, runs: int | None) -> Job:
    """Return `job` with runs that start new episodes, knowing what `state` does."""
    _check_spec(job, state)
    stored, like = packed_agent(state), job.shapes.loop.agent
    parts = list(parts_of(like))
    if held := stored_runs(stored, parts):
        job = job.with_runs(_runs(held[0], runs))
    else:
        job = job.with_runs(runs or 1)
        for name, array in stored.arrays.items():
            stored.arrays[name] = np.broadcast_to(array, job.seed.shape + array.shape)
    new, *arguments = job.new_runs()
    found = unpacked("start", stored, parts, job.seed.shape)
    agents = with_keys(found.completed(like, lambda *given: new(*given).agent, *arguments), like)
    check_same_basis("start", state, agents)
    return dataclasses.replace(job, agents=agents)
