"""The `jsarsa` command."""

import json
import sys
import tomllib
import warnings
from pathlib import Path
from typing import Annotated, Any

import jax
import platformdirs
import typer
import xarray as xr
from rich.console import Console
from rich.table import Table

from jsarsa.cli import report as reporting
from jsarsa.cli.execution import carry_out
from jsarsa.cli.folder import Folder
from jsarsa.cli.objects import Builder
from jsarsa.cli.study import Study, override, preset, presets, read_source
from jsarsa.training.archive import replacing
from jsarsa.training.checkpoints import load
from jsarsa.training.cluster import wait_for_all

CACHE_BYTES = 2**29
GRID_TYPES = ("GridWorld", "CliffWalking", "WindyGridWorld")

app = typer.Typer(
    help="Sarsa in JAX.", no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False
)

Stored = Annotated[Path, typer.Argument(help="A folder that `run` made.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print the summary as JSON.")]
Modules = Annotated[
    list[str] | None, typer.Option("--import", help="A module that the study may import.")
]
Distributed = Annotated[
    bool, typer.Option("--distributed", help="Join the other hosts of a SLURM job or TPU pod.")
]


@app.command("list")
def list_presets() -> None:
    """List the presets."""
    table = Table(box=None, show_header=False)
    for name, text in presets().items():
        table.add_row(name, reporting.printable(tomllib.loads(text)["description"]))
    Console().print(table)


@app.command()
def show(name: str) -> None:
    """Print a preset, to start an experiment file from."""
    typer.echo(preset(name), nl=False)


@app.command()
def run(
    source: Annotated[str, typer.Argument(help="A preset, a .toml experiment file or a text map.")],
    out: Annotated[
        Path | None, typer.Option(help="The folder for results; a new one in results/.")
    ] = None,
    changes: Annotated[
        list[str] | None, typer.Option("--set", help="Such as q.step_size=0.2.")
    ] = None,
    start: Annotated[
        Path | None, typer.Option(help="Train this finished study's agents further.")
    ] = None,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace the study in --out.")
    ] = False,
    as_json: AsJson = False,
    distributed: Distributed = False,
) -> None:
    """Train, store the results and report on them."""
    _prepare(distributed)
    settings, home = read_source(source), Path(source).parent
    for change in changes or []:
        override(settings, change)
    study = Study.build(settings, home, None)
    agents = None if start is None else _agents_to_start_from(Folder(start), study)
    if distributed and out is None:
        raise ValueError("--distributed needs --out, a folder that every host can read")
    folder = Folder.unused(Path(source).stem) if out is None else Folder(out)
    folder.check_free(overwrite)
    with folder.locked():
        folder.check_free(overwrite)  # Again, now that no other job can get in between.
        folder.create(study.resolved, agents)
        wait_for_all()
        _finish(study, folder, as_json)


@app.command()
def resume(
    path: Stored, modules: Modules = None, as_json: AsJson = False, distributed: Distributed = False
) -> None:
    """Finish a study from its last checkpoint."""
    _prepare(distributed)
    folder = Folder(path)
    study = _stored_study(folder, modules)
    with folder.locked():
        if folder.results.exists():
            _report(xr.load_dataset(folder.results, engine="h5netcdf"), folder, as_json)
        else:
            _finish(study, folder, as_json)


@app.command()
def report(path: Stored, as_json: AsJson = False) -> None:
    """Print a finished study's summary, and draw its figures again."""
    folder = Folder(path)
    folder.check_finished()
    with folder.locked():
        _report(xr.load_dataset(folder.results, engine="h5netcdf"), folder, as_json)


@app.command()
def evaluate(
    path: Stored,
    episodes: Annotated[int, typer.Option(min=1, help="Greedy episodes for each run.")] = 100,
    modules: Modules = None,
    as_json: AsJson = False,
) -> None:
    """Play a finished study's agents greedily. Its stored results stay as they are."""
    _prepare(False)
    folder = Folder(path)
    folder.check_finished()
    study = _stored_study(folder, modules)
    with folder.locked():
        _print(carry_out(study, folder, episodes), None, as_json)


def _prepare(distributed: bool) -> None:
    if distributed:
        jax.distributed.initialize()
    if jax.config.values["jax_compilation_cache_dir"] is None:
        jax.config.update("jax_compilation_cache_dir", platformdirs.user_cache_dir("jsarsa"))
        jax.config.update("jax_compilation_cache_max_size", CACHE_BYTES)
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)


def _stored_study(folder: Folder, modules: list[str] | None) -> Study:
    return Study.build(folder.read_settings(), Path(), modules or [])


def _agents_to_start_from(earlier: Folder, study: Study) -> bytes:
    earlier.check_finished()
    if study.sweep is not None or not earlier.agents.exists():
        raise ValueError("--start works from one setting to one setting, and not with a sweep")
    load(earlier.agents, study.agent, study.env.spec)
    return earlier.agents.read_bytes()


def _finish(study: Study, folder: Folder, as_json: bool) -> None:
    try:
        data = carry_out(study, folder)
    except KeyboardInterrupt:
        _say(f"stopped; continue with: jsarsa resume {folder.path}")
        raise
    if folder.writes:
        with replacing(folder.results) as draft:
            data.to_netcdf(draft, engine="h5netcdf")
        _report(data, folder, as_json)


def _report(data: xr.Dataset, folder: Folder, as_json: bool) -> None:
    if not folder.writes:
        return
    table = folder.read_settings()["env"]
    is_grid = "learned_values" in data and table["type"].partition(".")[0] in GRID_TYPES
    grid = Builder([]).build(table, "env")[0] if is_grid else None
    figures = reporting.write_report(data, grid, folder)
    _print(data, grid, as_json)
    if not as_json:
        saved = f"Saved in {folder.path}, with {', '.join(figure.name for figure in figures)}."
        Console().print(reporting.printable(saved), soft_wrap=True)


def _print(data: xr.Dataset, grid: Any, as_json: bool) -> None:
    if as_json:
        typer.echo(
            json.dumps(json.loads(reporting.summary(data).to_json(orient="records")), indent=2)
        )
    else:
        reporting.show(data, grid, Console(highlight=False))


def _say(message: Any) -> None:
    Console(stderr=True).print(reporting.printable(f"jsarsa: {message}"), soft_wrap=True)


def main(arguments: list[str] | None = None) -> None:
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *where, **more: _say(f"warning: {message}")
        try:
            app(arguments, prog_name="jsarsa")
        except (ValueError, TypeError, OSError, ImportError) as error:
            _say(error)
            sys.exit(1)
