"""Reads a CSV of pixels, a block of rows at a time."""

import tempfile
import weakref
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from io import BytesIO
from itertools import islice
from typing import IO

import numpy as np

from cnnspec.data.readers.group_column import names_a_group
from cnnspec.data.readers.pixel_columns import Columns, find_columns
from cnnspec.data.readers.table import Table, TableRow, is_numeric, is_total
from cnnspec.data.samples import Array, ArraySamples, RawDataset, RawSplit, SplitName, rows_per_chunk
from cnnspec.data.stated import Stated
from cnnspec.data.storage import room_for
from cnnspec.shapes import square_picture
from cnnspec.text import listed, printable

_SMALL_FILE = 16 << 20

Block = tuple[list[int], Array, dict[int, list[str]]]
"""Line numbers, their pixels, and the cells of the other columns."""


class _Spool:
    """One split's parsed rows, set aside so that a large file is parsed once and never held whole."""

    def __init__(self, large: bool) -> None:
        self.file: IO[bytes] = tempfile.TemporaryFile(dir=room_for(0)) if large else BytesIO()  # noqa: SIM115
        weakref.finalize(self, self.file.close)
        self.starts: list[int] = []
        self.labels: list[TableRow] = []
        self.names: list[str] = []
        self.columns: dict[int, list[str]] = defaultdict(list)

    def add(self, pixels: Array) -> None:
        self.starts.append(self.file.tell())
        in_range = pixels.min() >= 0 and pixels.max() <= 255
        with np.errstate(over="ignore"):
            narrow = pixels.astype(np.uint8 if in_range else np.float32)
        np.save(self.file, narrow if np.array_equal(narrow, pixels) else pixels)

    def blocks(self) -> Iterator[Array]:
        for start in self.starts:
            self.file.seek(start)
            yield np.load(self.file, allow_pickle=False)


def read_pixel_table(table: Table, split: SplitName, stated: Stated) -> RawDataset:
    columns = find_columns(table, stated)
    spools: dict[SplitName, _Spool] = {}
    width = 0
    for lines, pixels, cells in _packed_blocks(table, columns) if columns.packed else _blocks(table, columns):
        width = pixels.shape[1]
        splits = [split] * len(lines)
        if columns.split is not None:
            splits = [
                table.split_in(columns.split, *row) for row in zip(lines, cells[columns.split], strict=True)
            ]
        for name in dict.fromkeys(splits):
            if name not in spools:
                spools[name] = _Spool(large=table.path.stat().st_size > _SMALL_FILE)
            rows = [row for row, each in enumerate(splits) if each == name]
            spools[name].add(pixels[rows])
            for index in sorted(cells.keys() - {*columns.labels, columns.split}):
                spools[name].columns[index] += [cells[index][row] for row in rows]
            for row in rows:
                if any(is_total(own[row]) for index, own in cells.items() if index not in columns.labels):
                    raise table.error(lines[row], "is a row of totals, not a sample; remove it")
                spools[name].labels.append((lines[row], [cells[index][row] for index in columns.labels]))
                spools[name].names.append(
                    f"{table.path.name}:{lines[row]}" if columns.id is None else cells[columns.id][row]
                )
    for line, own in (spool.labels[-1] for spool in spools.values()):
        if (
            own
            and is_total(own[0])
            and sum(label == own for each in spools.values() for _, label in each.labels) == 1
        ):
            raise table.error(line, "is a row of totals, not a sample; remove it")
    shape, heading = square_picture(width) or (width,), table.head[0]
    headings = [heading[index] for index in columns.pixels] if columns.header and not columns.packed else []

    pixels_in = (
        table.described(columns.pixels[:1], columns.header) if columns.packed else f"{width:,} columns"
    )
    reading = {"sample": f"{pixels_in} of {table.path.name}"}
    reading |= {"target": table.described(columns.labels, columns.header)} if columns.labels else {}
    reading |= {} if columns.split is None else {"split": table.described([columns.split], True)}

    def part(spool: _Spool) -> RawSplit:
        def chunks() -> Iterator[Array]:
            return (block.reshape(-1, *shape) for block in spool.blocks())

        samples = ArraySamples(
            table.path.name, len(spool.names), shape, np.dtype(np.float64), chunks, is_table=True
        )
        distinct = headings if len(set(headings)) == len(headings) else ()
        others = {heading[index]: cells for index, cells in spool.columns.items() if columns.header}
        named = [heading[index] for index in columns.labels if columns.header]
        return table.labelled(
            replace(samples, row_names=spool.names, headings=distinct), spool.labels, named, others
        )

    return RawDataset(
        {name: part(spool) for name, spool in spools.items()},
        _notes(table, columns, stated.target),
        source="table",
        reading=reading,
    )


