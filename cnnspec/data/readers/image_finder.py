"""Finds the image that a table's cell means."""

import os
import re
import unicodedata
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from urllib.parse import unquote

from cnnspec.data.images.reading import IMAGE_SUFFIXES
from cnnspec.data.readers.listing import Listing, suffix_of
from cnnspec.data.readers.table import Table
from cnnspec.data.samples import SplitName, split_named

_UPLOADED = re.compile("^[0-9a-f]{8}-")
"""What Label Studio puts before a file's name."""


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
                return [(path.relative_to(self.root) if path.is_relative_to(self.root) else path).as_posix()]
        *folders, stem = _stem(written).split("/")
        spellings = (stem, plain := _stem(unquote(stem.partition("?")[0])), _UPLOADED.sub("", plain))
        stem = next((each for each in spellings if each in self._by_stem), stem)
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
