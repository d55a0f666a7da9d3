"""Works out which reader a file or folder needs."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np

from cnnspec.data.containers.archives import is_archive, unpacked_archive
from cnnspec.data.containers.parquet import holds_pictures, unpacked_parquet
from cnnspec.data.images.reading import IMAGE_SUFFIXES
from cnnspec.data.readers.arrays import read_npy, read_npz
from cnnspec.data.readers.detection import DetectionError, box_format
from cnnspec.data.readers.file_table import file_column, read_file_table
from cnnspec.data.readers.folders import unwrapped
from cnnspec.data.readers.idx import idx_pair, is_idx, read_idx
from cnnspec.data.readers.image_finder import ImageFinder
from cnnspec.data.readers.label_choice import LabelChoice
from cnnspec.data.readers.label_files import LabelFiles
from cnnspec.data.readers.listing import Listing, list_folder, suffix_of
from cnnspec.data.readers.pairs import read_pairs, without
from cnnspec.data.readers.pixel_table import read_pixel_table
from cnnspec.data.readers.table import Table, is_table, may_be_table, open_table
from cnnspec.data.samples import RawDataset, RawSplit, SplitName, split_in_path, split_named
from cnnspec.data.stated import Stated
from cnnspec.errors import DataError
from cnnspec.file_kinds import foreign_kind
from cnnspec.text import listed, printable

_FORMS = (
    "class folders, images beside masks or a table of labels, a zip or tar of those, Parquet, an .npz file, "
    "a CSV of pixels, or IDX files"
)
_FEW_CLASSES = 10


def holds_samples(name: str) -> bool:
    """Whether a file is of a kind that holds or lists many samples."""
    return suffix_of(name) in (".npz", ".npy") or is_table(name) or is_idx(name) or is_archive(name)


def read_path(path: Path, stated: Stated) -> RawDataset:
    """One split alone is `train`, whatever its file is called: it is what the user pointed at."""
    found = (_read_folder if path.is_dir() else _read_file)(path, stated)
    return (
        replace(found, parts={"train": next(iter(found.parts.values()))}) if len(found.parts) == 1 else found
    )


def _read_file(path: Path, stated: Stated) -> RawDataset:
    suffix = suffix_of(path.name)
    if is_archive(path.name):
        return _read_unpacked(unpacked_archive(path), path, stated)
    if suffix == ".parquet" and holds_pictures(path):
        return _read_unpacked(unpacked_parquet(path.parent, [path]), path, stated)
    if suffix == ".npz":
        return read_npz(path)
    if suffix == ".npy":
        return replace(read_npy([path]), notes=["Pass the folder that holds both x.npy and y.npy."])
    if is_idx(path.name):
        return read_idx(idx_pair(path))
    if suffix in (".json", ".xml") and (name := box_format(path)):
        raise DetectionError(f"{path} has boxes, in {name}'s format", "crop each box into its class's folder")
    if may_be_table(path.name):
        finder = ImageFinder(path.parent, cache(lambda: list_folder(path.parent)))
        return _read_table(open_table(path), finder, split_named(path.name) or "train", stated)
    way_out = _foreign([path]) or f"--data takes {_FORMS}"
    if suffix in IMAGE_SUFFIXES and not _foreign([path]):
        way_out = "it is one image; pass the folder that has a subfolder of images for each class"
    raise DataError(f"{path} cannot be read as data: {way_out}")


def _foreign(paths: Sequence[Path]) -> str:
    for path in paths[:50]:
        if kind := foreign_kind(path):
            is_cifar = "pickle" in kind[0] and re.search("cifar|data_batch", str(path).lower())
            way_out = "`--data cifar10` or `--data cifar100` has these pictures" if is_cifar else kind[1]
            return f"{printable(path.name)} is {kind[0]}; {way_out}"
    return ""


def _read_unpacked(folder: Path, container: Path, stated: Stated) -> RawDataset:
    """Messages name the user's file, not its place in the cache."""

    def renamed(text: str) -> str:
        return text.replace(str(folder), str(container))

    try:
        found = _read_folder(folder, stated, may_unpack=False)
    except DataError as error:
        error.args = (renamed(str(error)),)
        raise
    parts = {
        split: replace(
            part, labels_origin=renamed(part.labels_origin), against_classes=renamed(part.against_classes)
        )
        for split, part in found.parts.items()
    }
    return replace(found, parts=parts, doubt=renamed(found.doubt))


