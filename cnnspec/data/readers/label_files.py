"""Reads pictures with whatever lies beside them. A file of labels is used, or named: never passed over."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import reduce
from pathlib import Path, PurePosixPath

import numpy as np

from cnnspec.data.readers.detection import DetectionError, box_format
from cnnspec.data.readers.file_table import file_column, read_file_table, with_columns
from cnnspec.data.readers.folders import read_folders
from cnnspec.data.readers.image_finder import ImageFinder
from cnnspec.data.readers.listing import Listing
from cnnspec.data.readers.split_lists import with_splits
from cnnspec.data.readers.table import NoColumnError, Table, is_table, may_be_table, open_table
from cnnspec.data.samples import ImageFiles, RawDataset, RawSplit, SplitName, split_in_path
from cnnspec.data.stated import FOLDERS, NO_SPLIT, Stated
from cnnspec.errors import DataError
from cnnspec.file_kinds import foreign_kind
from cnnspec.text import counted, listed, printable

_ABOUT_THE_SET = re.compile(
    r"readme|licen[cs]e|copying|credit|attribution|citation|checksum|md5|sha\d|submission|^~\$"
)
_OF_LABELS = re.compile(r"label|annot|truth|(^|[-_])gt([-_.]|$)")
_STORAGE = re.compile(
    r"(.*[-_ \d])?(part|batch|shard|chunk|folder|dir|vol|disk|upload|fold|images?|imgs?|data|set)"
    r"([-_ ]?\d+|[-_ ][a-z])"
)
_OR_FOLDERS = "`--labels folders` takes the folders as the classes"
_SIDECARS_LOOKED_AT = 20


@dataclass(frozen=True)
class _Listed:
    """A table that names some of the images."""

    table: Table
    column: int
    split: SplitName | None
    """By the file's name or folder."""


def _names(found: RawDataset) -> set[str]:
    files = (each for part in found.parts.values() for each in (part.samples, part.maps))
    return {name for each in files if isinstance(each, ImageFiles) for name in each.names}


def _labels(parts: Mapping[SplitName, RawSplit]) -> dict[str, str]:
    labelled = (part for part in parts.values() if part.has_targets)
    return {
        part.samples.name(i): part.target_in_words(i) for part in labelled for i in range(len(part.samples))
    }


def _kind_of_target(part: RawSplit) -> tuple[int, ...] | None:
    return None if part.labels is None else part.labels.shape[1:]


