"""Reading the text files that users write."""

from os import PathLike


def read_text(path: str | PathLike[str], limit: int) -> str:
    with open(path, encoding="utf-8-sig") as file:
        try:
            text = file.read(limit + 1)
        except UnicodeDecodeError:
            raise ValueError("the file is not UTF-8 text; save it with that encoding") from None
    if len(text) > limit:
        raise ValueError(f"the file is longer than the limit of {limit:,} characters")
    return text


def visible(text: object) -> str:
    """Spell out the characters that would not be shown, and that a terminal might act on."""
    return "".join(c if c.isprintable() or c == "\n" else repr(c)[1:-1] for c in str(text))
