"""Matching the names that users type."""

import difflib
from collections.abc import Iterable


def suggestion(name: str, known: Iterable[str]) -> str:
    """Return the end of a message about an unknown name."""
    by_lower_case = {option.lower(): option for option in known}
    if nearest := difflib.get_close_matches(name.lower(), by_lower_case, n=1):
        return f"did you mean {by_lower_case[nearest[0]]!r}?"
    return f"choose from {', '.join(by_lower_case.values()) or 'nothing'}"


def matching(name: str, names: Iterable[str]) -> str | None:
    """Find a name in any letter case; `lambda` finds `lambda_`."""
    wanted = name.lower().rstrip("_")
    return next((known for known in names if known.lower().rstrip("_") == wanted), None)
