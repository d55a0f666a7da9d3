"""A spec's text, and places in it."""

import re
from bisect import bisect_right
from functools import cached_property
from typing import BinaryIO, NamedTuple

from cnnspec.errors import CnnspecError
from cnnspec.language.limits import MAX_CHARACTERS


class Source:
    """A spec's text, and the file name that its diagnostics show."""

    def __init__(self, text: str, name: str = "<spec>") -> None:
        self.text = re.sub("\r(?!\n)", "\n", text.removeprefix("\ufeff"))
        self.name = name

    @cached_property
    def line_starts(self) -> list[int]:
        return [0, *(newline.end() for newline in re.finditer("\n", self.text))]

    def position(self, offset: int) -> tuple[int, int]:
        """Line and column, both counted from 1, the column in characters."""
        line = bisect_right(self.line_starts, offset)
        return line, offset - self.line_starts[line - 1] + 1

    def line_text(self, line: int) -> str:
        start = self.line_starts[line - 1]
        end = self.line_starts[line] if line < len(self.line_starts) else len(self.text)
        return self.text[start:end].rstrip("\r\n")


class Span(NamedTuple):
    """The characters `source.text[start:end]`."""

    source: Source
    start: int
    end: int

    @property
    def text(self) -> str:
        return self.source.text[self.start : self.end]

    @property
    def line(self) -> int:
        return self.source.position(self.start)[0]

    @property
    def column(self) -> int:
        return self.source.position(self.start)[1]

    @property
    def end_line(self) -> int:
        return self.source.position(self.end)[0]

    @property
    def after(self) -> "Span":
        """The empty span at this one's end, where an edit can insert text."""
        return Span(self.source, self.end, self.end)

    def to(self, last: "Span") -> "Span":
        return Span(self.source, self.start, last.end)

    def covers(self, other: "Span") -> bool:
        return self.source is other.source and self.start <= other.start and other.end <= self.end


class UnreadableSpecError(CnnspecError):
    """A spec's file cannot be read, is too large, or is not UTF-8 text."""


def read_source(stream: BinaryIO, name: str) -> Source:
    most_bytes = 4 * MAX_CHARACTERS
    content = stream.read(most_bytes + 1)
    if len(content) > most_bytes:
        raise UnreadableSpecError(f"{name} is too large: a spec has at most {MAX_CHARACTERS:,} characters")
    try:
        return Source(content.decode("utf-8"), name)
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise UnreadableSpecError(f"{name} is not UTF-8 text (line {line}): save it as UTF-8") from None
