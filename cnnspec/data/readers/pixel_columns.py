"""Works out which columns of a CSV of pixels are the label, the id and the pixels."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from cnnspec.data.readers.group_column import names_a_group
from cnnspec.data.readers.table import Table, is_numeric
from cnnspec.data.samples import Array, words_of
from cnnspec.data.stated import NO_SPLIT, Stated
from cnnspec.errors import DataError
from cnnspec.shapes import square_picture
from cnnspec.text import listed

_ID_WORDS = {
    "id",
    "index",
    "idx",
    "unnamed",
    "row",
    "no",
    "file",
    "filename",
    "name",
    "path",
    "imageid",
    "uid",
}
_FEWEST_PIXELS = 4
_NAME_IT = "name it with `--target`, or give its column the heading `label`"
_NEEDS_HEADER = "add a header row that calls the label's column `label`, and any id's `id`"


@dataclass(frozen=True)
class Columns:
    header: bool
    pixels: list[int]
    packed: bool = False
    """All of a row's pixels are in one cell, with spaces between them."""
    labels: Sequence[int] = ()
    id: int | None = None
    split: int | None = None


def packed_column(table: Table) -> int | None:
    # A list of numbered tags is no picture, since its length varies.
    lengths = [{len(row[index].split()) for row in table.head[1:]} for index in range(table.width)]
    cells = (
        cell.strip("[]").split() if min(own, default=_FEWEST_PIXELS) >= _FEWEST_PIXELS else []
        for cell, own in zip(table.head[-1], lengths, strict=True)
    )
    return next(
        (i for i, v in enumerate(cells) if len(v) >= _FEWEST_PIXELS and all(map(is_numeric, v))), None
    )


def find_columns(table: Table, stated: Stated) -> Columns:
    header, packed = _has_header(table), packed_column(table)
    headings = table.head[0] if header else [""] * table.width
    label, split = (table.label_column(), table.split_column(stated.split)) if header else (None, None)
    named = table.named_columns(stated.target)
    ids = [
        i for i, cell in enumerate(headings) if header and i not in (label, *named) and _is_id_heading(cell)
    ]
    free = [i for i in range(table.width) if i not in (label, split, packed, *ids, *named)]
    label = named[0] if named else label
    if header and stated.split == NO_SPLIT:
        free = [i for i in free if i != table.split_column()]
    if label is not None or sum(not re.search("[0-9]", headings[i]) for i in free) > 1:
        free = [i for i in free if not names_a_group(headings[i])]
    if packed is not None:
        pixels, others = [packed], free
    else:
        pixels = [i for i in free if re.search("[0-9]", headings[i])]
        if len(pixels) * 2 < len(free):
            pixels = free
        others = sorted(set(free) - set(pixels))
    if label is None and len(others) > 1:
        ids += [i for i in others if _all_differ(table, header, i)]
        others = [i for i in others if i not in ids]
    if label is None and len(others) > 1:
        names = listed(headings[i] or f"column {i + 1}" for i in others)
        raise DataError(
            f"any of {names} could be the label in {table.path}; {_NAME_IT if header else _NEEDS_HEADER}"
        )
    if label is None and others:
        label = others[0]
    elif label is None and packed is None and len(pixels) >= _FEWEST_PIXELS:
        label, unnamed_id = _by_position(table, header, pixels)
        ids += unnamed_id
        pixels = [i for i in pixels if i not in (label, *ids)]
    if header and len(table.head) == 1:
        raise DataError(f"{table.path} has a header but no rows")
    if packed is None and len(pixels) < _FEWEST_PIXELS:
        raise DataError(
            f"{table.path} has neither columns of pixels nor a column of image files that can be found. "
            "It may have one header row. If it lists files, pass --data the folder that holds the images too"
        )
    own_ids = [i for i in ids if not names_a_group(headings[i])]
    labels = named or ([] if label is None else [label])
    return Columns(header, pixels, packed is not None, labels, own_ids[-1] if own_ids else None, split)


def _is_id_heading(cell: str) -> bool:
    words = words_of(cell)
    return not words or words[0] == "unnamed" or words[-1] in _ID_WORDS


