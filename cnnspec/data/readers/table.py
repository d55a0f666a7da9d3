"""Finds the table in a CSV file: its delimiter, its first row, and what its headings mean."""

import csv
import gzip
import re
import unicodedata
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np

from cnnspec.data.images.reading import IMAGE_SUFFIXES
from cnnspec.data.numbers import FLAGS
from cnnspec.data.readers.listing import suffix_of
from cnnspec.data.readers.table_formats import OF_RECORDS, as_csv
from cnnspec.data.samples import Array, RawSplit, Samples, SplitName, split_named, words_of
from cnnspec.data.stated import NO_SPLIT
from cnnspec.errors import DataError
from cnnspec.text import listed, printable

TableRow = tuple[int, list[str]]
"""A line number and the cells."""
Columns = Mapping[str, Sequence[str]]

# In order of precedence: `label` wins over `category` where a table has both.
_LABEL_HEADINGS = (
    "label|labels",
    "tags|tag",
    "labelname|classname",
    "class|classes|target|y",
    "classid|labelid|classindex|classlabel",
    "choice|choices|category|emotion|digit|character|breed|species|diagnosis|dx",
)
_SPLIT_HEADINGS = (
    "usage|split|set|subset|dataset|partition|phase|mode|datasplit|splitname|"
    "isvalid|isval|istest|istrain|istraining"
)
_HEAD_ROWS = 50
_LONGEST_CELL = 1 << 26


class NoColumnError(DataError):
    """A table lacks a column that was asked for by its heading."""


def is_table(name: str) -> bool:
    return (
        name.lower()
        .removesuffix(".gz")
        .endswith((".csv", ".tsv", ".xlsx", ".xlsm", ".jsonl", ".ndjson", ".parquet"))
    )


def may_be_table(name: str) -> bool:
    return is_table(name) or name.lower().endswith((".txt", ".lst", ".list", ".json"))


def is_total(cell: str) -> bool:
    return cell.lower().rstrip(":") in ("total", "totals", "sum", "grand total", "subtotal")


def is_numeric(cell: str) -> bool:
    return re.fullmatch(r"[-+]?([0-9]+[.,]?[0-9]*|[.,][0-9]+)([eE][-+]?[0-9]+)?", cell) is not None


