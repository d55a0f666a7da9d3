"""Phrases that the messages about data share."""

from collections.abc import Iterable


def counted(count: int, noun: str, plural: str = "") -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def listed(names: Iterable[str], most: int = 5) -> str:
    every = [printable(name) for name in names]
    rest = f" and {len(every) - most:,} more" if len(every) > most else ""
    return ", ".join(every[:most]) + rest


def printable(text: str) -> str:
    """Control characters and undecodable bytes in a name, as escapes that a terminal or page shows safely."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)
