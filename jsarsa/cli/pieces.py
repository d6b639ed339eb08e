"""The jobs that a study is made of. Runs and settings that are added later are further jobs."""

import dataclasses
from collections.abc import Callable, Collection, Hashable, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np
import xarray as xr

from jsarsa.analysis.statistics import fresh_key
from jsarsa.cli.folder import PIECE, Folder
from jsarsa.cli.growth import marks
from jsarsa.cli.sources import read_toml
from jsarsa.cli.study import UNNAMED, Study
from jsarsa.studies.points import expand, labelled_points


@dataclasses.dataclass(frozen=True)
class Piece:
    """Some `runs` of some `points` of one agent in `study`, with their checkpoints in `place`."""

    place: Path
    study: Study
    name: str
    points: Sequence[int]
    runs: range
    fresh: bool = False

    @classmethod
    def whole(cls, place: Path, study: Study) -> Piece:
        points = range(len(expand(study.entries[UNNAMED].settings)))
        return cls(place, study, UNNAMED, points, range(study.options["runs"]))

    @property
    def arguments(self) -> tuple[Any, Any, jax.Array, list[dict[str, Any]]]:
        """The agent, environment, key and settings of its sweep."""
        entry, key = self.study.entries[self.name], self.study.key
        every = expand(entry.settings)
        points = [every[index] for index in self.points]
        return entry.agent, self.study.env, fresh_key(key) if self.fresh else key, points

    def write(self, folder: Folder) -> None:
        about = {"name": self.name, "points": list(self.points), "fresh": self.fresh}
        about |= {"runs": [self.runs.start, self.runs.stop], "study": self.study.resolved}
        folder.write_toml(self.place / PIECE, about)


type Placed = tuple[Piece, dict[int, int]]
"""A piece, and its row for each place among the wanted points that it holds."""


class Pieces:
    """A study that has never grown, and compares nothing, is one piece that needs no record."""

    def __init__(self, study: Study, folder: Folder, modules: Collection[str] | None) -> None:
        self.study, self.folder, self.stored = study, folder, []
        built = [study]
        for file in folder.piece_files():
            about = read_toml(file)
            earlier = next((one for one in built if one.resolved == about["study"]), None)
            built.append(earlier := earlier or Study.build(about["study"], Path(), modules))
            rest = about["name"], about["points"], range(*about["runs"]), about["fresh"]
            self.stored.append(Piece(file.parent, earlier, *rest))
        if not (self.stored or study.compares):
            self.stored.append(Piece.whole(folder.checkpoints, study))

    def covering(self, name: str, wanted: Sequence[int], *, fresh: bool, add: bool) -> list[Placed]:
        """Return pieces that hold each run of the `wanted` points once. `add` allows new ones."""
        runs, found = self.study.options["runs"], []
        done, own = np.zeros(len(wanted), int), marks(self.study, name)
        places: dict[Hashable, list[int]] = {}
        for place, index in enumerate(wanted):
            places.setdefault(own[index], []).append(place)
        for piece in self.stored:
            if (piece.name, piece.fresh) != (name, fresh) or piece.runs.stop > runs:
                continue
            theirs = own if piece.study is self.study else marks(piece.study, name)
            rows = {
                place: row
                for row, index in enumerate(piece.points)
                for place in places.get(theirs[index], ())
                if done[place] == piece.runs.start
            }
            done[list(rows)] = piece.runs.stop
            found += [(piece, rows)] * bool(rows)
        for first in np.unique(done[done < runs]).tolist():
            if not add:
                raise ValueError(
                    f"the checkpoints of {self.folder.path}, with its agents, are gone"
                )
            lacking = np.flatnonzero(done == first).tolist()
            folder = self.folder.piece_place([one.place for one in self.stored])
            points = [wanted[index] for index in lacking]
            piece = Piece(folder, self.study, name, points, range(first, runs), fresh)
            piece.write(self.folder)
            self.stored.append(piece)
            found.append((piece, {place: row for row, place in enumerate(lacking)}))
        return found

    def gathered(
        self, work: Callable[[Piece], xr.Dataset], name: str, best: int | None, *, add: bool
    ) -> xr.Dataset:
        """Join what `work` gives, along `point`, for a sweep or for its `best` on fresh streams."""
        settings = self.study.entries[name].settings
        settings = settings if best is None else [expand(settings)[best]]
        points, axes, labels = labelled_points(settings)
        wanted = range(len(points)) if best is None else [best]
        placed = self.covering(name, wanted, fresh=best is not None, add=add)
        parts = [(work(piece), piece.runs, rows) for piece, rows in placed]
        return _joined(parts, axes | {"run": self.study.options["runs"]}, labels)


def _joined(
    parts: list[tuple[xr.Dataset, range, dict[int, int]]], axes: dict[str, int], labels: Any
) -> xr.Dataset:
    shape = int(np.prod(list(axes.values())[:-1])), axes["run"]
    columns: dict[Hashable, Any] = {}
    coordinates = labels | {"run": np.arange(axes["run"])}
    for data, runs, rows in parts:
        for name, part in data.items():
            values, own_axes = part.values, part.dims[2:]
            coordinates |= {axis: data[axis].values for axis in own_axes if axis in data.coords}
            if values.shape[:2] == shape and len(parts) == 1 and list(rows) == list(rows.values()):
                columns[name] = own_axes, values  # No copy of what may be large.
                continue
            if name not in columns:
                blank = np.nan if values.dtype.kind == "f" else 0
                columns[name] = own_axes, np.full(shape + values.shape[2:], blank, values.dtype)
            for place, row in rows.items():
                columns[name][1][place, runs.start : runs.stop] = values[row]
    variables = {
        name: ((*axes, *own_axes), values.reshape(*axes.values(), *values.shape[2:]))
        for name, (own_axes, values) in columns.items()
    }
    devices = dict.fromkeys(data.attrs["device"] for data, *_ in parts if "device" in data.attrs)
    attributes = parts[0][0].attrs | ({"device": " and ".join(devices)} if devices else {})
    return xr.Dataset(variables, coordinates, attributes)
