"""The text form of a grid world."""

import re
from typing import Any

import numpy as np

from jsarsa.core.names import suggestion

MAX_GRID_CELLS = 16_000_000
MAX_MAP_CHARACTERS = 4 * MAX_GRID_CELLS
SETTINGS = ("step_reward", "goal_reward", "pit_reward", "cliff_reward", "slip", "time_limit")
GOALS = "G123456789"

_LEGEND = "S start, G or 1-9 goal, . or F floor, # wall, H pit, C cliff"
_UNKNOWN_CELL = re.compile(r"[^SGFHCsgfhc1-9.#]")


def parse_map(text: str) -> tuple[str, dict[str, Any]]:
    """Return a map's rows, in upper case and joined by newlines, and its `name = number` lines."""
    if len(text) > MAX_MAP_CHARACTERS:
        raise ValueError(f"the map is longer than the limit of {MAX_MAP_CHARACTERS:,} characters")
    rows: list[str] = []
    settings: dict[str, Any] = {}
    for number, line in enumerate(text.removeprefix("\ufeff").splitlines(), start=1):
        if "=" in line:
            _read_setting(line, number, settings)
        elif row := line.strip():
            indent = len(line) - len(line.lstrip())
            if not rows:
                first_line, first_indent = number, indent
            if unknown := _UNKNOWN_CELL.search(row):
                column = indent + unknown.start() + 1
                raise ValueError(
                    f"line {number}, column {column}: {unknown[0]!r} is not a cell ({_LEGEND})"
                )
            if rows and len(row) != len(rows[0]):
                column = first_indent + min(len(row), len(rows[0])) + 1
                raise ValueError(
                    f"line {number}, column {column}: this row has {len(row)} cells, but line "
                    f"{first_line} has {len(rows[0])}"
                )
            rows.append(row.upper().replace("F", "."))
            if len(rows) * len(row) > MAX_GRID_CELLS:
                raise ValueError(f"line {number}: the limit is {MAX_GRID_CELLS:,} cells")
    layout = "\n".join(rows)
    if "S" not in layout:
        raise ValueError("the map has no start; mark one with S")
    if not any(goal in layout for goal in GOALS):
        raise ValueError("the map has no goal; mark one with G")
    return layout, settings


def _read_setting(line: str, number: int, settings: dict[str, Any]) -> None:
    written, _, value = line.partition("=")
    name = written.strip().lower()
    if name not in SETTINGS:
        hint = suggestion(name[:40], SETTINGS)
        raise ValueError(f"line {number}, column 1: {name[:40]!r} is not a setting; {hint}")
    if name in settings:
        raise ValueError(f"line {number}, column 1: {name} is set twice")
    try:
        settings[name] = float(value)
    except ValueError:
        raise ValueError(
            f"line {number}, column {len(written) + 2}: {name} must be a number such as 0.5, "
            f"got {value.strip()[:40]!r}"
        ) from None


def cells(layout: str) -> np.ndarray:
    """Return a parsed layout as a `[rows, columns]` array of characters."""
    rows = layout.split("\n")
    return np.array(rows).view("U1").reshape(len(rows), -1)
