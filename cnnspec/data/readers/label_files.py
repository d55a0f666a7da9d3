"""Finds the files beside pictures that may hold labels, and sorts them by what could be read of them."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from cnnspec.data.readers.detection import box_format
from cnnspec.data.readers.file_table import file_column
from cnnspec.data.readers.image_finder import ImageFinder
from cnnspec.data.readers.listing import Listing
from cnnspec.data.readers.table import NoColumnError, Table, is_table, may_be_table, open_table
from cnnspec.data.samples import SplitName, split_in_path
from cnnspec.data.stated import FOLDERS, Stated
from cnnspec.errors import DataError
from cnnspec.file_kinds import foreign_kind
from cnnspec.text import listed

_ABOUT_THE_SET = re.compile(
    r"readme|licen[cs]e|copying|credit|attribution|citation|checksum|md5|sha\d|submission|^~\$"
)
_OF_LABELS = re.compile(r"label|annot|truth|(^|[-_])gt([-_.]|$)")
_SIDECARS_LOOKED_AT = 20


@dataclass(frozen=True)
class Listed:
    """A table that names some of the images."""

    table: Table
    column: int
    split: SplitName | None
    """By the file's name or folder."""


def is_named_for_labels(path: Path) -> bool:
    return bool(_OF_LABELS.search(path.name.lower()))


class LabelFiles:
    def __init__(self, root: Path, listing: Listing, stated: Stated) -> None:
        self.root, self.listing, self.stated = root, listing, stated
        self.finder = ImageFinder(root, lambda: listing)
        self.listed: dict[Path, Listed] = {}
        self.unreadable: dict[Path, DataError] = {}
        self.unmatched: list[Path] = []
        """Tables that name none of the images."""
        self.empty: list[Path] = []
        stems = {PurePosixPath(name).stem for name in listing.all_images()}
        others = [root / name for folder in listing.walk() for name in folder.others]
        sidecars = [path for path in others if path.stem in stems]
        self.sidecars = sidecars if 2 * len(sidecars) >= len(stems) > 2 else []
        """Files that each go with one image."""
        own = set(self.sidecars)
        self._others = [
            path for path in others if path not in own and not _ABOUT_THE_SET.search(path.name.lower())
        ]
        self.boxes = next(self._with_boxes(), None)
        for path in self._candidates():
            self._open(path)

    def shown(self, paths: Sequence[Path]) -> str:
        return listed(str(path.relative_to(self.root)) for path in paths)

    def _with_boxes(self) -> Iterator[tuple[Path, str]]:
        whole = [path for path in self._others if path.suffix.lower() in (".json", ".xml")][
            :_SIDECARS_LOOKED_AT
        ]
        for path in (*self.sidecars[:_SIDECARS_LOOKED_AT], *whole):
            if name := box_format(path):
                yield path, name

    def _candidates(self) -> list[Path]:
        if self.stated.labels not in (None, FOLDERS):
            chosen = [path for path in self._others if path.match(str(self.stated.labels))]
            if not chosen:
                has = self.shown([path for path in self._others if may_be_table(path.name)]) or "none"
                raise NoColumnError(f"{self.root} has no file `{self.stated.labels}`; its tables are {has}")
            return chosen
        return [
            path
            for path in self._others
            if (
                may_be_table(path.name)
                or path.suffix.lower() in (".xls", ".ods")
                or is_named_for_labels(path)
            )
            and not (self.boxes and path.suffix.lower() in (".json", ".xml"))
        ]

    def _open(self, path: Path) -> None:
        split = split_in_path(path.relative_to(self.root))
        try:
            if not may_be_table(path.name):
                kind = foreign_kind(path) or ("of a kind that is not read", "save the labels as CSV")
                raise DataError(f"{path} is {kind[0]}; {kind[1]}")
            table = open_table(path)
            column = file_column(table, self.finder, split or "train", self.stated.sample)
        except DataError as error:
            if path.stat().st_size:
                self.unreadable[path] = error
            elif is_table(path.name) or is_named_for_labels(path):
                self.empty.append(path)
        else:
            if column is None:
                self.unmatched.append(path)
            else:
                self.listed[path] = Listed(table, column, split)