@dataclass(frozen=True)
class Table:
    path: Path
    delimiter: str
    first_line: int
    head: Sequence[list[str]]
    """The first rows, the header included if there is one, without empty columns at the right."""
    converted: Sequence[str] | None = field(default=None, repr=False)
    """Its lines as CSV, if the file is of another kind."""

    @property
    def width(self) -> int:
        return len(self.head[0])

    def lines(self, header: bool) -> Iterator[tuple[int, str]]:
        """Each line that has content, with its number."""
        blank = f' \t\r\n"\xa0{self.delimiter}'
        lines = islice(enumerate(self.converted or _lines(self.path), 1), self.first_line - 1 + header, None)
        return ((number, line) for number, line in lines if line.strip(blank) and not line.startswith("# "))

    def rows(self, header: bool) -> Iterator[TableRow]:
        """Each row, with exactly `width` cells."""
        rows = (row for row in _rows(self.path, self.delimiter, self.converted) if row[0] >= self.first_line)
        for number, cells in islice(rows, header, None):
            if any(cells[self.width :]):
                raise self.error(number, f"has {len(cells)} cells, but the first row has {self.width}")
            yield number, (cells + [""] * self.width)[: self.width]

    def error(self, line: int, problem: str) -> DataError:
        return DataError(f"{self.path}, line {self.shown(line)} {problem}")

    def shown(self, line: int) -> int:
        """As the file itself counts."""
        return line - (self.path.suffix.lower() in OF_RECORDS)

    def described(self, columns: Sequence[int], header: bool) -> str:
        names = (f"`{self.head[0][index]}`" if header else str(index + 1) for index in columns)
        return f"the column{'s' * (len(columns) > 1)} {listed(names)}"

    def heading(self, choices: str) -> int | None:
        """The one column whose heading is among `a|b|c`."""
        found = [i for i, cell in enumerate(self.head[0]) if re.fullmatch(choices, "".join(words_of(cell)))]
        if len(found) > 1:
            names = listed(self.head[0][index] for index in found)
            raise DataError(f"{self.path} has the columns {names}; keep the one that is meant")
        return found[0] if found else None

    def label_column(self) -> int | None:
        return next(
            (found for choices in _LABEL_HEADINGS if (found := self.heading(choices)) is not None), None
        )

    def split_column(self, stated: str | None = None) -> int | None:
        if stated:
            return None if stated == NO_SPLIT else self.named_columns([stated])[0]
        column = self.heading(_SPLIT_HEADINGS)
        if column is None or not any(self._split_of(column, row[column]) for row in self.head[1:]):
            return None
        return column

    def split_in(self, column: int, line: int, cell: str) -> SplitName:
        split = self._split_of(column, cell)
        if split is None:
            raise self.error(line, f"has the split `{printable(cell)}`; use train, validation or test")
        return split

    def _split_of(self, column: int, cell: str) -> SplitName | None:
        first, *rest = words_of(self.head[0][column]) or [""]
        if first == "is" and (named := split_named(rest[0] if rest else "")) and cell.lower() in FLAGS:
            return named if FLAGS[cell.lower()] else "test" if named == "train" else "train"
        return split_named(cell)

    def named_columns(self, names: Sequence[str]) -> list[int]:
        """By their headings. A name that is no heading may list several, with commas or spaces."""
        places = {"".join(words_of(cell)): index for index, cell in enumerate(self.head[0])}
        places |= {cell: index for index, cell in enumerate(self.head[0])}

        def place(name: str) -> int | None:
            return places.get(name, places.get("".join(words_of(name))))

        found = []
        for name in names:
            parts = [name] if place(name) is not None else re.split(r"\s*,\s*" if "," in name else " +", name)
            for part in parts:
                if (index := place(part)) is None:
                    raise NoColumnError(
                        f"{self.path} has no column `{printable(name)}`; it has {listed(self.head[0], 12)}"
                    )
                found.append(index)
        return list(dict.fromkeys(found))

    def labelled(
        self, samples: Samples, rows: Sequence[TableRow], headings: Sequence[str], columns: Columns
    ) -> RawSplit:
        """Each row has a sample's label cells. They stay text, except that a program's `3.0` is 3."""
        lines = [line for line, _ in rows]
        cells = [[unicodedata.normalize("NFC", cell) for cell in own] for _, own in rows]
        if not any(map(any, cells)):
            return RawSplit(samples, None, columns)
        labels, problem = np.array(cells), ""
        if labels.shape[1] == 1:
            distinct = {own[0]: line for line, own in zip(lines[::-1], cells[::-1], strict=True)}
            labels, problem = _whole_numbers(labels[:, 0], distinct), self._against_classes(distinct)
        return RawSplit(
            samples, labels, columns, str(self.path), headings, list(map(self.shown, lines)), problem
        )

    def _against_classes(self, first_lines: dict[str, int]) -> str:
        """`Cat` and `cat.` beside `cat` are slips, but `A` and `a` are different letters."""
        if "" in first_lines:
            return str(self.error(first_lines[""], "has no label; give it one, or remove the line"))
        seen: dict[str, str] = {}
        for label in sorted(first_lines, key=first_lines.__getitem__):
            plain = unicodedata.normalize("NFKC", label)
            earlier = seen.setdefault(plain.casefold().rstrip(".") if len(plain) > 2 else plain, label)
            if earlier != label:
                problem = (
                    f"has the label `{printable(label)}`, and line {self.shown(first_lines[earlier])} has "
                    f"`{printable(earlier)}`; spell them alike if they are one class, or more differently"
                )
                return str(self.error(first_lines[label], problem))
        return ""


