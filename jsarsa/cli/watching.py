"""What `jsarsa watch` and `jsarsa values` do with one setting's result."""

import sys
import time
from pathlib import Path
from typing import Any

import jax
from rich.console import Console
from rich.live import Live

from jsarsa.analysis import animate_episode, animate_learning, value_table
from jsarsa.analysis.animations import can_animate, shown_task
from jsarsa.analysis.routes import ending
from jsarsa.cli.folder import Folder
from jsarsa.cli.route import MAX_PRINTED_STEPS, grid_text, steps_text
from jsarsa.cli.tables import as_csv
from jsarsa.cli.text import printable
from jsarsa.envs.grids import GridWorld
from jsarsa.experience.log import Experience
from jsarsa.training.result import Result, snapshot_of


def watch(result: Result, gif: Path, seed: int, **options: Any) -> None:
    """`options` are those of `Result.record`."""
    console, key, task = Console(highlight=False), jax.random.key(seed), shown_task(result.env)
    if can_animate(task):
        log = animate_episode(result, key, gif, **options)
    else:
        log = result.record(key, 1, **options)
        _list_steps(log, console)
    steps, length, outcome = log.transitions, steps_text(len(log)), "ends"
    if isinstance(task, GridWorld):
        _walk(task, log, console)
        outcome = ending(task, int(steps.next_obs[-1]))
    outcome = outcome if steps.terminated[-1] else "is cut"
    console.print(f"The episode earns {log.returns[0]:.4g} in {length}, and {outcome}.")
    if can_animate(task):
        console.print(printable(f"Saved as {gif}."), soft_wrap=True)


def watch_learning(result: Result, folder: Folder, gif: Path, run: int) -> None:
    """Train that run again. Its random streams make it learn just as it did."""
    if not isinstance(shown_task(result.env), GridWorld) or folder.stage:
        raise ValueError("--learning is for a grid, in a study that had no --start")
    result.run_state(run)
    job, options = snapshot_of(result).job, folder.read_settings()["train"]
    lengths = {name: options.get(name) for name in ("episodes", "steps", "max_steps", "num_envs")}
    number = int(job.seed[run])
    animate_learning(
        result.agent, result.env, job.key, gif, runs=range(number, number + 1), **lengths
    )
    Console().print(printable(f"Saved as {gif}."), soft_wrap=True)


def print_values(result: Result, run: int) -> None:
    sys.stdout.write(as_csv(value_table(result.agent, result.run_state(run), result.env)))


def _walk(grid: GridWorld, log: Experience, console: Console) -> None:
    steps = log.transitions
    moves = list(zip(steps.obs.tolist(), steps.action.tolist(), strict=True))
    if (last := grid_text(grid, dict(moves), console, int(steps.next_obs[-1]))) is None:
        return
    with Live(console=console, auto_refresh=False, transient=True) as live:
        for done, (state, _) in enumerate(moves if console.is_terminal else ()):
            live.update(grid_text(grid, dict(moves[:done]), console, state) or "", refresh=True)
            time.sleep(min(0.25, 8 / len(moves)))
    console.print(last)


def _list_steps(log: Experience, console: Console) -> None:
    steps = log.transitions
    for row in range(min(len(log), MAX_PRINTED_STEPS)):
        leaves = (leaf[row] for leaf in jax.tree.leaves(steps.obs))
        obs = ", ".join(
            str(x.round(3) if x.dtype.kind == "f" else x) if x.size < 9 else f"<{x.size} numbers>"
            for x in leaves
        )
        line = f"{row + 1}: in {obs}, action {steps.action[row]} earns {steps.reward[row]:g}"
        console.print(printable(line), soft_wrap=True)
    if len(log) > MAX_PRINTED_STEPS:
        console.print("...")
