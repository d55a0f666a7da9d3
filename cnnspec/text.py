"""Phrases that messages share."""

import re
from collections.abc import Iterable, Mapping

_LONGEST_QUOTE = 40
_NUMBER = re.compile(r"[-+]?[\d.]+(e[-+]?\d+)?", re.IGNORECASE)


def counted(count: int, noun: str, plural: str = "") -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def listed(names: Iterable[str], most: int = 5) -> str:
    """Users' names, such as `a, b and 3 more`."""
    every = [printable(name) for name in names]
    rest = f" and {len(every) - most:,} more" if len(every) > most else ""
    return ", ".join(every[:most]) + rest


def quoted(text: str) -> str:
    return f"`{shortened(text, _LONGEST_QUOTE + 1)}`"


def quoted_list(words: Iterable[str], last: str = "or") -> str:
    """Words of the language, each in backticks, with `last` before the last one."""
    *others, final = [f"`{word}`" for word in words]
    return f"{', '.join(others)} {last} {final}" if others else final


def shortened(text: str, most: int) -> str:
    return text if len(text) <= most else text[: most - 1] + "…"


def printable(text: str, same_length: bool = False) -> str:
    """Text that is safe on a terminal: control characters and undecodable bytes become escapes.

    With `same_length` each becomes one character, so that a caret under the text still points right.
    """
    if text.isprintable():
        return text
    if same_length:
        return "".join(c if c.isprintable() else " " if c.isspace() else "\ufffd" for c in text)
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def byte_size(count: float) -> str:
    """In powers of 1,000, as `assert memory < 2G` counts."""
    for unit in ("B", "kB", "MB", "GB"):
        if count < 999.5:
            return f"{count:.3g} {unit}"
        count /= 1000
    return f"{count:,.1f} TB"


def inert(cell: object) -> object:
    """A CSV cell that stays text: a spreadsheet would run one that starts like a formula."""
    if not isinstance(cell, str):
        return cell
    text = printable(cell)
    is_formula = text.lstrip().startswith(("=", "+", "-", "@")) and not _NUMBER.fullmatch(text)
    return f"'{text}" if is_formula else text


def with_reasons(problems: Mapping[str, str], most: int = 5) -> str:
    return listed((f"{name} ({reason})" for name, reason in problems.items()), most)


def amount(value: float) -> str:
    """In any unit, with four digits or all those before the point."""
    return f"{value:,.0f}" if 999.5 <= abs(value) < 1e12 else f"{value:.4g}"
