"""Reads a table of file names and labels."""

from dataclasses import replace

from cnnspec.data.images.reading import IMAGE_SUFFIXES
from cnnspec.data.numbers import FLAGS
from cnnspec.data.readers.detection import refuse_boxes
from cnnspec.data.readers.image_finder import ImageFinder
from cnnspec.data.readers.label_columns import LabelColumns, label_columns
from cnnspec.data.readers.listing import suffix_of
from cnnspec.data.readers.pairs import role_of
from cnnspec.data.readers.pixel_columns import packed_column
from cnnspec.data.readers.table import Table, TableRow, is_numeric, is_total
from cnnspec.data.samples import ImageFiles, RawDataset, RawSplit, SplitName, split_named, words_of
from cnnspec.data.stated import Stated
from cnnspec.errors import DataError
from cnnspec.text import listed, printable

_WIDEST = 64
"""A table with more columns holds pixels, even if it names their files too."""


def _is_mostly_flags(table: Table) -> bool:
    """With headings that are words, as those of many tags are."""
    flags = sum(
        {row[index].lower() for row in table.head[1:]} <= FLAGS.keys() for index in range(table.width)
    )
    return flags >= table.width - 4 and 2 * sum(any(map(str.isdigit, c)) for c in table.head[0]) < table.width


def file_column(table: Table, finder: ImageFinder, split: SplitName, sample: str | None = None) -> int | None:
    """The column that names image files, if this is such a table."""
    if sample:
        return table.named_columns([sample])[0]
    if packed_column(table) is not None or (table.width > _WIDEST and not _is_mostly_flags(table)):
        return None
    rows = table.head[1:] or table.head
    columns = [[row[index] for row in rows] for index in range(table.width)]
    if named := [
        i
        for i, cells in enumerate(columns)
        if 2 * sum(suffix_of(c) in IMAGE_SUFFIXES for c in cells) > len(cells)
    ]:
        pictures = [index for index in named if not role_of(table.head[0][index])] or named
        return max(
            pictures,
            key=lambda index: sum(len(finder.find(cell, table, split)) == 1 for cell in columns[index]),
        )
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


def read_file_table(
    table: Table, column: int, finder: ImageFinder, split: SplitName, stated: Stated
) -> RawDataset:
    first = table.head[0]
    header = suffix_of(first[column]) not in IMAGE_SUFFIXES and not finder.find(first[column], table, split)
    if header and table.width == 2 and table.label_column() is None and not (stated.target or stated.sample):
        header = first[1 - column] not in {row[1 - column] for _, row in table.rows(header=True)}
    rows = list(table.rows(header))
    split_column = table.split_column(stated.split) if header else _unnamed_split_column(table, column)
    if header and not stated.target:
        refuse_boxes(table, column, rows)
    maps = _map_column(table, column, stated)
    rows = [row for row in rows if not is_total(row[1][column])]
    wanted = (
        LabelColumns([maps])
        if maps is not None
        else label_columns(table, header, rows, {column, split_column}, stated)
    )
    chosen: dict[SplitName, dict[str, list[TableRow]]] = {}
    missing, map_of = {}, {}

    def file_in(line: int, cell: str, split: SplitName) -> str | None:
        if len(names := finder.find(cell, table, split)) > 1:
            raise table.error(line, f"could mean any of {listed(names)}; give the folder and extension too")
        if not names:
            missing[cell or "(no name)"] = f"missing; line {table.shown(line)} of {table.path.name} names it"
        return names[0] if names else None

    for line, cells in rows:
        own = split if split_column is None else table.split_in(split_column, line, cells[split_column])
        if (name := file_in(line, cells[column], own)) and maps is not None:
            map_of[name] = file_in(line, cells[maps], own)
        if name and (maps is None or map_of[name]):
            chosen.setdefault(own, {}).setdefault(name, []).append((line, cells))
    if not chosen:
        raise DataError(
            f"none of the files that {table.path} names ({listed(missing, 3)}) is under {finder.root}; "
            "pass --data the folder that holds both it and the images"
        )
    others = [i for i in range(table.width) if header and i not in (column, split_column, *wanted.places)]
    headings = [first[index] for index in wanted.places if header and not wanted.is_one_hot]
    parts = {}
    for name, files in chosen.items():
        samples = ImageFiles(finder.root, list(files))
        columns = {first[index]: [own[0][1][index] for own in files.values()] for index in others}
        if maps is not None:
            targets = ImageFiles(finder.root, [map_of[file] or "" for file in files])
            parts[name] = RawSplit(samples, None, columns, maps=targets)
        else:
            parts[name] = table.labelled(samples, _labels(table, files, wanted, stated), headings, columns)
    notes = [f"{table.path.name} has no column of labels."] * (not any(p.has_targets for p in parts.values()))
    source = "table" if maps is None else "masks" if role_of(first[maps]) == "masks" else "pairs"
    reading = {"sample": f"the files in {table.described([column], header)} of {table.path.name}"}
    reading |= {"target": table.described(wanted.places, header)} if wanted.places else {}
    reading |= {} if split_column is None else {"split": table.described([split_column], header)}
    return RawDataset(parts, notes, missing, source, wanted.doubt, reading)  # type: ignore[arg-type]


def _map_column(table: Table, column: int, stated: Stated) -> int | None:
    """Another column of image files, which its heading or the user names as the masks or targets."""
    named = table.named_columns(stated.target) if stated.target else set(range(table.width)) - {column}
    for index in sorted(named):
        is_meant = stated.target or stated.wants_maps or role_of(table.head[0][index])
        are_files = 2 * sum(suffix_of(row[index]) in IMAGE_SUFFIXES for row in table.head) >= len(table.head)
        if is_meant and are_files and (stated.task or "image") in ("image", "segmentation"):
            return index
    return None


def _labels(
    table: Table, files: dict[str, list[TableRow]], wanted: LabelColumns, stated: Stated
) -> list[TableRow]:
    """A row of labels for each file. Where many files have a row for each of their tags, those are joined."""

    def label_cells(cells: list[str]) -> tuple[str, ...]:
        if wanted.is_one_hot:
            return tuple(table.head[0][index] for index in wanted.places if FLAGS[cells[index].lower()])
        return tuple(cells[index] for index in wanted.places)

    distinct = {
        name: {label_cells(cells): line for line, cells in reversed(own)} for name, own in files.items()
    }
    several = [name for name, own in distinct.items() if len(own) > 1]
    are_tags = stated.task == "multilabel" or (not stated.task and len(several) > max(2, len(files) / 20))
    if several and not (are_tags and (len(wanted.places) == 1 or wanted.is_one_hot)):
        (one, earlier), (other, line), *_ = sorted(distinct[several[0]].items(), key=lambda item: item[1])
        raise table.error(
            line,
            f"labels {printable(several[0])} `{listed(other)}`, but line {table.shown(earlier)} labels it "
            f"`{listed(one)}`. "
            "Give each image one row; if these are tags, say `--task multilabel`",
        )
    return [
        (min(own.values()), ["|".join(sorted(cells)) for cells in zip(*own, strict=True)])
        for own in distinct.values()
    ]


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
