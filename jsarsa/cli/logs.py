"""What `jsarsa fit` does."""

import json
import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import jax
import typer
from rich.console import Console

from jsarsa.agents.base import Agent
from jsarsa.agents.defaults import default_agent
from jsarsa.agents.targets import Greedy
from jsarsa.agents.wrapper import Wrapper
from jsarsa.analysis.tables import value_table
from jsarsa.cli.objects import Builder, as_table
from jsarsa.cli.sources import override
from jsarsa.cli.tables import read_csv, write_csv
from jsarsa.cli.text import printable
from jsarsa.experience.log import Experience
from jsarsa.storage.saving import save
from jsarsa.training.estimates import Estimate, estimate_value
from jsarsa.training.offline import innermost

TITLES = {
    "logged": "The logging policy",
    "policy": "The other policy",
    "difference": "The other, less the logging one",
}


def fit(
    path: Path,
    columns: dict[str, Any],
    spelling: tuple[str, str],
    policy: str | None,
    changes: list[str],
    out: Path | None,
    *,
    discount: float,
    seed: int,
    as_json: bool,
    **options: Any,
) -> None:
    """`spelling` is the files' separator and decimal mark. `options` are `estimate_value`'s."""
    if out is not None and out.exists() and (out.is_file() or any(out.iterdir())):
        raise ValueError(f"{out} is in use; choose a new or empty folder")
    flags = {"true": True, "false": False}
    named = {role: name for role, name in columns.items() if name}
    for role in named.keys() & {"terminated", "truncated"}:
        named[role] = flags.get(named[role].lower(), named[role])
    with _about(path):
        log = Experience.from_columns(read_csv(path, *spelling), **named)
    agents = {"logged": _agent(log, changes, discount)}
    if policy is not None:
        agents["policy"] = _with(agents["logged"], **_other(policy, log, spelling))
    key = jax.random.key(seed)
    found = {name: estimate_value(agent, log, key, **options) for name, agent in agents.items()}
    if out is not None:
        _store(list(found.values())[-1], log, out)
    if policy is not None:
        found["difference"] = found["policy"] - found["logged"]
    if as_json:
        typer.echo(json.dumps({name: _numbers(one) for name, one in found.items()}, indent=2))
    else:
        sarsa: Any = innermost(agents["logged"], log.spec)[0]
        _show(log, sarsa.discount, found, out)


@contextmanager
def _about(path: Any) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        notes = getattr(error, "__notes__", ())
        raise ValueError(". ".join([f"{path}: {error}", *notes])) from None


def _agent(log: Experience, changes: list[str], discount: float) -> Agent[Any]:
    """Paths start in the `Sarsa`, inside any wrapper."""
    agent: Any = default_agent(log, discount=discount)
    settings = {"agent": as_table(agent.inner if isinstance(agent, Wrapper) else agent)}
    for change in changes:
        override(settings, change)
    if others := settings.keys() - {"agent"}:
        raise ValueError(f"fit has no {others.pop()} settings; --set changes its agent")
    sarsa = Builder(None).build(settings["agent"], "agent")[0]
    if getattr(sarsa, "policy", None) is not None:
        raise ValueError("give the policy with --policy, and not with --set")
    return agent.replace(inner=sarsa) if isinstance(agent, Wrapper) else sarsa


def _with(agent: Any, **settings: Any) -> Agent[Any]:
    if isinstance(agent, Wrapper):
        return agent.replace(inner=_with(agent.inner, **settings))
    return agent.replace(**settings)


def _other(policy: str, log: Experience, spelling: tuple[str, str]) -> dict[str, Any]:
    if policy.lower() == "greedy":
        return {"target": Greedy()}
    if ":" in policy and not Path(policy).exists():
        table = {"type": "PolicyFunction", "function": policy}
        return {"policy": Builder(None).build(table, "--policy")[0]}
    with _about(policy):
        return {"policy": log.policy(read_csv(Path(policy), *spelling))}


def _store(estimate: Estimate, log: Experience, out: Path) -> None:
    result: Any = estimate.result
    save(out / "agent.npz", result.run_state())
    if log.spec.num_states is not None:
        write_csv(value_table(result.agent, result.run_state(), log), out / "values.csv")


def _numbers(estimate: Estimate) -> dict[str, float | None]:
    found = {name: getattr(estimate, name) for name in ("value", "low", "high", "unseen")}
    return {name: x if math.isfinite(x) else None for name, x in found.items()}


def _show(log: Experience, discount: float, found: dict[str, Estimate], out: Path | None) -> None:
    spec, steps = log.spec, log.transitions
    states = "real observations" if spec.num_states is None else f"{spec.num_states:,} states"
    lines = [
        f"{len(log):,} steps in {len(log.starts):,} episodes, of which {steps.terminated.sum():,} "
        f"terminate; {states} and {spec.num_actions} actions.",
        f"The mean return from the log's start states, at a discount of {discount:g}:",
        *(f"  {TITLES[name]}: {estimate}" for name, estimate in found.items()),
    ]
    if (gain := found.get("difference")) is not None and math.isfinite(gain.value):
        verdict = "better" if gain.low > 0 else "worse" if gain.high < 0 else None
        lines.append(
            f"The other policy does {verdict}." if verdict else "The log cannot tell them apart."
        )
    if out is not None:
        lines.append(f"Saved in {out}.")
    Console(highlight=False).print(printable("\n".join(lines)), soft_wrap=True)
