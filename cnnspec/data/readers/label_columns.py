"""Works out which columns of a table of files hold what is to be learned."""

from collections.abc import Sequence
from typing import NamedTuple

from cnnspec.data.numbers import FLAGS, is_amount
from cnnspec.data.readers.group_column import names_a_group
from cnnspec.data.readers.table import Table, TableRow
from cnnspec.data.samples import words_of
from cnnspec.data.stated import Stated
from cnnspec.errors import DataError
from cnnspec.text import listed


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
    label = table.label_column() if header else None
    # Beside an `x`, a `y` is a coordinate.
    if label is not None and not (headings[label].lower() == "y" and table.heading("x") in others):
        return chosen([label])

    def is_id(index: int) -> bool:
        if len(own := cells([index])) < len(rows) or len(rows) < 3:
            return False
        words = words_of(headings[index]) if header else []
        is_count = own in ({str(start + row) for row in range(len(rows))} for start in (0, 1))
        return is_count or not all(map(is_amount, own)) or not words or words[-1] in ("id", "index", "0")

    if len(others) > 1:
        others = [index for index in others if not is_id(index)]
    # In a table of flags, `person` is a class.
    if header and len(others) > 1:
        others = [i for i in others if are_flags([i]) or not _names_an_id(headings[i])] or others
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
