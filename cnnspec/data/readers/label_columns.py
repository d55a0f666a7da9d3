"""Works out which columns of a table of files hold what is to be learned."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from cnnspec.data.images.reading import IMAGE_SUFFIXES
from cnnspec.data.numbers import FLAGS, is_amount
from cnnspec.data.readers.group_column import names_a_group
from cnnspec.data.readers.listing import suffix_of
from cnnspec.data.readers.table import Table, TableRow
from cnnspec.data.samples import words_of
from cnnspec.data.stated import NO_SPLIT, Stated
from cnnspec.errors import DataError
from cnnspec.text import listed

# What tools and cameras record of a file. It is a label only where `target` says so.
_DESCRIPTIVE = re.compile(
    r"((image|img|file|original)_?)?(width|height|w|h|size|bytes|channels|format|mode|hash|md5|sha\d*|url|link|path|name)"
    r"|.*(_at|date|time|timestamp)|date.*|annotator|author|photographer|licen[cs]e|source|credit|camera|fold|k_?fold"
    r"|comments?|notes?|caption|description|text|agreement"
)
_MEASURE = re.compile("width|height|w|h|size")
_COORDINATE = re.compile(
    r"(roi_|bbox_|box_)?([xy](_?(\d|min|max|center|centre))?|left|top|right|bottom)|lat(itude)?|lon(gitude)?|lng"
)


class LabelColumns(NamedTuple):
    places: Sequence[int]
    is_one_hot: bool = False
    doubt: str = ""
    """Where they are several columns of numbers, which only a network with as many outputs can confirm."""


def _names_an_id(heading: str) -> bool:
    return names_a_group(heading) or words_of(heading)[-1:] == ["id"]


def label_columns(
    table: Table, header: bool, rows: Sequence[TableRow], taken: set[int | None], stated: Stated
) -> LabelColumns:
    """`taken` are the columns of the file and the split."""
    headings = table.head[0] if header else [f"column {number + 1}" for number in range(table.width)]

    def cells(columns: Sequence[int]) -> set[str]:
        return {own[index] for _, own in rows for index in columns}

    def are_flags(columns: Sequence[int]) -> bool:
        return header and {cell.lower() for cell in cells(columns)} <= FLAGS.keys()

    def is_one_hot(columns: Sequence[int]) -> bool:
        marks = (sum(FLAGS[own[index].lower()] for index in columns) for _, own in rows)
        return len(columns) > 1 and are_flags(columns) and all(count == 1 for count in marks)

    def chosen(columns: Sequence[int], doubt: str = "") -> LabelColumns:
        return LabelColumns(columns, stated.task in (None, "classification") and is_one_hot(columns), doubt)

    if stated.target:
        return chosen(table.named_columns(stated.target))
    others = [index for index in range(table.width) if index not in taken]
    if stated.split == NO_SPLIT and header:
        others = [index for index in others if index != table.split_column()]
    label = table.label_column() if header else None
    # Beside an `x`, a `y` is a coordinate.
    is_placed = label is not None and headings[label].lower() == "y" and table.heading("x") in others
    if label is not None and not is_placed:
        return chosen([label])

    def is_id(index: int) -> bool:
        if len(own := cells([index])) < len(rows) or len(rows) < 3:
            return False
        words = words_of(headings[index]) if header else []
        is_count = own in ({str(start + row) for row in range(len(rows))} for start in (0, 1))
        is_count &= len(others) > 1 or not header
        is_named = header and (not words or words[-1] in ("id", "index", "0"))
        return is_count or is_named or (len(others) > 1 and not all(map(is_amount, own)))

    def heading_is(pattern: re.Pattern[str], index: int) -> bool:
        return (
            header and bool(pattern.fullmatch("_".join(words_of(headings[index])))) and not are_flags([index])
        )

    def is_idle(index: int) -> bool:
        own = cells([index])
        is_file = 2 * sum(suffix_of(cell) in IMAGE_SUFFIXES for cell in own) > len(own)
        return is_file or (len(own) == 1 and not are_flags([index]) and len(others) > 1) or is_id(index)

    every, others = others, [index for index in others if not is_idle(index)]
    # In a table of flags, `person` is a class.
    others = [i for i in others if not header or are_flags([i]) or not _names_an_id(headings[i])]
    others = [index for index in others if not heading_is(_DESCRIPTIVE, index) or heading_is(_MEASURE, index)]
    texts = [
        index for index in others if not all(map(is_amount, cells([index]) - {""})) and not are_flags([index])
    ]
    # Beside one column of words, these only say where the thing is, or how large the picture.
    placing = [
        i
        for i in others
        if i not in texts and (not header or heading_is(_COORDINATE, i) or heading_is(_MEASURE, i))
    ]
    if len(others) - len(placing) == 1 and (header or texts):
        others = [index for index in others if index not in placing]
    if len(others) == 1 and heading_is(_COORDINATE, others[0]) and stated.task != "regression":
        return chosen(
            others, f"{table.path} has no column of labels; to learn `{headings[others[0]]}`, say `--target`"
        )
    if not others and every:
        names = listed(headings[index] for index in every)
        return LabelColumns(
            [], doubt=f"{table.path} has no column of labels; to learn {names}, name one with `--target`"
        )
    if len(others) < 2 or are_flags(others):
        return chosen(others)
    way_out = "name it with `--target`, or give its column" if header else "give its column"
    doubt = (
        f"any of {listed((headings[index] for index in others), 12)} could be the label in {table.path}; "
        f"{way_out} the heading `label`"
    )
    if not all(map(is_amount, cells(others))):
        raise DataError(doubt)
    return chosen(others, doubt)
