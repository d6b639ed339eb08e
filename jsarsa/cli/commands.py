"""The `jsarsa` command."""

import gc
import importlib
import io
import sys
import tomllib
import warnings
from pathlib import Path
from typing import Annotated, Any

import tomli_w
import typer
from rich.console import Console
from rich.table import Table

from jsarsa.cli import cache
from jsarsa.cli.sources import first_guess, is_gymnasium_id, preset, presets
from jsarsa.cli.study import TRAIN_OPTIONS
from jsarsa.cli.text import printable, say
from jsarsa.core.names import nearest

app = typer.Typer(
    help="Sarsa in JAX.", no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False
)

COMMON_SETTINGS = (
    *TRAIN_OPTIONS,
    "seed",
    "discount",
    "q.step_size",
    "policy.epsilon",
    "credit.lambda_",
)

Stored = Annotated[Path, typer.Argument(help="A folder that `run` made.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print the summary as JSON.")]
Changes = Annotated[list[str] | None, typer.Option("--set", help="Such as q.step_size=0.2.")]
Modules = Annotated[
    list[str] | None, typer.Option("--import", help="A module that the study may import.")
]
Distributed = Annotated[
    bool, typer.Option("--distributed", help="Join the other hosts of a SLURM job or TPU pod.")
]
Device = Annotated[
    str | None, typer.Option(help="cpu, gpu or tpu; by default, where the job is fastest.")
]
Named = Annotated[
    str | None, typer.Option("--agent", help="One of the stored study's agents; the winner.")
]
Setting = Annotated[
    list[str] | None,
    typer.Option("--setting", help="One of its swept values, such as q.step_size=0.2; the best."),
]
RunNumber = Annotated[int, typer.Option("--run", help="Whose agent, counting from 0.")]
Seed = Annotated[int, typer.Option(min=0, max=2**31 - 1)]


@app.command("list")
def list_presets() -> None:
    """List the presets."""
    table = Table(box=None, show_header=False)
    for name, text in presets().items():
        table.add_row(name, printable(tomllib.loads(text)["description"]))
    Console().print(table)


@app.command()
def show(name: str) -> None:
    """Print a preset, or the default study of a Gymnasium id, to start an experiment file from."""
    typer.echo(
        tomli_w.dumps(first_guess(name)) if is_gymnasium_id(name) else preset(name), nl=False
    )


@app.command(context_settings={"ignore_unknown_options": True, "allow_extra_args": True})
def run(
    context: typer.Context,
    source: Annotated[
        str, typer.Argument(help="A preset, a Gymnasium id, a .toml experiment file or a text map.")
    ],
    out: Annotated[
        Path | None, typer.Option(help="The folder for results; a new one in results/.")
    ] = None,
    changes: Changes = None,
    start: Annotated[
        Path | None, typer.Option(help="Train this finished study's agents further.")
    ] = None,
    agent: Named = None,
    setting: Setting = None,
    modules: Modules = None,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace the study in --out.")
    ] = False,
    as_json: AsJson = False,
    device: Device = None,
    distributed: Distributed = False,
) -> None:
    """Train, store the results and report on them."""
    _refuse_unknown([source, *context.args] if source.startswith("--") else context.args, context)
    _slow_import("actions").run(
        source,
        out,
        changes or [],
        start,
        _choice(agent, setting, modules),
        overwrite=overwrite,
        as_json=as_json,
        device=device,
        distributed=distributed,
    )


@app.command()
def resume(
    path: Stored,
    runs: Annotated[int | None, typer.Option(min=1, help="Add runs, up to so many in all.")] = None,
    changes: Annotated[
        list[str] | None, typer.Option("--set", help="Such as 'sweep.q.step_size=[0.1, 0.2, 0.4]'.")
    ] = None,
    file: Annotated[
        Path | None,
        typer.Option(exists=True, dir_okay=False, help="The experiment file, with more in it."),
    ] = None,
    modules: Modules = None,
    as_json: AsJson = False,
    device: Device = None,
    distributed: Distributed = False,
) -> None:
    """Finish a study from its last checkpoint, or add runs, settings or agents to it."""
    changes = [*(changes or []), *[f"runs={runs}"] * (runs is not None)]
    options = {"as_json": as_json, "device": device, "distributed": distributed}
    _slow_import("actions").resume(path, file, changes, modules or [], **options)


@app.command()
def report(path: Stored, as_json: AsJson = False) -> None:
    """Print a finished study's summary, and draw its figures again."""
    _slow_import("actions").report(path, as_json=as_json)


@app.command()
def evaluate(
    path: Stored,
    episodes: Annotated[int, typer.Option(min=1, help="Greedy episodes for each run.")] = 100,
    modules: Modules = None,
    as_json: AsJson = False,
    device: Device = None,
) -> None:
    """Play a finished study's agents greedily. Its stored results stay as they are."""
    _slow_import("actions").evaluate(path, episodes, modules or [], as_json=as_json, device=device)


