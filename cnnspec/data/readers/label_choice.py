"""Weighs tables against class folders. A file of labels is used, or named: never passed over."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from pathlib import Path

import numpy as np

from cnnspec.data.readers.detection import DetectionError
from cnnspec.data.readers.file_table import read_file_table
from cnnspec.data.readers.folders import read_folders
from cnnspec.data.readers.label_files import LabelFiles, is_named_for_labels
from cnnspec.data.readers.side_tables import with_side_tables
from cnnspec.data.readers.table import NoColumnError, is_table
from cnnspec.data.samples import ImageFiles, RawDataset, RawSplit, SplitName, split_in_path
from cnnspec.data.stated import FOLDERS
from cnnspec.errors import DataError
from cnnspec.text import counted, listed, printable

_STORAGE = re.compile(
    r"(.*[-_ \d])?(part|batch|shard|chunk|folder|dir|vol|disk|upload|fold|images?|imgs?|data|set)"
    r"([-_ ]?\d+|[-_ ][a-z])"
)
_UNUSED_COLUMNS = "The classes are the folders; to learn a column of {}, name it with `--target`."
_OR_FOLDERS = "`--labels folders` takes the folders as the classes"


@dataclass(frozen=True)
class _Reading:
    """What one table, all the tables, or the folders say."""

    found: RawDataset

    @cached_property
    def by_split(self) -> dict[SplitName, dict[str, str]]:
        """Each image's target in words, for the splits that have targets."""
        return {
            split: {part.samples.name(i): part.target_in_words(i) for i in range(len(part.samples))}
            for split, part in self.found.parts.items()
            if part.has_targets
        }

    @cached_property
    def labels(self) -> dict[str, str]:
        return {name: label for own in self.by_split.values() for name, label in own.items()}


def _names(part: RawSplit) -> set[str]:
    return {name for each in (part.samples, part.maps) if isinstance(each, ImageFiles) for name in each.names}


def _kind_of_target(part: RawSplit) -> tuple[int, ...] | None:
    return None if part.labels is None else part.labels.shape[1:]


