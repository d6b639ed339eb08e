"""The text form of a grid world."""

import re
import reprlib
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from jsarsa.core.names import suggestion

MAX_GRID_CELLS = 16_000_000
MAX_MAP_CHARACTERS = 4 * MAX_GRID_CELLS
SETTINGS = (
    *("step_reward", "goal_reward", "pit_reward", "cliff_reward"),
    *("slip", "time_limit", "legend"),
)
GOALS = "G123456789"
KINDS = {"start": "S", "goal": "G", "floor": ".", "wall": "#", "pit": "H", "cliff": "C"}

_USUAL = {cell: cell for cell in "SHC.#" + GOALS} | {"F": "."}
_KEY = "S start, G or 1-9 goal, . or F floor, # wall, H pit, C cliff"
_EXAMPLE = "legend = % wall, space floor"
_SPELLED_OUT = {"space": " ", "comma": ","}
Row = tuple[int, int, str]
"""A row's line and first column, counted from 1, and its characters."""


def parse_map(given: Any, legend: Any = None) -> tuple[str, dict[str, Any]]:
    """Return a map's rows, in the usual characters and joined by newlines, and its settings.

    `given` is text, or a list of rows. `legend` takes the place of any in the text.
    """
    settings: dict[str, Any] = {}
    lines = _lines(given, settings) if isinstance(given, str) else None
    written = settings.pop("legend", None)
    meanings = _meanings(written if legend is None else legend)
    if lines is None:
        rows = _listed(given)
    else:
        rows = _aligned(lines) if " " in meanings else _stripped(lines)
    layout = _translated(rows, meanings)
    if "S" not in layout:
        raise ValueError("the map has no start; mark one with S")
    if not any(goal in layout for goal in GOALS):
        raise ValueError("the map has no goal; mark one with G")
    return layout, settings


def _lines(text: str, settings: dict[str, Any]) -> list[tuple[int, str]]:
    """Return the numbered lines that are not settings, and put those in `settings`."""
    if len(text) > MAX_MAP_CHARACTERS:
        raise ValueError(f"the map is longer than the limit of {MAX_MAP_CHARACTERS:,} characters")
    lines = []
    for number, line in enumerate(text.removeprefix("\ufeff").splitlines(), start=1):
        if "=" in line:
            _read_setting(line, number, settings)
        elif line:
            lines.append((number, line))
    return lines


def _stripped(lines: list[tuple[int, str]]) -> Iterator[Row]:
    for number, line in lines:
        if row := line.strip():
            yield number, len(line) - len(line.lstrip()) + 1, row


def _aligned(lines: list[tuple[int, str]]) -> Iterator[Row]:
    """Where a space is a cell, rows keep their places, and those that end early are filled."""
    rows = list(_stripped(lines))
    left = min((column for _, column, _ in rows), default=1)
    width = max((column + len(row) for _, column, row in rows), default=1) - left
    _check_cells(len(rows) * width, rows[-1][0] if rows else 1)
    for number, line in lines:
        if line.strip():
            yield number, left, line[left - 1 :].rstrip().ljust(width)
        elif rows and rows[0][0] < number < rows[-1][0] and len(line) >= left - 1 + width:
            raise ValueError(
                f"line {number} may be blank or a row of spaces; empty it, or draw it with ."
            )


def _listed(rows: Any) -> Iterator[Row]:
    if isinstance(rows, bytes | Mapping) or not np.iterable(rows):
        raise TypeError(f"a map must be text or a list of rows, got {reprlib.repr(rows)}")
    for number, row in enumerate(rows, start=1):
        cells = row.decode() if isinstance(row, bytes) else row
        if not isinstance(cells, str):
            cells = [x.decode() if isinstance(x, bytes) else str(x) for x in np.ravel(row).tolist()]
            if wrong := [cell for cell in cells if len(cell) != 1]:
                raise ValueError(f"line {number}: a cell is one character, got {wrong[0][:40]!r}")
        yield number, 1, "".join(cells).rstrip("\r\n")


def _meanings(legend: Any) -> dict[str, str]:
    """Return the usual character for each one that may appear. Case matters only between two."""
    if isinstance(legend, str):
        entries = [entry.split() for entry in legend.split(",") if entry.strip()]
        if wrong := [entry for entry in entries if len(entry) != 2]:
            raise ValueError(f"legend: cannot read {' '.join(wrong[0])[:40]!r}; write {_EXAMPLE}")
    elif legend is None or isinstance(legend, Mapping):
        entries = [[str(name), str(kind)] for name, kind in (legend or {}).items()]
    else:
        raise TypeError(f'legend must be like {{"%": "wall", " ": "floor"}}, got {legend!r}')
    own: dict[str, str] = {}
    for name, kind in entries:
        character = _SPELLED_OUT.get(name.lower(), name)
        if len(character) != 1:
            raise ValueError(f"legend: {name[:40]!r} is not one character; write {_EXAMPLE}")
        if kind.lower() not in KINDS:
            raise ValueError(f"legend: {kind[:40]!r} is not a cell; {suggestion(kind[:40], KINDS)}")
        if own.setdefault(character, KINDS[kind.lower()]) != KINDS[kind.lower()]:
            raise ValueError(f"legend: {character!r} has two meanings")
    usual, other_case = ({k.swapcase(): x for k, x in one.items()} for one in (_USUAL, own))
    return {k: x for k, x in (_USUAL | usual | other_case | own).items() if len(k) == 1}


def _translated(rows: Iterable[Row], meanings: dict[str, str]) -> str:
    unknown_cell, table = re.compile(f"[^{re.escape(''.join(meanings))}]"), str.maketrans(meanings)
    found: list[str] = []
    for number, column, row in rows:
        if not found:
            first_line, first_column = number, column
        if unknown := unknown_cell.search(row):
            raise ValueError(
                f"line {number}, column {column + unknown.start()}: {unknown[0]!r} is not a cell "
                f"({_KEY}); name others as in `{_EXAMPLE}`"
            )
        if found and len(row) != len(found[0]):
            raise ValueError(
                f"line {number}, column {first_column + min(len(row), len(found[0]))}: this row "
                f"has {len(row)} cells, but line {first_line} has {len(found[0])}"
            )
        found.append(row.translate(table))
        _check_cells(len(found) * len(row), number)
    return "\n".join(found)


def _check_cells(count: int, line: int) -> None:
    if count > MAX_GRID_CELLS:
        raise ValueError(f"line {line}: the limit is {MAX_GRID_CELLS:,} cells")


def _read_setting(line: str, number: int, settings: dict[str, Any]) -> None:
    written, _, value = line.partition("=")
    name = written.strip().lower()
    if name not in SETTINGS:
        hint = suggestion(name[:40], SETTINGS)
        raise ValueError(f"line {number}, column 1: {name[:40]!r} is not a setting; {hint}")
    if name in settings:
        raise ValueError(f"line {number}, column 1: {name} is set twice")
    try:
        settings[name] = value if name == "legend" else float(value)
    except ValueError:
        raise ValueError(
            f"line {number}, column {len(written) + 2}: {name} must be a number such as 0.5, "
            f"got {value.strip()[:40]!r}"
        ) from None


def cells(layout: str) -> np.ndarray:
    """Return a parsed layout as a `[rows, columns]` array of characters."""
    rows = layout.split("\n")
    return np.array(rows).view("U1").reshape(len(rows), -1)