@app.command()
def watch(
    path: Stored,
    agent: Named = None,
    setting: Setting = None,
    run: RunNumber = 0,
    seed: Seed = 0,
    explore: Annotated[bool, typer.Option("--explore", help="Follow the policy's ε too.")] = False,
    learning: Annotated[
        bool, typer.Option("--learning", help="Show a grid's values and arrows being learned.")
    ] = False,
    max_steps: Annotated[int, typer.Option(min=1, help="Where the episode is cut.")] = 1000,
    gif: Annotated[Path | None, typer.Option(help="The file; one in the study's folder.")] = None,
    modules: Modules = None,
) -> None:
    """Play an episode with a finished study's agent, and save it as a GIF."""
    options = {"seed": seed, "run": run, "greedy": not explore, "max_steps": max_steps}
    _slow_import("actions").watch(path, _choice(agent, setting, modules), gif, learning, **options)


@app.command()
def values(
    path: Stored,
    agent: Named = None,
    setting: Setting = None,
    run: RunNumber = 0,
    modules: Modules = None,
) -> None:
    """Print the values and greedy actions of a finished study's agent, as CSV."""
    _slow_import("actions").values(path, _choice(agent, setting, modules), run)


def _choice(agent: str | None, setting: list[str] | None, modules: list[str] | None) -> Any:
    return _slow_import("actions").Choice(agent, setting or [], modules or [])


def _column(holds: str) -> Any:
    return typer.Option(help=f"The column of {holds}.", rich_help_panel="Columns")


@app.command()
def fit(
    log: Annotated[Path, typer.Argument(help="A CSV file with a row for each step.")],
    policy: Annotated[
        str | None, typer.Option(help="Another policy: a CSV file, module:function, or greedy.")
    ] = None,
    discount: float = 0.99,
    epochs: Annotated[int | None, typer.Option(help="The passes over the log.")] = None,
    resamples: Annotated[int, typer.Option(help="Of the episodes, for the interval.")] = 32,
    seed: Seed = 0,
    changes: Changes = None,
    out: Annotated[Path | None, typer.Option(help="A folder for the agent and its values.")] = None,
    as_json: AsJson = False,
    device: Device = None,
    obs: Annotated[list[str] | None, _column("observations; repeat it for several")] = None,
    action: Annotated[str | None, _column("actions")] = None,
    reward: Annotated[str | None, _column("rewards")] = None,
    terminated: Annotated[str | None, _column("ends; or true, for each episode's last")] = None,
    truncated: Annotated[str | None, _column("cuts; or true, for separate rows")] = None,
    next_obs: Annotated[list[str] | None, _column("next observations")] = None,
    next_action: Annotated[str | None, _column("next actions")] = None,
    episode: Annotated[str | None, _column("episodes' names")] = None,
    step: Annotated[str | None, _column("times, to check the rows' order by")] = None,
    probability: Annotated[str | None, _column("the actions' probabilities")] = None,
    separator: Annotated[str, typer.Option(help="Between cells, such as ';' or tab.")] = ",",
    decimal: Annotated[str, typer.Option(help="The decimal mark.")] = ".",
) -> None:
    """Tell from a log what its policy earns, and what another would."""
    columns = {"obs": obs, "action": action, "reward": reward, "terminated": terminated}
    columns |= {"truncated": truncated, "next_obs": next_obs, "next_action": next_action}
    columns |= {"episode": episode, "step": step, "probability": probability}
    options: Any = {"epochs": epochs, "resamples": resamples, "device": device, "seed": seed}
    options |= {"discount": discount, "as_json": as_json}
    cache.enable()
    _slow_import("logs").fit(
        log, columns, (separator, decimal), policy, changes or [], out, **options
    )


def _refuse_unknown(words: list[str], context: typer.Context) -> None:
    """Answer `--episodes 5`, and the like, with the spelling that works."""
    if not words:
        return
    name, _, value = words[0].lstrip("-").replace("-", "_").partition("=")
    options = [option for parameter in context.command.params for option in parameter.opts]
    if not (setting := nearest(name, COMMON_SETTINGS)) and (option := nearest(words[0], options)):
        raise ValueError(f"run has no option {words[0]}; did you mean {option}?")
    path = setting or name
    value = value or next(iter(words[1:]), "VALUE")
    raise ValueError(f"run does not take {words[0]}; change a setting with --set {path}={value}")


def _show_warning(message: Warning | str, *where: Any, **more: Any) -> None:
    if not cache.drop_damaged(str(message)):
        say(f"warning: {message}")


def _slow_import(name: str) -> Any:
    """Load a part of the command that `list`, `show` and `--help` do without."""
    module = importlib.import_module(f"jsarsa.cli.{name}")
    if not gc.isenabled():  # Since `main`.
        gc.freeze()
        gc.enable()
    return module


def main() -> None:
    """Run the command as a process of its own.

    The libraries' objects last as long as that does. Searching them for cycles, while they load
    and again at the exit, would add a fifth to a short command.
    """
    gc.disable()
    call(sys.argv[1:])


def call(arguments: list[str]) -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # TOML reads such an escape back, too.
            stream.reconfigure(errors="backslashreplace")
    with warnings.catch_warnings():
        warnings.showwarning = _show_warning
        try:
            app(arguments, prog_name="jsarsa")
        except (ValueError, TypeError, OSError, ImportError) as error:
            say(" ".join([str(error), *getattr(error, "__notes__", ())]))
            sys.exit(1)
