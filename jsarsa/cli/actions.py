"""What the commands on a study do. Importing this loads xarray and matplotlib."""

import json
from pathlib import Path
from typing import Any

import jax
import platformdirs
import typer
import xarray as xr
from rich.console import Console

from jsarsa.cli import terminal
from jsarsa.cli.execution import carry_out
from jsarsa.cli.folder import Folder
from jsarsa.cli.objects import Builder
from jsarsa.cli.report import write_report
from jsarsa.cli.sources import override, read_source
from jsarsa.cli.study import Study
from jsarsa.cli.summary import summary
from jsarsa.cli.text import printable, say
from jsarsa.training.archive import replacing
from jsarsa.training.cluster import wait_for_all
from jsarsa.training.saving import load

CACHE_BYTES = 2**29
GRID_TYPES = ("GridWorld", "CliffWalking", "WindyGridWorld")


def run(
    source: str,
    out: Path | None,
    changes: list[str],
    start: Path | None,
    *,
    overwrite: bool,
    as_json: bool,
    distributed: bool,
) -> None:
    _prepare(distributed)
    settings, home = read_source(source), Path(source).parent
    for change in changes:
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


def resume(path: Path, modules: list[str], *, as_json: bool, distributed: bool) -> None:
    _prepare(distributed)
    folder = Folder(path)
    study = _stored_study(folder, modules)
    with folder.locked():
        if folder.results.exists():
            _report(xr.load_dataset(folder.results, engine="h5netcdf"), folder, as_json)
        else:
            _finish(study, folder, as_json)


def report(path: Path, *, as_json: bool) -> None:
    folder = Folder(path)
    folder.check_finished()
    with folder.locked():
        _report(xr.load_dataset(folder.results, engine="h5netcdf"), folder, as_json)


def evaluate(path: Path, episodes: int, modules: list[str], *, as_json: bool) -> None:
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


def _stored_study(folder: Folder, modules: list[str]) -> Study:
    return Study.build(folder.read_settings(), Path(), modules)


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
        say(f"stopped; continue with: jsarsa resume {folder.path}")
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
    figures = write_report(data, grid, folder)
    _print(data, grid, as_json)
    if not as_json:
        saved = f"Saved in {folder.path}, with {', '.join(figure.name for figure in figures)}."
        Console().print(printable(saved), soft_wrap=True)


def _print(data: xr.Dataset, grid: Any, as_json: bool) -> None:
    if as_json:
        typer.echo(json.dumps(json.loads(summary(data).to_json(orient="records")), indent=2))
    else:
        terminal.show(data, grid, Console(highlight=False))