def _has_header(table: Table) -> bool:
    first, last = table.head[0], table.head[-1]
    if (packed := packed_column(table)) is not None:
        return not is_numeric(first[packed].strip("[]").split(" ")[0])
    # pandas numbers columns that have no names.
    numbers = [cell for cell in first if is_numeric(cell)]
    if len(numbers) >= max(_FEWEST_PIXELS, len(first) - 3):
        for start in (0, 1):
            counting = [str(start + offset) for offset in range(len(numbers))]
            # Beside a word, they are headings in any order.
            if numbers == counting or (
                len(numbers) < len(first) and set(numbers) == set(counting) != set(last)
            ):
                return True
    words = sum(is_numeric(below) and not is_numeric(cell) for cell, below in zip(first, last, strict=True))
    return 2 * words > len(first) or not numbers


def _all_differ(table: Table, header: bool, column: int) -> bool:
    cells = [row[column] for row in table.head[header:]]
    return len(set(cells)) == len(cells) > 2


def _by_position(table: Table, header: bool, columns: list[int]) -> tuple[int | None, list[int]]:
    """Without headings to tell, the label is at one end, after any id. Gives the label and the id."""
    ends = sorted({*columns[:3], *columns[-2:]})
    lines = (line.replace(", ", ",") for _, line in table.lines(header))
    try:
        cells = np.loadtxt(
            lines, str, comments=None, delimiter=table.delimiter, quotechar='"', usecols=ends, ndmin=2
        )
    except ValueError:
        # Reading every row finds the one that is short, and names its line.
        cells = np.array([[row[i] for i in ends] for _, row in table.rows(header)])
    values = dict(zip(ends, np.char.strip(cells).T, strict=True))
    ids = []
    if _is_id(values[columns[0]], spare=square_picture(len(columns) - 2) is not None):
        ids, columns = columns[:1], columns[1:]
    elif square_picture(len(columns) - 2) and _is_id(values[columns[1]], spare=True):
        ids, columns = columns[1:2], [columns[0], *columns[2:]]
    neighbours = {columns[0]: columns[1], columns[-1]: columns[-2]}
    text = [end for end in neighbours if sum(map(is_numeric, values[end][:50])) * 2 < len(values[end][:50])]
    if text:
        return text[0], ids
    if square_picture(len(columns)) and not square_picture(len(columns) - 1):
        return None, ids
    # A pixel's values are spread like those of the pixel beside it, and a label's are not.
    unlike = {
        end: _distance(values[end], values[beside])
        for end, beside in neighbours.items()
        if _could_be_label(values[end])
    }
    ranked = sorted(unlike, key=unlike.__getitem__, reverse=True)
    if len(ranked) == 1 or (ranked and unlike[ranked[0]] > max(0.2, 1.5 * unlike[ranked[1]])):
        return ranked[0], ids
    raise DataError(f"it is not clear whether the label is first or last in {table.path}; {_NEEDS_HEADER}")


def _numbers(cells: Array) -> Array:
    return np.array(
        [float(cell.replace(",", ".")) if is_numeric(cell) else np.nan for cell in cells.tolist()]
    )


def _is_id(cells: Array, spare: bool) -> bool:
    """`spare` says that the row has a cell more than a label and a square picture need."""
    if len(np.unique(cells)) < len(cells):
        return False
    numbers = _numbers(cells)
    if np.isnan(numbers).all():
        return spare or len(cells) > 20
    rising = len(cells) > 20 and bool((np.diff(numbers) > 0).all())
    return bool((numbers == np.rint(numbers)).all()) and (spare or rising or len(cells) > 256)


def _could_be_label(cells: Array) -> bool:
    numbers = _numbers(np.unique(cells))
    numbers = numbers[~np.isnan(numbers)]
    return 1 < len(numbers) <= max(10, len(cells) // 2) and bool((numbers == np.rint(numbers)).all())


def _distance(cells: Array, others: Array) -> float:
    """The Kolmogorov-Smirnov distance between two columns."""
    first, second = np.sort(_numbers(cells)), np.sort(_numbers(others))
    points = np.concatenate([first, second])
    return float(
        np.abs(first.searchsorted(points, "right") - second.searchsorted(points, "right")).max() / len(first)
    )
