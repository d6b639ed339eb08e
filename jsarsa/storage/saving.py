"""Saving and loading agents."""

import warnings
from os import PathLike
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp

from jsarsa.agents.base import Agent
from jsarsa.agents.states import is_state, num_envs_of, spec_of
from jsarsa.core.arrays import numpy_shape, with_keys
from jsarsa.core.checks import check_count, check_type
from jsarsa.core.spec import Spec
from jsarsa.storage import archive
from jsarsa.storage.archive import Contents
from jsarsa.storage.basis import basis_of, check_basis
from jsarsa.storage.description import describe, difference, refuse
from jsarsa.storage.layout import LEARNED, Part, parts_of
from jsarsa.storage.packing import packed, unpacked
from jsarsa.values.linear_state import with_ledgers_settled, with_remainders


def save(path: str | PathLike[str], state: Any, *, overwrite: bool = False) -> None:
    """Write an agent's state, or `result.state` with its axis of runs, to one file.

    Examples:
        >>> jsarsa.save("agent.npz", agent.init(key, spec))
        >>> print(agent.values(jsarsa.load("agent.npz", agent, spec), 0))
        [0. 0.]
    """
    if not is_state(state):
        raise TypeError(f"save takes an agent's state, such as result.state; got {type(state)}")
    if Path(path).exists() and not overwrite:
        raise FileExistsError(f"{path} exists; pass overwrite=True to replace it")
    manifest, arrays = packed_agent(state)
    archive.write(Path(path), {"kind": "agent", "basis": basis_of(state), **manifest}, arrays)


def load(path: str | PathLike[str], agent: Agent, spec: Spec, *, run: int | None = None) -> Any:
    """Read what `save` wrote, as a state of `agent`. No code from the file is run.

    `agent` must have the same features or model. Its policy, step sizes, schedules, optimizer,
    target and credit rule are free to differ.

    Args:
        path: The file.
        agent: Whose state it is to be.
        spec: The environment's.
        run: Take this run alone from a file of several.
    """
    check_type("load(path, agent, env.spec): agent", agent, Agent)
    check_type("load(path, agent, env.spec): spec", spec, Spec)
    stored = archive.read(Path(path), "agent")
    num_envs = stored.manifest["num_envs"] or 1
    state = unpacked_agent(path, stored, agent, spec, num_envs)
    check_basis(path, stored.manifest["basis"], state)
    if run is not None:
        like = jax.eval_shape(lambda: agent.init(jax.random.key(0), spec, num_envs))
        runs = stored_runs(stored, list(parts_of(like)))
        run = check_count(f"{path}: run", run, 0, runs[0] - 1 if runs else 0)
        state = jax.tree.map(lambda leaf: leaf[run], state) if runs else state
    return jax.device_put(state)


def packed_agent(state: Any) -> Contents:
    manifest, arrays = packed(list(parts_of(state)), list(parts_of(with_ledgers_settled(state))))
    spec = None if spec_of(state) is None else describe(spec_of(state))
    return Contents({"spec": spec, "num_envs": num_envs_of(state), **manifest}, arrays)


def stored_runs(stored: Contents, like: list[Part]) -> tuple[int, ...]:
    """Return the leading axes that the stored arrays have beyond those of one run."""
    for part in (part for part in like if part.role == LEARNED):
        for name in part.arrays.keys() & stored.arrays.keys():
            in_rows = part.width is not None and not stored.manifest.get("flat")
            axes = len(numpy_shape(part.arrays[name])) + in_rows
            return stored.arrays[name].shape[: max(0, stored.arrays[name].ndim - axes)]
    return ()


def unpacked_agent(source: Any, stored: Contents, agent: Agent, spec: Spec, num_envs: int) -> Any:
    """Return a state of `agent` that knows what `stored` does."""
    if stored.manifest["spec"] is not None:
        refuse(source, difference(stored.manifest["spec"], describe(spec)))

    def new() -> Any:
        state = agent.init(jax.random.key(0), spec, num_envs)
        kept = {part.name for part in parts_of(state) if part.arrays}
        lost = [name for name in stored.manifest["scratch"] if name not in kept]
        return with_remainders(state) if any(x.endswith("remainder") for x in lost) else state

    like = jax.eval_shape(new)
    parts = list(parts_of(like))
    runs = stored_runs(stored, parts)
    found = unpacked(source, stored, parts, runs)
    kinds = map(stored.manifest["scratch"].get, stored.manifest["under_way"])
    credits = [name.endswith("credit") for name in stored.manifest["under_way"]]
    if not found.exact and ("arrays 1", True) in zip(kinds, credits, strict=True):
        message = (
            f"{source} holds the memory of another credit rule; anything held back in it is lost"
        )
        warnings.warn(message, RuntimeWarning, 3)
    state = found.completed(
        like, lambda: jax.tree.map(lambda x: jnp.broadcast_to(x, runs + x.shape), new())
    )
    return with_keys(state, like)