class LabelFiles:
    def __init__(self, root: Path, listing: Listing, stated: Stated) -> None:
        self._root, self._listing, self._stated = root, listing, stated
        self._finder = ImageFinder(root, lambda: listing)
        self._listed: dict[Path, _Listed] = {}
        self._unreadable: dict[Path, DataError] = {}
        self._unmatched: list[Path] = []
        self._empty: list[Path] = []
        self._sources: list[Path] = []
        """The tables that the labels are taken from."""
        self._read: dict[Path, RawDataset] = {}
        stems = {PurePosixPath(name).stem for name in listing.all_images()}
        others = [root / name for folder in listing.walk() for name in folder.others]
        sidecars = [path for path in others if path.stem in stems]
        self._sidecars = sidecars if 2 * len(sidecars) >= len(stems) > 2 else []
        own = set(self._sidecars)
        self._others = [
            path for path in others if path not in own and not _ABOUT_THE_SET.search(path.name.lower())
        ]
        self._boxes = next(self._with_boxes(), None)
        for path in self._candidates():
            self._open(path)

    def _shown(self, paths: Sequence[Path]) -> str:
        return listed(str(path.relative_to(self._root)) for path in paths)

    def _with_boxes(self) -> Iterator[tuple[Path, str]]:
        whole = [path for path in self._others if path.suffix.lower() in (".json", ".xml")][
            :_SIDECARS_LOOKED_AT
        ]
        for path in (*self._sidecars[:_SIDECARS_LOOKED_AT], *whole):
            if name := box_format(path):
                yield path, name

    def _candidates(self) -> list[Path]:
        if self._stated.labels not in (None, FOLDERS):
            chosen = [path for path in self._others if path.match(str(self._stated.labels))]
            if not chosen:
                has = self._shown([path for path in self._others if may_be_table(path.name)]) or "none"
                raise NoColumnError(f"{self._root} has no file `{self._stated.labels}`; its tables are {has}")
            return chosen
        return [
            path
            for path in self._others
            if (
                may_be_table(path.name)
                or path.suffix.lower() in (".xls", ".ods")
                or _OF_LABELS.search(path.name.lower())
            )
            and not (self._boxes and path.suffix.lower() in (".json", ".xml"))
        ]

    def _open(self, path: Path) -> None:
        split = split_in_path(path.relative_to(self._root))
        try:
            if not may_be_table(path.name):
                kind = foreign_kind(path) or ("of a kind that is not read", "save the labels as CSV")
                raise DataError(f"{path} is {kind[0]}; {kind[1]}")
            table = open_table(path)
            column = file_column(table, self._finder, split or "train", self._stated.sample)
        except DataError as error:
            if path.stat().st_size:
                self._unreadable[path] = error
            elif is_table(path.name) or _OF_LABELS.search(path.name.lower()):
                self._empty.append(path)
        else:
            if column is None:
                self._unmatched.append(path)
            else:
                self._listed[path] = _Listed(table, column, split)

    def labelled(self) -> RawDataset:
        """By the tables or by the class folders."""
        try:
            folders: RawDataset | DataError = read_folders(self._root, self._listing)
        except DataError as error:
            folders = error
        by_folder = {} if isinstance(folders, DataError) else _labels(folders.parts)
        classes = set(by_folder.values())
        are_classes = bool(classes) and not all(_STORAGE.fullmatch(name.lower()) for name in classes)
        if self._stated.labels == FOLDERS or (self._stated.wants_maps and not self._listed):
            if isinstance(folders, DataError):
                raise folders
            return folders
        notes = list(self._unusable(are_classes))
        told = self._told(by_folder if are_classes else {}, notes)
        in_tables = _labels(told.parts) if told else {}
        if (
            told
            and "train" in told.parts
            and 2 * len(in_tables.keys() & by_folder.keys()) >= len(by_folder) * are_classes
        ):
            return self._of_tables(told, folders, notes)
        if isinstance(folders, DataError):
            raise folders
        if not _agree(in_tables, by_folder):
            raise DataError(
                f"{self._shown(list(self._read))} labels {len(in_tables):,} of the {len(by_folder):,} "
                "images, and not as their "
                f"folders do. Choose with `--labels`: a file's name, or `folders`"
            )
        return self._of_folders(folders, by_folder, are_classes, notes)

    def _unusable(self, are_classes: bool) -> Iterator[str]:
        """Notes on the files that give no labels. Raises DataError where they may be the only labels."""
        if self._boxes and not self._stated.target:
            evidence = f"{self._shown(self._boxes[:1])} has boxes, in {self._boxes[1]}'s format"
            if not are_classes:
                raise DetectionError(evidence, "crop each box into its class's folder, or make masks")
            yield f"This is also an object detection set: {evidence}. The boxes are not used."
        for path, error in self._unreadable.items():
            is_lacking = isinstance(error, NoColumnError)
            is_plainly_meant = _OF_LABELS.search(path.name.lower()) or (
                is_table(path.name) and self._mentions_images(path)
            )
            if is_lacking and self._listed:
                continue
            if (
                is_lacking
                or is_plainly_meant
                or (not are_classes and (is_table(path.name) or not self._listed))
            ):
                raise error if is_lacking or not are_classes else DataError(f"{error}. Or {_OR_FOLDERS}")
            yield f"{self._shown([path])} is not used: {str(error).removeprefix(str(path)).lstrip(', ')}."

    def _mentions_images(self, path: Path) -> bool:
        with path.open("rb") as file:
            start = file.read(1 << 16).replace(b"\0", b"")
        return path.suffix.lower() != ".csv" or bool(
            re.search(rb"(?i)\.(jpe?g|png|tiff?|bmp|webp|heic)\b", start)
        )

    def _told(self, by_folder: Mapping[str, str], notes: list[str]) -> RawDataset | None:
        """What the tables say. Beside class folders, only those count that say that they have labels."""
        results, lacking = dict[Path, RawDataset](), None
        for path, each in self._listed.items():
            says_so = bool(self._stated.target or self._stated.labels or _OF_LABELS.search(path.name.lower()))
            try:
                says_so = says_so or each.table.label_column() is not None
                found = read_file_table(
                    each.table, each.column, self._finder, each.split or "train", self._stated
                )
            except NoColumnError as error:  # A list of test files has none.
                lacking = lacking or error
                continue
            except DataError as error:
                if by_folder and isinstance(error, DetectionError):
                    notes.append(
                        f"The boxes in {self._shown([path])}, which are for object detection, are not used."
                    )
                elif says_so or not by_folder:
                    raise
                else:
                    notes.append(
                        f"The classes are the folders; to learn a column of {self._shown([path])}, name "
                        "it with `--target`."
                    )
                continue
            self._read[path], own = found, _labels(found.parts)
            if own and (says_so or not by_folder):
                results[path] = found
            elif own and not _agree(own, by_folder):
                if not found.doubt and 1 < len(set(own.values())) <= len(own) / 2:
                    raise DataError(
                        "the classes could be the folders "
                        f"({listed(sorted(set(by_folder.values())), 3)}), or {found.reading['target']} of "
                        f"{self._shown([path])} ({listed(sorted(set(own.values())), 3)}). Say `--labels "
                        f"folders` or `--labels {printable(path.name)}`"
                    )
                notes.append(
                    f"The classes are the folders; to learn a column of {self._shown([path])}, name it "
                    "with `--target`."
                )
        if lacking and not results:
            raise lacking
        # Beside a table that is named for the training split, an unnamed one is about something else.
        if any(self._listed[path].split == "train" for path in results):
            if spare := [path for path in results if not self._listed[path].split]:
                notes.append(f"The splits have tables of their own, so {self._shown(spare)} gives no labels.")
            results = {path: found for path, found in results.items() if path not in spare}
        self._sources = list(results)
        return self._merged(results) if results else None

    def _merged(self, results: Mapping[Path, RawDataset]) -> RawDataset:
        """Tables of one split add up, unless they label one image differently."""
        parts, seen = dict[SplitName, list[RawSplit]](), dict[tuple[SplitName, str], tuple[Path, str]]()
        for path, found in results.items():
            for split, part in ((split, part) for split, part in found.parts.items() if part.has_targets):
                fresh, earlier = [], parts.get(split, [part])[0]
                for index, (name, label) in enumerate(_labels({split: part}).items()):
                    other, known = seen.setdefault((split, name), (path, label))
                    if known != label or _kind_of_target(earlier) != _kind_of_target(part):
                        raise DataError(
                            f"{self._shown(list(results))} in {self._root} could each be the {split} "
                            "split; choose one "
                            "with `--labels`, or put `train`, `val` and `test` in their names"
                        )
                    fresh += [index] * (other == path)
                parts.setdefault(split, []).append(
                    part if len(fresh) == len(part.samples) else part.subset(fresh)
                )
        first = next(
            (found for found in results.values() if "train" in found.parts), next(iter(results.values()))
        )
        is_by_name = len(parts) > 1 and "split" not in first.reading
        return replace(
            first,
            parts={split: reduce(RawSplit.joined, own) for split, own in parts.items()},
            notes=[note for found in results.values() for note in found.notes],
            missing={name: why for found in results.values() for name, why in found.missing.items()},
            reading={**first.reading, **({"split": self._shown(list(results))} if is_by_name else {})},
        )

    def _of_tables(self, told: RawDataset, folders: RawDataset | DataError, notes: list[str]) -> RawDataset:
        parts, used = dict(told.parts), _names(told)
        known = set(_labels(parts).values())
        for other in (*self._read.values(), *([] if isinstance(folders, DataError) else [folders])):
            for split, part in other.parts.items():
                own = _names(replace(other, parts={split: part}))
                is_alike = set(_labels({split: part}).values()) <= known
                if split not in parts and is_alike and used.isdisjoint(own):
                    parts[split], used = part, used | own
        notes = [f"The labels are read from {self._shown(self._sources)}.", *told.notes, *notes]
        if unlisted := [name for name in self._listing.all_images() if name not in used]:
            notes.append(f"Left out {counted(len(unlisted), 'image')} with no label: {listed(unlisted, 3)}.")
        return replace(told, parts=parts, notes=notes)

    def _of_folders(
        self, folders: RawDataset, by_folder: Mapping[str, str], are_classes: bool, notes: list[str]
    ) -> RawDataset:
        """A split that has no class folders gets its labels from a table."""
        in_tables = {
            name: label for found in self._read.values() for name, label in _labels(found.parts).items()
        }
        renamed = {str(int(name)): name for name in set(by_folder.values()) if name.isdecimal()}
        renamed |= {label: by_folder[name] for name, label in in_tables.items() if name in by_folder}
        parts = dict(folders.parts)
        for split, part in folders.parts.items():
            rows = [index for index in range(len(part.samples)) if part.samples.name(index) in in_tables]
            if rows and by_folder and not part.has_targets:
                labels = [in_tables[part.samples.name(index)] for index in rows]
                parts[split] = replace(
                    part.subset(rows), labels=np.array([renamed.get(label, label) for label in labels])
                )
                sources = [
                    path
                    for path, found in self._read.items()
                    if part.samples.name(rows[0]) in _labels(found.parts)
                ]
                notes.append(f"The labels of the {split} split are read from {self._shown(sources)}.")
        unused = [
            path
            for path in self._unmatched
            if is_table(path.name) or _OF_LABELS.search(path.name.lower()) or split_in_path(Path(path.name))
        ]
        doubts = [found.doubt for found in self._read.values() if found.doubt and not _labels(found.parts)]
        doubts += [
            f"{self._shown(unused)} names none of the images; give it a column of their file names"
        ] * bool(unused)
        doubts += [
            f"each image has a file of its own, such as {self._shown(self._sidecars[:1])}, which is not "
            "read; list the labels in one CSV"
        ] * bool(self._sidecars and not self._boxes)
        if doubts and not by_folder:
            return replace(folders, doubt=doubts[0])
        bare = [path for path in (*self._read, *self._empty) if not split_in_path(Path(path.name))]
        doubts += [f"{self._shown(bare)} has no labels"] * bool(bare and by_folder and not in_tables)
        if doubts and not are_classes:
            raise DataError(f"{doubts[0]}. Or {_OR_FOLDERS}")
        notes += [f"{self._shown(unused)} names none of the images, so it is not used."] * bool(unused)
        self._sources = []
        return replace(folders, parts=parts, notes=[*folders.notes, *notes])

    def completed(self, found: RawDataset) -> RawDataset:
        """With the columns and the splits of the tables that gave no labels."""
        lists: dict[Path, dict[SplitName, set[str]]] = {}
        for path, each in self._listed.items():
            if path in self._sources and found.source == "table":
                continue
            with suppress(DataError):
                found = with_columns(found, each.table, each.column, self._finder)
                own = self._splits_in(each, path)
                lists |= {path: own} if own and self._stated.split != NO_SPLIT else {}
        return with_splits(found, lists)

    def _splits_in(self, each: _Listed, path: Path) -> dict[SplitName, set[str]]:
        table, splits = each.table, dict[SplitName, set[str]]()
        column, named = (
            table.split_column(self._stated.split),
            each.split or ("train" if path.stem == "trainval" else None),
        )
        for line, cells in table.rows(header=column is not None) if column is not None or named else ():
            split = table.split_in(column, line, cells[column]) if column is not None else named or "train"
            splits.setdefault(split, set()).update(self._finder.find(cells[each.column], table, split)[:1])
        return {split: names for split, names in splits.items() if names}


def _agree(labels: Mapping[str, str], by_folder: Mapping[str, str]) -> bool:
    """Whether they sort the images that both have in the same way, under whatever names."""
    pairs = {(label, by_folder[name]) for name, label in labels.items() if name in by_folder}
    return len(pairs) == len({label for label, _ in pairs}) == len({folder for _, folder in pairs})