def _whole_numbers(labels: Array, distinct: Iterable[str]) -> Array:
    if all(
        re.fullmatch(r"-?(0|[1-9][0-9]{0,15})(\.0+|,00?)?|-?[0-9]\.[0-9]+[eE]\+0[0-9]", c) for c in distinct
    ):
        numbers = np.char.replace(labels, ",", ".").astype(float)
        if (numbers == np.rint(numbers)).all() and np.abs(numbers).max() < 2**53:
            return numbers.astype(np.int64).astype(str)
    return labels


def open_table(path: Path) -> Table:
    """Takes the delimiter that gives the most rows one width, and skips any title above those rows."""
    csv.field_size_limit(max(csv.field_size_limit(), _LONGEST_CELL))
    best: tuple[tuple[bool, int, int], str, list[TableRow]] | None = None
    # The comma comes last, so that it loses a tie with a file that has decimal commas.
    converted = as_csv(path, partial(_lines, path))
    for delimiter in ";\t|," if converted is None else ",":
        rows = list(islice(_rows(path, delimiter, converted), _HEAD_ROWS))
        if not rows:
            continue
        width, count = max(Counter(len(cells) for _, cells in rows).items(), key=lambda item: item[::-1])
        merit = (width > 1, count, width)
        if best is None or merit[:2] > best[0][:2] or (merit > best[0] and best[0][2] == 2 and width > 4):
            best = (merit, delimiter, rows)
    if best is None:
        raise DataError(f"{path} is empty")
    (_, _, width), delimiter, rows = best
    if rows[0][1][0].startswith("<"):
        raise DataError(f"{path} is an HTML page, not a CSV file: its download failed; fetch it again")
    filled = [sum(map(bool, cells)) for _, cells in rows]
    usual = sorted(filled)[len(filled) // 2]
    start = next(i for i, count in enumerate(filled) if count > 1 or usual < 2 or _is_content(rows[i][1]))
    # Headings that span several columns stand above the real ones.
    first, *below = (cells for _, cells in rows[start : start + 3])
    if (
        len(below) == 2
        and 2 * filled[start] <= filled[start + 1]
        and not any(map(_is_value, [*first, *below[0]]))
    ):
        start += any(map(_is_value, below[1]))
    head = [cells for _, cells in rows[start:]]
    width = max(index + 1 for cells in head for index, cell in enumerate(cells[:width]) if cell or not index)
    width = max(width, *(index + 1 for index, cell in enumerate(head[0]) if cell))
    return Table(
        path, delimiter, rows[start][0], [(cells + [""] * width)[:width] for cells in head], converted
    )


def _is_value(cell: str) -> bool:
    return is_numeric(cell) or suffix_of(cell) in IMAGE_SUFFIXES


def _is_content(cells: Sequence[str]) -> bool:
    """Whether a row with one cell is a row of the table all the same, such as a file with no label."""
    return len(cells) > 1 and re.fullmatch(r"\S+\.(jpe?g|png)|label|class", "".join(cells), re.I) is not None


def _lines(path: Path) -> Iterator[str]:
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with opener(path, "rt", encoding="utf-8-sig") as file:
            for line in file:
                if "\0" in line:
                    raise UnicodeError
                yield line
    except UnicodeError:
        raise DataError(
            f"{path} is not UTF-8 text; save it again as "
            f"{'`CSV UTF-8`' if 'sv' in path.suffix.lower() else 'UTF-8'}"
        ) from None
    except (EOFError, zlib.error, gzip.BadGzipFile):
        raise DataError(f"{path} is damaged or cut short; download it again") from None


def _rows(path: Path, delimiter: str, converted: Sequence[str] | None) -> Iterator[TableRow]:
    reader = csv.reader(
        _lines(path) if converted is None else converted, delimiter=delimiter, skipinitialspace=True
    )
    number = 1
    try:
        for written in reader:
            cells = [cell.strip() for cell in written]
            if any(cells) and not cells[0].lower().startswith(("# ", "sep=")):
                yield number, cells
            number = reader.line_num + 1
    except csv.Error as error:
        raise DataError(f"{path}, line {number} cannot be read as CSV: {error}") from None
