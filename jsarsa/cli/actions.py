"""What the commands on a study do. Importing this loads xarray and matplotlib."""

import json
from pathlib import Path
from typing import Any

import typer
import xarray as xr
from rich.console import Console

from jsarsa.cli import cache, terminal
from jsarsa.cli.execution import carry_out, play_stored
from jsarsa.cli.folder import Folder
from jsarsa.cli.objects import Builder
from jsarsa.cli.report import write_report
from jsarsa.cli.sources import read_source
from jsarsa.cli.study import Study
from jsarsa.cli.summary import summary
from jsarsa.cli.text import printable, say
from jsarsa.execution.cluster import join_cluster, wait_for_all
from jsarsa.execution.placement import check_device
from jsarsa.storage.files import replacing
from jsarsa.storage.saving import load

GRID_TYPES = ("GridWorld", "CliffWalking", "WindyGridWorld")


def run(
    source: str,
    out: Path | None,
    changes: list[str],
    start: Path | None,
    *,
    overwrite: bool,
    as_json: bool,
    device: str | None,
    distributed: bool,
) -> None:
    _prepare(distributed)
    device = check_device(device)
    study = Study.build(read_source(source, changes), Path(source).parent, None)
    agents, stage = (None, 0) if start is None else _start_from(Folder(start), study)
    if distributed and out is None:
        raise ValueError("--distributed needs --out, a folder that every host can read")
    folder = Folder.unused(Path(source).stem) if out is None else Folder(out)
    folder.check_free(overwrite)
    with folder.locked():
        folder.check_free(overwrite)  # Again, now that no other job can get in between.
        folder.begin(study.resolved, agents, stage)
        wait_for_all()
        try:
            _finish(study, folder, as_json, device)
        except ValueError, TypeError:
            if not folder.newest().results.exists():
                folder.newest().abandon()
            raise


def resume(
    path: Path, modules: list[str], *, as_json: bool, device: str | None, distributed: bool
) -> None:
    _prepare(distributed)
    folder = Folder(path)
    with folder.opened():
        wait_for_all()
        _finish(_stored_study(folder.newest(), modules), folder, as_json, device)


def report(path: Path, *, as_json: bool) -> None:
    folder = Folder(path)
    with folder.opened():
        folder.check_finished()
        _report(_stored_results(folder), folder, as_json)


def evaluate(
    path: Path, episodes: int, modules: list[str], *, as_json: bool, device: str | None
) -> None:
    _prepare(False)
    folder = Folder(path)
    with folder.opened():
        folder.check_finished()
        data = _stored_results(folder).drop_vars(["evaluation", "evaluation_cut"], errors="ignore")
        played = play_stored(_stored_study(folder, modules), folder, episodes, check_device(device))
        _print(data.assign(played), None, as_json)


def _prepare(distributed: bool) -> None:
    if distributed:
        join_cluster()
    cache.enable()


def _stored_results(folder: Folder) -> xr.Dataset:
    return xr.load_dataset(folder.results, engine="h5netcdf")


def _stored_study(folder: Folder, modules: list[str]) -> Study:
    return Study.build(folder.read_settings(), Path(), modules)


def _start_from(earlier: Folder, study: Study) -> tuple[bytes, int]:
    """Return the agents of an earlier study, and the stage that follows it."""
    earlier.check_finished()
    if study.sweep is not None or not earlier.agents.exists():
        raise ValueError("--start works from one setting to one setting, and not with a sweep")
    load(earlier.agents, study.agent, study.env.spec)
    return earlier.agents.read_bytes(), earlier.stage + 1


def _finish(study: Study, folder: Folder, as_json: bool, device: str | None) -> None:
    """Carry out the folder's newest study, which only then replaces any earlier one."""
    newest = folder.newest()
    if newest.results.exists():
        data = _stored_results(newest)
    else:
        try:
            data = carry_out(study, newest, check_device(device))
        except KeyboardInterrupt:
            say(f"stopped; continue with: jsarsa resume {folder.path}")
            raise
        if newest.writes:
            with replacing(newest.results) as draft:
                data.to_netcdf(draft, engine="h5netcdf")
    wait_for_all()
    folder.adopt(newest)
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
        place = f"Trained on {data.attrs['device']}. " if "device" in data.attrs else ""
        Console().print(printable(place + saved), soft_wrap=True)


def _print(data: xr.Dataset, grid: Any, as_json: bool) -> None:
    if as_json:
        typer.echo(json.dumps(json.loads(summary(data).to_json(orient="records")), indent=2))
    else:
        terminal.show(data, grid, Console(highlight=False))
