"""Printing what users wrote."""

from typing import Any

from rich.console import Console
from rich.text import Text


def printable(text: Any) -> Text:
    """Return a user's text with nothing in it that a terminal or Rich would act on."""
    return Text("".join(c if c.isprintable() or c == "\n" else repr(c)[1:-1] for c in str(text)))


def say(message: Any) -> None:
    Console(stderr=True).print(printable(f"jsarsa: {message}"), soft_wrap=True)