def _notes(table: Table, columns: Columns, target: Sequence[str]) -> list[str]:
    if not columns.labels:
        return [f"{table.path.name} has no column of labels."]
    notes = []
    if not target and (not columns.header or table.label_column() is None):
        notes.append(f"The labels of {table.path.name} are read from column {columns.labels[0] + 1}.")
    used = {*columns.pixels, *columns.labels, columns.id, columns.split}
    if columns.header and (
        unused := [
            cell for i, cell in enumerate(table.head[0]) if cell and i not in used and not names_a_group(cell)
        ]
    ):
        notes.append(f"These columns of {table.path.name} are not used: {listed(unused)}.")
    return notes


def _blocks(table: Table, columns: Columns) -> Iterator[Block]:
    lines, pixels = table.lines(columns.header), set(columns.pixels)
    others = [index for index in range(table.width) if index not in pixels]
    while block := list(islice(lines, rows_per_chunk((table.width,)))):
        cells: dict[int, list[str]] = {index: [] for index in others}
        try:
            values = np.loadtxt(
                [line for _, line in block],
                np.float64,
                comments=None,
                delimiter=table.delimiter,
                converters={index: _collector(kept) for index, kept in cells.items()},
                quotechar='"',
                ndmin=2,
            )
        except ValueError:
            values = None
        if values is None or values.shape != (len(block), table.width):
            yield from _blocks_by_cell(table, columns, block[0][0])
            return
        yield [number for number, _ in block], values[:, columns.pixels], cells


def _collector(kept: list[str]) -> Callable[[str], int]:
    def collect(cell: str) -> int:
        kept.append(cell.strip().strip('"'))
        return 0

    return collect


def _blocks_by_cell(table: Table, columns: Columns, first_line: int) -> Iterator[Block]:
    """The slow way, which reads decimal commas and ragged ends, and names the cell that is wrong."""
    rows = (row for row in table.rows(columns.header) if row[0] >= first_line)
    while block := list(islice(rows, rows_per_chunk((table.width,), 16))):
        pixels = [_numbers(table, line, [cells[i] for i in columns.pixels]) for line, cells in block]
        yield _block(block, np.stack(pixels), columns)


def _packed_blocks(table: Table, columns: Columns) -> Iterator[Block]:
    rows, (column,) = table.rows(columns.header), columns.pixels
    width = len(table.head[columns.header][column].strip("[]").split())
    while block := list(islice(rows, rows_per_chunk((width,)))):
        packed = [cells[column].strip("[]") or "?" for _, cells in block]
        try:
            pixels = np.loadtxt(packed, np.float64, comments=None, ndmin=2)
        except ValueError:
            pixels = None
        if pixels is None or pixels.shape != (len(block), width):
            for (line, _), cell in zip(block, packed, strict=True):
                if len(cell.split()) != width:
                    raise table.error(line, f"has {len(cell.split())} pixels, but the first row has {width}")
            pixels = np.stack(
                [_numbers(table, row[0], cell.split()) for row, cell in zip(block, packed, strict=True)]
            )
        yield _block(block, pixels, columns)


def _block(rows: Sequence[tuple[int, list[str]]], pixels: Array, columns: Columns) -> Block:
    others = set(range(len(rows[0][1]))) - set(columns.pixels)
    return [line for line, _ in rows], pixels, {i: [cells[i] for _, cells in rows] for i in others}


def _numbers(table: Table, line: int, cells: list[str]) -> Array:
    try:
        return np.array([cell.replace(",", ".") for cell in cells], np.float64)
    except ValueError:
        place, cell = next((i, cell) for i, cell in enumerate(cells, 1) if not is_numeric(cell))
        found = f"has `{printable(cell[:40])}`" if cell else "has nothing"
        raise table.error(line, f"{found} where pixel {place} of {len(cells)} should be a number") from None
