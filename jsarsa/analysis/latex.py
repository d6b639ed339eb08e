"""Tables that pdfLaTeX sets with no package."""

import re
import unicodedata
from collections.abc import Sequence

from jsarsa.core.text import visible

_ESCAPES = {character: "\\" + character for character in "$%&#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "\n": " ",
    "λ": r"$\lambda$",
    "ε": r"$\varepsilon$",
}
_GREEK = "αβγδζηθικμνξπρστυφχψω"


def as_text(text: str) -> str:
    def escaped(character: str) -> str:
        if character in _GREEK:
            return f"$\\{unicodedata.name(character).split()[-1].lower()}$"
        return _ESCAPES.get(character, character)

    # In braces, as a row that starts with [ or * would change the line break before it.
    return "{" + re.sub("-(?=-)", "-{}", "".join(map(escaped, visible(text)))) + "}"


def tabular(alignment: str, header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    """The cells are LaTeX already."""
    first, *lines = (" & ".join(row) + r" \\" for row in (header, *rows))
    begin, rule = rf"\begin{{tabular}}{{{alignment}}}", r"\hline"
    return "\n".join([begin, rule, first, rule, *lines, rule, r"\end{tabular}", ""])
