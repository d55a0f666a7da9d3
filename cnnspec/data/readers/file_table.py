"""Reads a CSV of file names and labels."""

import os
import unicodedata
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from cnnspec.data.images.reading import IMAGE_SUFFIXES
from cnnspec.data.readers.group_column import names_a_group
from cnnspec.data.readers.listing import Listing, suffix_of
from cnnspec.data.readers.pixel_columns import packed_column
from cnnspec.data.readers.table import Table, TableRow, is_numeric
from cnnspec.data.samples import ImageFiles, RawDataset, RawSplit, SplitName, split_named, words_of
from cnnspec.errors import DataError
from cnnspec.text import listed, printable

_WIDEST = 64
"""A table with more columns holds pixels, even if it names their files too."""


class ImageFinder:
    """Finds the image under `root` that a cell means, with or without its folder and extension."""

    def __init__(self, root: Path, listing: Callable[[], Listing]) -> None:
        self.root, self._listing = root, listing

    @cached_property
    def _by_stem(self) -> dict[str, list[str]]:
        index: dict[str, list[str]] = {}
        for name in self._listing().all_images():
            index.setdefault(_stem(name).rpartition("/")[2], []).append(name)
        return index

    def find(self, cell: str, table: Table, split: SplitName) -> list[str]:
        written = cell.replace("\\", "/")
        for folder in dict.fromkeys([table.path.parent, self.root]):
            if written and os.path.isfile(folder / written):  # noqa: PTH113 - Path raises on a very long cell
                path = folder / written
                return [str(path.relative_to(self.root) if path.is_relative_to(self.root) else path)]
        *folders, stem = _stem(written).split("/")
        names = self._by_stem.get(stem, [])
        preferences: list[Callable[[str], bool]] = [
            lambda name: f"/{_stem(name)}".endswith("/".join(["", *folders[-1:], stem])),
            lambda name: f"/{_stem(name)}".endswith("/".join(["", *folders[-2:], stem])),
            lambda name: suffix_of(name) == suffix_of(written),
            lambda name: split in map(split_named, name.split("/")[:-1]),
        ]
        # An image of the same name in another folder that the table knows of, or in another split, is not it.
        if folders and folders[-1] in self._folder_names:
            names = [name for name in names if preferences[0](name)]
        elif split in self._folder_splits:
            names = [name for name in names if preferences[3](name)] or [
                name for name in names if not any(map(split_named, name.split("/")[:-1]))
            ]
        for preferred in preferences:
            if len(names) > 1:
                names = [name for name in names if preferred(name)] or names
        return names

    @cached_property
    def _folder_names(self) -> set[str]:
        return {_stem(name) for folder in self._listing().walk() for name in folder.pictured}

    @cached_property
    def _folder_splits(self) -> set[SplitName | None]:
        return {split_named(name) for folder in self._listing().walk() for name in folder.pictured}


def _stem(name: str) -> str:
    name = unicodedata.normalize("NFC", name).casefold()
    return name.removesuffix(suffix_of(name)) if suffix_of(name) in IMAGE_SUFFIXES else name


def file_column(table: Table, finder: ImageFinder, split: SplitName) -> int | None:
    """The column that names image files, if this is such a table."""
    if table.width > _WIDEST or packed_column(table) is not None:
        return None
    rows = table.head[1:] or table.head
    columns = [[row[index] for row in rows] for index in range(table.width)]
    for index, cells in enumerate(columns):
        if 2 * sum(suffix_of(cell) in IMAGE_SUFFIXES for cell in cells) > len(cells):
            return index
    label = table.label_column()
    found = {
        index: sum(bool(finder.find(cell, table, split)) for cell in set(cells))
        for index, cells in enumerate(columns)
        # In a table of pixels no column of numbers is a name, and the folder need not be searched.
        if index != label
        and (table.width <= 4 or not is_numeric(cells[0]) or "id" in words_of(table.head[0][index]))
    }
    best = max(found, key=found.__getitem__, default=None)
    return best if best is not None and 2 * found[best] >= len(set(columns[best])) > len(rows) // 3 else None


