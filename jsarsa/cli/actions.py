"""What the commands on a study do. Importing this loads xarray and matplotlib."""

import json
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
import typer
from rich.console import Console

from jsarsa.analysis.comparison import Comparison
from jsarsa.analysis.summaries import summary
from jsarsa.cli import cache, terminal, watching
from jsarsa.cli.execution import Execution
from jsarsa.cli.findings import Findings, main_data, read_findings, write_findings
from jsarsa.cli.folder import Folder
from jsarsa.cli.growth import check_growth
from jsarsa.cli.objects import Builder
from jsarsa.cli.opening import open_study
from jsarsa.cli.pieces import Piece
from jsarsa.cli.report import write_report
from jsarsa.cli.sources import parsed, read_source, read_toml, with_changes
from jsarsa.cli.study import Study
from jsarsa.cli.text import printable, say
from jsarsa.execution.cluster import join_cluster, wait_for_all
from jsarsa.execution.placement import check_device
from jsarsa.storage.saving import load, save
from jsarsa.training.result import Result

GRID_TYPES = ("GridWorld", "CliffWalking", "WindyGridWorld")


class Choice(NamedTuple):
    """One setting of a stored study, as the command line names it."""

    agent: str | None
    setting: list[str]
    modules: list[str]

    def result(self, path: Path) -> Result:
        setting = dict(parsed(one, "--setting") for one in self.setting)
        return open_study(path, self.agent, setting, modules=self.modules)


def run(
    source: str,
    out: Path | None,
    changes: list[str],
    start: Path | None,
    choice: Choice,
    *,
    overwrite: bool,
    as_json: bool,
    device: str | None,
    distributed: bool,
) -> None:
    _prepare(distributed)
    device = check_device(device)
    study = Study.build(read_source(source, changes), Path(source).parent, None)
    if start is None and (choice.agent or choice.setting):
        raise ValueError("--agent and --setting choose from the study of --start; use --set")
    agents, stage = (None, 0) if start is None else _start_from(Folder(start), choice, study)
    if distributed and out is None:
        raise ValueError("--distributed needs --out, a folder that every host can read")
    folder = Folder.unused(Path(source).stem) if out is None else Folder(out)
    folder.check_free(overwrite)
    with folder.locked():
        folder.check_free(overwrite)  # Again, now that no other job can get in between.
        folder.begin(study.resolved, agents, stage)
        wait_for_all()
        try:
            _finish(study, folder, None, as_json, device)
        except ValueError, TypeError:
            if not folder.newest().results.exists():
                folder.newest().abandon()
            raise


def resume(
    path: Path,
    source: Path | None,
    changes: list[str],
    modules: list[str],
    *,
    as_json: bool,
    device: str | None,
    distributed: bool,
) -> None:
    _prepare(distributed)
    folder = Folder(path)
    with folder.opened():
        wait_for_all()
        newest = folder.newest()
        study = stored = _stored_study(newest, modules)
        if source is not None:
            study = Study.build(read_source(str(source), changes), source.parent, modules)
        elif changes or newest.growing.exists():
            settings = (
                read_toml(newest.growing) if newest.growing.exists() else newest.read_settings()
            )
            study = Study.build(with_changes(settings, changes), Path(), modules)
        if study.resolved != stored.resolved:
            check_growth(stored, study, started=newest.start.exists())
            if not (stored.compares or newest.piece_files()):
                Piece.whole(newest.checkpoints, stored).write(newest)
            wait_for_all()
            newest.write_toml(newest.growing, study.resolved)
        elif newest.writes:
            newest.growing.unlink(missing_ok=True)
        wait_for_all()
        try:
            _finish(study, folder, modules, as_json, device)
        except ValueError, TypeError:
            if changes or source is not None:
                newest.growing.unlink(missing_ok=True)
            raise


def report(path: Path, *, as_json: bool) -> None:
    folder = Folder(path)
    with folder.opened():
        folder.check_finished()
        _report(read_findings(folder), folder, as_json)


def evaluate(
    path: Path, episodes: int, modules: list[str], *, as_json: bool, device: str | None
) -> None:
    _prepare(False)
    folder = Folder(path)
    with folder.opened():
        folder.check_finished()
        execution = Execution(_stored_study(folder, modules), folder, modules, check_device(device))
        found = read_findings(folder)
        data = main_data(found).assign(execution.evaluation(found, episodes))
        found = Comparison(data, found.tuning) if isinstance(found, Comparison) else data
        _print(found, _summary(found), None, as_json)


def watch(path: Path, choice: Choice, gif: Path | None, learning: bool, **options: Any) -> None:
    _prepare(False)
    result = choice.result(path)
    if learning:
        watching.watch_learning(result, Folder(path), gif or path / "learning.gif", options["run"])
    else:
        watching.watch(result, gif or path / "episode.gif", **options)


def values(path: Path, choice: Choice, run: int) -> None:
    _prepare(False)
    watching.print_values(choice.result(path), run)


def _prepare(distributed: bool) -> None:
    if distributed:
        join_cluster()
    cache.enable()


def _stored_study(folder: Folder, modules: list[str]) -> Study:
    return Study.build(folder.read_settings(), Path(), modules)


def _start_from(earlier: Folder, choice: Choice, study: Study) -> tuple[bytes, int]:
    """Return the agents of an earlier study, and the stage that follows it."""
    earlier.check_finished()
    if not study.is_single:
        raise ValueError("--start trains one setting further, and this study has several")
    with tempfile.TemporaryDirectory() as scratch:
        file = earlier.agents
        if choice.agent or choice.setting or not file.exists():
            save(file := Path(scratch, file.name), choice.result(earlier.path).state)
        load(file, study.agent, study.env.spec)
        return file.read_bytes(), earlier.stage + 1


def _finish(
    study: Study, folder: Folder, modules: list[str] | None, as_json: bool, device: str | None
) -> None:
    """Carry out the folder's newest study, which only then replaces any earlier one."""
    newest = folder.newest()
    growing = newest.growing.exists()
    if newest.results.exists() and not growing:
        found = read_findings(newest)
    else:
        try:
            found = Execution(study, newest, modules, check_device(device)).carry_out()
        except KeyboardInterrupt:
            say(f"stopped; continue with: jsarsa resume {folder.path}")
            raise
        if newest.writes:
            write_findings(found, newest)
        if newest.writes and growing:
            newest.finish_growing(keep_agents=study.is_single)
    wait_for_all()
    folder.adopt(newest)
    _report(found, folder, as_json)


def _summary(found: Findings) -> pd.DataFrame:
    return found.table() if isinstance(found, Comparison) else summary(found)


def _report(found: Findings, folder: Folder, as_json: bool) -> None:
    if not folder.writes:
        return
    table, data, frame = folder.read_settings()["env"], main_data(found), _summary(found)
    is_grid = "learned_values" in data and table["type"].partition(".")[0] in GRID_TYPES
    grid = Builder([]).build(table, "env")[0] if is_grid else None
    files = write_report(found, frame, grid, folder)
    _print(found, frame, grid, as_json)
    if not as_json:
        saved = f"Saved in {folder.path}, with {', '.join(files)}."
        place = f"Trained on {data.attrs['device']}. " if "device" in data.attrs else ""
        Console().print(printable(place + saved), soft_wrap=True)


def _print(found: Findings, frame: pd.DataFrame, grid: Any, as_json: bool) -> None:
    if as_json:
        typer.echo(json.dumps(json.loads(frame.to_json(orient="records")), indent=2))
    else:
        terminal.show(found, frame, grid, Console(highlight=False))
