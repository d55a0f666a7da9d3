"""Lists what is under a folder, leaving out what operating systems and tools drop there."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from cnnspec.data.images.reading import IMAGE_SUFFIXES, header_size

_LITTER = {"__macosx", "thumbs.db", "desktop.ini", "@eadir", "$recycle.bin", "__pycache__", "icon\r"}
_NEVER_IMAGES = {
    ".csv",
    ".tsv",
    ".json",
    ".xml",
    ".npy",
    ".npz",
    ".gz",
    ".zip",
    ".jsonl",
    ".xlsx",
    ".parquet",
}


@dataclass
class Listing:
    """Paths are relative to the folder that was listed, with `/` between their parts."""

    path: str
    images: list[str] = field(default_factory=list)
    others: list[str] = field(default_factory=list)
    children: dict[str, "Listing"] = field(default_factory=dict)
    image_count: int = 0
    """Here and in every folder below."""

    @property
    def pictured(self) -> dict[str, "Listing"]:
        """The subfolders that hold images."""
        return {name: child for name, child in self.children.items() if child.image_count}

    def walk(self) -> Iterator["Listing"]:
        yield self
        for child in self.children.values():
            yield from child.walk()

    def all_images(self) -> list[str]:
        return [image for folder in self.walk() for image in folder.images]


def suffix_of(name: str) -> str:
    return os.path.splitext(name)[1].lower()  # noqa: PTH122 - Path is ten times slower


def list_folder(root: Path) -> Listing:
    return _list(root, "", ())


def _list(root: Path, path: str, ancestors: tuple[Path, ...]) -> Listing:
    folder, real = Listing(path), (root / path).resolve()
    # Links are followed, since data is often linked together, but not in circles.
    if any(ancestor.is_relative_to(real) for ancestor in ancestors):
        return folder
    with os.scandir(real) as scan:
        entries = sorted(scan, key=lambda entry: entry.name)
    for entry in entries:
        if entry.name.startswith(".") or entry.name.lower() in _LITTER:
            continue
        name, suffix = f"{path}/{entry.name}" if path else entry.name, suffix_of(entry.name)
        if entry.is_dir():
            folder.children[entry.name] = _list(root, name, (*ancestors, real))
        elif not entry.is_file() and (not entry.is_symlink() or Path(entry).exists()):
            continue  # Opening a pipe or a device could wait for ever.
        elif suffix in IMAGE_SUFFIXES or (suffix not in _NEVER_IMAGES and header_size(Path(entry))):
            folder.images.append(name)
        else:
            folder.others.append(name)
    folder.image_count = len(folder.images) + sum(child.image_count for child in folder.children.values())
    return folder