def read_file_table(table: Table, column: int, finder: ImageFinder, split: SplitName) -> RawDataset:
    first = table.head[0]
    header = suffix_of(first[column]) not in IMAGE_SUFFIXES and not finder.find(first[column], table, split)
    if header and table.width == 2 and table.label_column() is None:
        header = first[1 - column] not in {row[1 - column] for _, row in table.rows(header=True)}
    rows = list(table.rows(header))
    split_column = table.split_column() if header else _unnamed_split_column(table, column)
    label_of = _label_reader(table, header, rows, {column, split_column})
    chosen: dict[SplitName, dict[str, tuple[int, str]]] = {}
    cells_on = dict(rows)
    others = [
        i for i in range(table.width) if header and i not in (column, split_column, table.label_column())
    ]
    missing = {}
    for line, cells in rows:
        own = split if split_column is None else table.split_in(split_column, line, cells[split_column])
        names, label = finder.find(cells[column], table, own), label_of(line, cells)
        if len(names) > 1:
            raise table.error(line, f"could mean any of {listed(names)}; give the folder and extension too")
        if not names:
            missing[cells[column] or "(no name)"] = f"missing; line {line} of {table.path.name} names it"
            continue
        earlier = chosen.setdefault(own, {}).setdefault(names[0], (line, label))
        if earlier[1] != label:
            raise table.error(
                line,
                f"labels {printable(names[0])} `{printable(label)}`, but line {earlier[0]} labels it "
                f"`{printable(earlier[1])}`. Multi-label data cannot be used; give each image one class",
            )
    if not chosen:
        raise DataError(
            f"none of the files that {table.path} names ({listed(missing, 3)}) is under {finder.root}; "
            "pass --data the folder that holds both it and the images"
        )
    parts = {
        name: RawSplit(
            ImageFiles(finder.root, list(files)),
            table.labels(list(files.values())),
            {first[index]: [cells_on[line][index] for line, _ in files.values()] for index in others},
        )
        for name, files in chosen.items()
    }
    unlabelled = all(part.labels is None for part in parts.values())
    return RawDataset(parts, [f"{table.path.name} has no column of labels."] if unlabelled else [], missing)


def with_columns(found: RawDataset, table: Table, column: int, finder: ImageFinder) -> RawDataset:
    """Images that class folders label, with what a table beside them says of each."""
    headings, parts = table.head[0], dict(found.parts)
    for split, part in found.parts.items():
        rows = {
            name: row for _, row in table.rows(header=True) for name in finder.find(row[column], table, split)
        }
        described = [rows.get(part.samples.name(index)) for index in range(len(part.samples))]
        columns = {
            heading: [row[index] if row else "" for row in described]
            for index, heading in enumerate(headings)
            if index != column and any(described)
        }
        parts[split] = replace(part, columns={**columns, **part.columns})
    return replace(found, parts=parts)


def _unnamed_split_column(table: Table, column: int) -> int | None:
    others = (index for index in range(table.width) if index != column and table.width > 2)
    return next((i for i in others if all(split_named(row[i]) for row in table.head)), None)


def _are_flags(rows: list[TableRow], columns: list[int]) -> bool:
    return {cells[i] for _, cells in rows for i in columns} <= {"0", "1", "0.0", "1.0"}


def _is_one_hot(rows: list[TableRow], columns: list[int]) -> bool:
    return _are_flags(rows, columns) and all(sum(float(cells[i]) for i in columns) == 1 for _, cells in rows)


def _label_reader(
    table: Table, header: bool, rows: list[TableRow], taken: set[int | None]
) -> Callable[[int, list[str]], str]:
    label = table.label_column() if header else None
    others = [index for index in range(table.width) if index not in taken]
    if label is None and len(others) > 1:
        others = [i for i in others if len({cells[i] for _, cells in rows}) < len(rows) or len(rows) < 3]
    # In a one-hot table, `person` is a class.
    if label is None and header and len(others) > 1 and not _is_one_hot(rows, others):
        others = [index for index in others if not names_a_group(table.head[0][index])] or others
    if label is None and len(others) == 1:
        label = others[0]
    if label is not None or not others:
        return lambda _, cells: "" if label is None else cells[label]
    if not header or not _are_flags(rows, others):
        names = listed(table.head[0][i] if header else f"column {i + 1}" for i in others)
        raise DataError(
            f"any of {names} could be the label in {table.path}; give its column the heading `label`"
        )

    def one_hot(line: int, cells: list[str]) -> str:
        marked = [table.head[0][index] for index in others if float(cells[index])]
        if len(marked) != 1:
            raise table.error(line, f"marks {len(marked)} classes. Multi-label data cannot be used; mark one")
        return marked[0]

    return one_hot
