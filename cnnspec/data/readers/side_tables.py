"""Takes further columns, and splits, from the tables beside pictures that gave no labels."""

from collections.abc import Container
from contextlib import suppress
from pathlib import Path

from cnnspec.data.readers.file_table import with_columns
from cnnspec.data.readers.label_files import LabelFiles, Listed
from cnnspec.data.readers.split_lists import with_splits
from cnnspec.data.samples import RawDataset, SplitName
from cnnspec.data.stated import NO_SPLIT
from cnnspec.errors import DataError


def with_side_tables(found: RawDataset, files: LabelFiles, sources: Container[Path]) -> RawDataset:
    """`sources` are the tables that the labels were taken from."""
    lists: dict[Path, dict[SplitName, set[str]]] = {}
    for path, each in files.listed.items():
        if path in sources and found.source == "table":
            continue
        with suppress(DataError):
            found = with_columns(found, each.table, each.column, files.finder)
            own = _splits_in(files, each, path)
            lists |= {path: own} if own and files.stated.split != NO_SPLIT else {}
    return with_splits(found, lists)


def _splits_in(files: LabelFiles, each: Listed, path: Path) -> dict[SplitName, set[str]]:
    table, splits = each.table, dict[SplitName, set[str]]()
    column, named = (
        table.split_column(files.stated.split),
        each.split or ("train" if path.stem == "trainval" else None),
    )
    for line, cells in table.rows(header=column is not None) if column is not None or named else ():
        split = table.split_in(column, line, cells[column]) if column is not None else named or "train"
        splits.setdefault(split, set()).update(files.finder.find(cells[each.column], table, split)[:1])
    return {split: names for split, names in splits.items() if names}