class LabelChoice:
    def __init__(self, files: LabelFiles) -> None:
        self._files, self._stated, self._shown = files, files.stated, files.shown
        self._read: dict[Path, _Reading] = {}
        self._sources: list[Path] = []
        """The tables that the labels are taken from."""

    def labelled(self) -> RawDataset:
        """By the tables or by the class folders."""
        try:
            folders: _Reading | DataError = _Reading(read_folders(self._files.root, self._files.listing))
        except DataError as error:
            folders = error
        by_folder = {} if isinstance(folders, DataError) else folders.labels
        classes = set(by_folder.values())
        are_classes = bool(classes) and not all(_STORAGE.fullmatch(name.lower()) for name in classes)
        if self._stated.labels == FOLDERS or (self._stated.wants_maps and not self._files.listed):
            if isinstance(folders, DataError):
                raise folders
            return folders.found
        notes = list(self._unusable(are_classes))
        told = self._told(by_folder if are_classes else {}, notes)
        in_tables = told.labels if told else {}
        if (
            told
            and "train" in told.found.parts
            and 2 * len(in_tables.keys() & by_folder.keys()) >= len(by_folder) * are_classes
        ):
            return self._of_tables(told, folders, notes)
        if isinstance(folders, DataError):
            raise folders
        if not _agree(in_tables, by_folder):
            raise DataError(
                f"{self._shown(list(self._read))} labels {len(in_tables):,} of the {len(by_folder):,} "
                "images, and not as their folders do. Choose with `--labels`: a file's name, or `folders`"
            )
        return self._of_folders(folders.found, by_folder, are_classes, notes)

    def completed(self, found: RawDataset) -> RawDataset:
        return with_side_tables(found, self._files, self._sources)

    def _unusable(self, are_classes: bool) -> Iterator[str]:
        """Notes on the files that give no labels. Raises DataError where they may be the only labels."""
        if self._files.boxes and not self._stated.target:
            evidence = f"{self._shown(self._files.boxes[:1])} has boxes, in {self._files.boxes[1]}'s format"
            if not are_classes:
                raise DetectionError(evidence, "crop each box into its class's folder, or make masks")
            yield f"This is also an object detection set: {evidence}. The boxes are not used."
        for path, error in self._files.unreadable.items():
            is_lacking = isinstance(error, NoColumnError)
            is_plainly_meant = is_named_for_labels(path) or (is_table(path.name) and _mentions_images(path))
            if is_lacking and self._files.listed:
                continue
            if (
                is_lacking
                or is_plainly_meant
                or (not are_classes and (is_table(path.name) or not self._files.listed))
            ):
                raise error if is_lacking or not are_classes else DataError(f"{error}. Or {_OR_FOLDERS}")
            yield f"{self._shown([path])} is not used: {str(error).removeprefix(str(path)).lstrip(', ')}."

    def _told(self, by_folder: Mapping[str, str], notes: list[str]) -> _Reading | None:
        """What the tables say. Beside class folders, only those count that say that they have labels."""
        results, lacking = dict[Path, _Reading](), None
        for path, each in self._files.listed.items():
            says_so = bool(self._stated.target or self._stated.labels or is_named_for_labels(path))
            try:
                says_so = says_so or each.table.label_column() is not None
                found = read_file_table(
                    each.table, each.column, self._files.finder, each.split or "train", self._stated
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
                    notes.append(_UNUSED_COLUMNS.format(self._shown([path])))
                continue
            reading = self._read[path] = _Reading(found)
            own = reading.labels
            if own and (says_so or not by_folder):
                results[path] = reading
            elif own and not _agree(own, by_folder):
                if not found.doubt and 1 < len(set(own.values())) <= len(own) / 2:
                    raise DataError(
                        "the classes could be the folders "
                        f"({listed(sorted(set(by_folder.values())), 3)}), or {found.reading['target']} of "
                        f"{self._shown([path])} ({listed(sorted(set(own.values())), 3)}). Say `--labels "
                        f"folders` or `--labels {printable(path.name)}`"
                    )
                notes.append(_UNUSED_COLUMNS.format(self._shown([path])))
        if lacking and not results:
            raise lacking
        # Beside a table that is named for the training split, an unnamed one is about something else.
        if any(self._files.listed[path].split == "train" for path in results):
            if spare := [path for path in results if not self._files.listed[path].split]:
                notes.append(f"The splits have tables of their own, so {self._shown(spare)} gives no labels.")
            results = {path: reading for path, reading in results.items() if path not in spare}
        self._sources = list(results)
        return _Reading(self._merged(results)) if results else None

    def _merged(self, results: Mapping[Path, _Reading]) -> RawDataset:
        """Tables of one split add up, unless they label one image differently."""
        parts, seen = dict[SplitName, list[RawSplit]](), dict[tuple[SplitName, str], tuple[Path, str]]()
        for path, reading in results.items():
            for split, labels in reading.by_split.items():
                part = reading.found.parts[split]
                fresh, earlier = [], parts.get(split, [part])[0]
                for index, (name, label) in enumerate(labels.items()):
                    other, known = seen.setdefault((split, name), (path, label))
                    if known != label or _kind_of_target(earlier) != _kind_of_target(part):
                        raise DataError(
                            f"{self._shown(list(results))} in {self._files.root} could each be the "
                            f"{split} split; choose one with `--labels`, or put `train`, `val` and `test` in "
                            "their names"
                        )
                    fresh += [index] * (other == path)
                parts.setdefault(split, []).append(
                    part if len(fresh) == len(part.samples) else part.subset(fresh)
                )
        tables = [reading.found for reading in results.values()]
        first = next((found for found in tables if "train" in found.parts), tables[0])
        is_by_name = len(parts) > 1 and "split" not in first.reading
        return replace(
            first,
            parts={split: reduce(RawSplit.joined, own) for split, own in parts.items()},
            notes=[note for found in tables for note in found.notes],
            missing={name: why for found in tables for name, why in found.missing.items()},
            reading={**first.reading, **({"split": self._shown(list(results))} if is_by_name else {})},
        )

    def _of_tables(self, tables: _Reading, folders: _Reading | DataError, notes: list[str]) -> RawDataset:
        told, known = tables.found, set(tables.labels.values())
        parts, used = dict(told.parts), {name for part in told.parts.values() for name in _names(part)}
        for other in (*self._read.values(), *([] if isinstance(folders, DataError) else [folders])):
            for split, part in other.found.parts.items():
                own, is_alike = _names(part), known.issuperset(other.by_split.get(split, {}).values())
                if split not in parts and is_alike and used.isdisjoint(own):
                    parts[split], used = part, used | own
        notes = [f"The labels are read from {self._shown(self._sources)}.", *told.notes, *notes]
        if unlisted := [name for name in self._files.listing.all_images() if name not in used]:
            notes.append(f"Left out {counted(len(unlisted), 'image')} with no label: {listed(unlisted, 3)}.")
        return replace(told, parts=parts, notes=notes)

    def _of_folders(
        self, folders: RawDataset, by_folder: Mapping[str, str], are_classes: bool, notes: list[str]
    ) -> RawDataset:
        """A split that has no class folders gets its labels from a table."""
        in_tables = {name: label for each in self._read.values() for name, label in each.labels.items()}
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
                    path for path, each in self._read.items() if part.samples.name(rows[0]) in each.labels
                ]
                notes.append(f"The labels of the {split} split are read from {self._shown(sources)}.")
        unused = [
            path
            for path in self._files.unmatched
            if is_table(path.name) or is_named_for_labels(path) or split_in_path(Path(path.name))
        ]
        doubts = [each.found.doubt for each in self._read.values() if each.found.doubt and not each.labels]
        doubts += [
            f"{self._shown(unused)} names none of the images; give it a column of their file names"
        ] * bool(unused)
        doubts += [
            f"each image has a file of its own, such as {self._shown(self._files.sidecars[:1])}, which is "
            "not read; list the labels in one CSV"
        ] * bool(self._files.sidecars and not self._files.boxes)
        if doubts and not by_folder:
            return replace(folders, doubt=doubts[0])
        bare = [path for path in (*self._read, *self._files.empty) if not split_in_path(Path(path.name))]
        doubts += [f"{self._shown(bare)} has no labels"] * bool(bare and by_folder and not in_tables)
        if doubts and not are_classes:
            raise DataError(f"{doubts[0]}. Or {_OR_FOLDERS}")
        notes += [f"{self._shown(unused)} names none of the images, so it is not used."] * bool(unused)
        self._sources = []
        return replace(folders, parts=parts, notes=[*folders.notes, *notes])


def _mentions_images(path: Path) -> bool:
    with path.open("rb") as file:
        start = file.read(1 << 16).replace(b"\0", b"")
    return path.suffix.lower() != ".csv" or bool(
        re.search(rb"(?i)\.(jpe?g|png|tiff?|bmp|webp|heic)\b", start)
    )


def _agree(labels: Mapping[str, str], by_folder: Mapping[str, str]) -> bool:
    """Whether they sort the images that both have in the same way, under whatever names."""
    pairs = {(label, by_folder[name]) for name, label in labels.items() if name in by_folder}
    return len(pairs) == len({label for label, _ in pairs}) == len({folder for _, folder in pairs})
