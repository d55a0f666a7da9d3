"""Colour for the summary and for diagnostics, where a terminal will show it."""

import os
from collections.abc import Iterable
from typing import TextIO

from cnnspec.language.diagnostics import Diagnostic, Paint, unpainted

_STYLES = {
    "error": "1;31",
    "warning": "1;33",
    "frame": "1;34",
    "strong": "1",
    "faint": "2",
    "shape": "36",
    "count": "32",
}


def paint_for(stream: TextIO) -> Paint:
    wanted = os.environ.get("FORCE_COLOR") or (stream.isatty() and os.environ.get("TERM") != "dumb")
    return _coloured if wanted and not os.environ.get("NO_COLOR") else unpainted


def _coloured(role: str, text: str) -> str:
    return f"\x1b[{_STYLES[role]}m{text}\x1b[0m" if role in _STYLES else text


def write(text: str, stream: TextIO) -> None:
    """Prints, with plain stand-ins for the signs that the stream's encoding lacks."""
    encoding = stream.encoding or "utf-8"
    if not encoding.lower().startswith("utf"):
        text = (
            text.translate(str.maketrans("┌┬┐├┼┤└┴┘─│…", "+++++++++-|~")).replace("→", "->").replace("←", "<")
        )
    print(text.encode(encoding, "replace").decode(encoding), file=stream)


def print_diagnostics(diagnostics: Iterable[Diagnostic], stream: TextIO) -> None:
    paint = paint_for(stream)
    for diagnostic in diagnostics:
        write(diagnostic.render(paint) + "\n", stream)