def _read_folder(root: Path, stated: Stated, may_unpack: bool = True) -> RawDataset:
    listing = list_folder(root)
    finder = ImageFinder(root, lambda: listing)
    files = [root / name for folder in listing.walk() for name in folder.others]
    # A preview picture or two may lie beside the real data.
    are_previews = listing.image_count <= _FEW_CLASSES and len(unwrapped(listing).pictured) < 2
    packed = [path for path in files if suffix_of(path.name) == ".parquet"]
    if are_previews and packed and holds_pictures(packed[0]):
        return _read_unpacked(unpacked_parquet(root, packed), root, stated)
    if listing.image_count:
        may_be_beside = not unwrapped(listing).pictured and any(map(holds_samples, listing.others))
        try:
            found = _read_pictures(root, listing, stated)
        except DataError:
            if not (
                are_previews
                and may_be_beside
                and any(not is_table(name) and holds_samples(name) for name in listing.others)
            ):
                raise
        else:
            if any(part.has_targets for part in found.parts.values()) or not (may_be_beside and are_previews):
                return found
    if idx := [path for path in files if is_idx(path.name)]:
        return read_idx(idx)
    if archives := [path for path in files if suffix_of(path.name) == ".npz"]:
        return _merged(root, {path: _as_split(read_npz(path), _split_of(root, path)) for path in archives})
    if arrays := [path for path in files if suffix_of(path.name) == ".npy"]:
        return read_npy(arrays)
    packed = [path for path in files if is_archive(path.name)]
    if tables := [path for path in files if is_table(path.name) and "submission" not in path.name.lower()]:
        if any(_split_of(root, path) for path in tables):
            tables = [path for path in tables if _split_of(root, path)]
        try:
            return _merged(
                root,
                {
                    p: _read_table(open_table(p), finder, _split_of(root, p) or "train", stated)
                    for p in tables
                },
            )
        except DataError as error:
            beside = (
                f"unpack {listed(path.name for path in packed)}"
                if packed
                else _foreign([p for p in files if p not in tables])
            )
            error.args = (f"{error}. {beside[:1].upper()}{beside[1:]}" if beside else str(error),)
            raise
    if len(packed) == 1 and may_unpack:
        return _read_file(packed[0], stated)
    way_out = f"unpack {listed(path.name for path in packed)}" if packed else _foreign(files)
    raise DataError(f"{root} holds no data: {way_out or f'--data takes {_FORMS}'}")


def _read_pictures(root: Path, listing: Listing, stated: Stated) -> RawDataset:
    """Pictures that have masks may have labels too. Those are learned unless maps are wanted."""
    if not (paired := read_pairs(root, listing, stated.wants_maps)):
        beside = LabelChoice(LabelFiles(root, listing, stated))
        return beside.completed(beside.labelled())
    beside, labelled = LabelChoice(LabelFiles(root, without(listing, paired.targets), stated)), None
    if not stated.wants_maps and stated.task != "segmentation":
        try:
            labelled = beside.labelled()
        except DataError:
            if stated.task or stated.target or stated.labels:
                raise
    labels = next(iter(labelled.parts.values())).labels if labelled else None
    # Many folders are not classes, but patients or scenes.
    is_meant = stated.task or stated.target or stated.labels
    if labelled and labels is not None and (is_meant or 1 < len(np.unique(labels)) <= _FEW_CLASSES):
        note = "The masks beside the pictures are left out; `--task segmentation` learns those instead."
        return beside.completed(replace(labelled, notes=[*labelled.notes, note]))
    return beside.completed(paired.found)


def _split_of(root: Path, path: Path) -> SplitName | None:
    return split_in_path(path.relative_to(root))


def _as_split(found: RawDataset, split: SplitName | None) -> RawDataset:
    return (
        replace(found, parts={split: found.parts["train"]})
        if split and set(found.parts) == {"train"}
        else found
    )


def _read_table(table: Table, finder: ImageFinder, split: SplitName, stated: Stated) -> RawDataset:
    column = file_column(table, finder, split, stated.sample)
    if column is None:
        return read_pixel_table(table, split, stated)
    return read_file_table(table, column, finder, split, stated)


def _merged(root: Path, results: dict[Path, RawDataset]) -> RawDataset:
    parts: dict[SplitName, RawSplit] = {}
    sources: dict[SplitName, Path] = {}
    notes: Sequence[str] = []
    missing: dict[str, str] = {}
    for path, found in results.items():
        for split, part in found.parts.items():
            if split in parts and parts[split].has_targets and part.has_targets:
                raise DataError(
                    f"{sources[split].name} and {path.name} in {root} could each be the {split} split; pass "
                    "one of them to --data, or put `train`, `val` and `test` in their names"
                )
            if split not in parts or part.has_targets:
                parts[split], sources[split] = part, path
        notes, missing = [*notes, *found.notes], missing | dict(found.missing)
    first = results[sources.get("train") or next(iter(results))]
    return replace(first, parts=parts, notes=notes, missing=missing)
