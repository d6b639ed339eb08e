"""One setting of a stored study, as a `Result`."""

from collections.abc import Collection, Mapping
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from jsarsa.analysis.comparison import Comparison, best_points, ranked_by
from jsarsa.analysis.statistics import criterion, ranking, setting_paths
from jsarsa.analysis.words import value_name
from jsarsa.cli.execution import Execution
from jsarsa.cli.findings import read_findings
from jsarsa.cli.folder import Folder
from jsarsa.cli.study import UNNAMED, Study
from jsarsa.core.names import matching, suggestion
from jsarsa.studies.points import label_of
from jsarsa.training.result import Result


def open_study(
    path: str | PathLike[str],
    agent: str | None = None,
    setting: Mapping[str, Any] | None = None,
    *,
    modules: Collection[str] = (),
) -> Result:
    """Return the winner of a finished `jsarsa run`, or any other setting, as `train` would.

    Nothing is trained, and the folder is only read.

    Args:
        path: The study's folder.
        agent: The name of one of its `[agents]`; by default the winner.
        setting: Swept values by their paths, such as `{"q.step_size": 0.5}`. Any that are left
            out are at their best. Without it, a named agent's runs are the fresh ones.
        modules: Those of your own that the study may import.
    """
    folder, modules = Folder(Path(path)), [modules] if isinstance(modules, str) else modules
    folder.check_finished()
    study = Study.build(folder.read_settings(), Path(), modules)
    execution, found = Execution(study, folder, modules), read_findings(folder)
    if not isinstance(found, Comparison):
        if agent is not None:
            raise ValueError(f"{path} has no named agents; choose by its settings")
        return execution.result(UNNAMED, _best_of(found, setting or {}, *criterion(found)))
    name = found.winner if agent is None else agent
    if (known := name if name in found.tuning else matching(name, found.tuning)) is None:
        raise ValueError(f"no agent is called {name!r}; {suggestion(name, found.tuning)}")
    if not setting:
        return execution.result(known, best_points(found)[known], fresh=True)
    return execution.result(known, _best_of(found.tuning[known], setting, **ranked_by(found)))


def _best_of(data: xr.Dataset, setting: Mapping[str, Any], variable: str, lowest: bool) -> int:
    summary, order = ranking(data, variable, lowest=lowest)
    paths, like = setting_paths(data), summary["runs"]
    for given, value in setting.items():
        if (path := matching(given, paths)) is None:
            raise ValueError(f"the study did not sweep {given!r}; {suggestion(given, paths)}")
        tried = data[path].broadcast_like(like).transpose(*like.dims).values.ravel()[order]
        if not (
            same := np.array([_is_value(path, x, label_of(value)) for x in tried.tolist()])
        ).any():
            options = ", ".join(map(str, np.unique(tried)))
            raise ValueError(f"the study has no setting with {path} = {value}; it has {options}")
        order = order[same]
    return int(order[0])


def _is_value(path: str, label: Any, value: Any) -> bool:
    """A part goes by its label, such as `Greedy()`, or by the words of the report."""
    if not isinstance(label, str):
        return not isinstance(value, str) and bool(np.isclose(label, value, 1e-6, 0))
    names = label, label.removesuffix("()"), value_name(path, label)
    return matching(str(value), names) is not None
