"""Printing what users wrote."""

import textwrap
from typing import Any

from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.table import Table
from rich.text import Text

from jsarsa.core.text import visible


def printable(text: Any) -> Text:
    """Return a user's text with nothing in it that a terminal or Rich would act on."""
    return Text(visible(text))


def say(message: Any) -> None:
    Console(stderr=True).print(printable(f"jsarsa: {message}"), soft_wrap=True)


def print_columns(
    console: Console, labels: dict[str, list[Any]], numbers: dict[str, list[Any]]
) -> None:
    """Print a table, or as many as it takes for no number to wrap. Each repeats the `labels`."""

    def width(title: str, cells: list[Any]) -> int:
        return 2 + max(cell_len(str(x)) for x in (*title.split(), *cells))

    taken = min(sum(width(*column) for column in labels.items()), console.width // 2) + 2
    groups: list[dict[str, list[Any]]] = [{}]
    for title, cells in numbers.items():
        used = sum(width(*column) for column in groups[-1].items())
        groups += [{}] * (used > 0 and taken + used + width(title, cells) > console.width)
        groups[-1][title] = cells
    for group in groups:
        table = Table(box=box.SIMPLE_HEAD, padding=(0, 0, 0, 1))
        for title in labels:
            table.add_column(printable(title), overflow="fold")
        for title, cells in group.items():
            least = width(title, cells) - 2
            heading = printable(textwrap.fill(title, max(least, 1)))
            table.add_column(heading, min_width=least, no_wrap=True, justify="right")
        for row in zip(*labels.values(), *group.values(), strict=True):
            table.add_row(*(x if isinstance(x, Text) else printable(x) for x in row))
        console.print(table)
