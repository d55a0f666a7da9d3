"""What `predict` returns, and its forms as a table, JSON and CSV."""

import csv
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Protocol, TextIO, TypeVar

from cnnspec.text import amount, inert, printable


class Answer(Protocol):
    def to_json(self) -> dict[str, Any]: ...

    def cells(self) -> Sequence[str | float]: ...


Each = TypeVar("Each", bound=Answer)


class Answers(list[Each]):
    """One for each sample that could be read, in the order given."""

    def __init__(
        self,
        answers: Iterable[Each],
        headings: Sequence[str],
        unreadable: Mapping[str, str],
        notes: Sequence[str],
    ) -> None:
        super().__init__(answers)
        self.headings, self.unreadable, self.notes = headings, dict(unreadable), tuple(dict.fromkeys(notes))

    def to_json(self) -> list[dict[str, Any]]:
        return [each.to_json() for each in self]

    def write_csv(self, file: TextIO) -> None:
        rows = (self.headings, *(each.cells() for each in self))
        csv.writer(file, lineterminator="\n").writerows(map(inert, row) for row in rows)

    def shown(self, each: Each) -> Sequence[str | float]:
        """Its cells in the table, which may be fewer."""
        return each.cells()

    def table_lines(self) -> Iterator[str]:
        """Plain aligned lines: nothing is cut short, and ten thousand print at once."""
        rows = [
            [printable(cell) if isinstance(cell, str) else amount(cell) for cell in row]
            for row in (self.headings, *map(self.shown, self))
        ]
        widths = [max(map(len, column)) for column in zip(*rows, strict=False)]
        return ("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
