"""Works out which reader a file or folder needs."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np

from cnnspec.data.images.reading import IMAGE_SUFFIXES
from cnnspec.data.readers.arrays import read_npy, read_npz
from cnnspec.data.readers.file_table import ImageFinder, file_column, read_file_table, with_columns
from cnnspec.data.readers.folders import read_folders, unwrapped
from cnnspec.data.readers.idx import idx_pair, is_idx, read_idx
from cnnspec.data.readers.listing import Listing, list_folder, suffix_of
from cnnspec.data.readers.pairs import read_pairs, without
from cnnspec.data.readers.pixel_table import read_pixel_table
from cnnspec.data.readers.table import NoColumnError, Table, is_table, open_table
from cnnspec.data.samples import ImageFiles, RawDataset, RawSplit, SplitName, split_named
from cnnspec.data.stated import Stated
from cnnspec.errors import DataError
from cnnspec.text import counted, listed

_FORMS = (
    "class folders of images, images beside masks, an .npz file, a CSV of pixels or of file names and "
    "labels, or IDX files"
)
_FEW = 10
_ARCHIVES = (".zip", ".tar", ".tgz", ".tar.gz", ".7z", ".rar")


def holds_samples(name: str) -> bool:
    """Whether a file is of a kind that holds or lists many samples."""
    return suffix_of(name) in (".npz", ".npy") or is_table(name) or is_idx(name)


def read_path(path: Path, stated: Stated) -> RawDataset:
    """One split alone is `train`, whatever its file is called: it is what the user pointed at."""
    found = (_read_folder if path.is_dir() else _read_file)(path, stated)
    return (
        replace(found, parts={"train": next(iter(found.parts.values()))}) if len(found.parts) == 1 else found
    )


def _read_file(path: Path, stated: Stated) -> RawDataset:
    suffix = suffix_of(path.name)
    if suffix == ".npz":
        return read_npz(path)
    if suffix == ".npy":
        return replace(read_npy([path]), notes=["Pass the folder that holds both x.npy and y.npy."])
    if is_idx(path.name):
        return read_idx(idx_pair(path))
    if is_table(path.name) or suffix == ".txt":
        finder = ImageFinder(path.parent, cache(lambda: list_folder(path.parent)))
        return _read_table(open_table(path), finder, split_named(path.name) or "train", stated)
    way_out = f"--data takes {_FORMS}"
    if path.name.lower().endswith(_ARCHIVES):
        way_out = "unpack it, and pass the folder"
    elif suffix in (".xls", ".xlsx", ".ods"):
        way_out = "save it as `CSV UTF-8`"
    elif suffix in IMAGE_SUFFIXES:
        way_out = "it is one image; pass the folder that has a subfolder of images for each class"
    raise DataError(f"{path} cannot be read as data: {way_out}")


def _read_folder(root: Path, stated: Stated) -> RawDataset:
    listing = list_folder(root)
    finder = ImageFinder(root, lambda: listing)
    if listing.image_count:
        paired = read_pairs(root, listing, stated.wants_maps)
        if paired:
            return _with_pairs(root, without(listing, paired.targets), paired.found, stated)
        if found := _read_label_tables(root, listing, finder, stated):
            return found
        # A preview picture or two may lie beside the real data.
        if unwrapped(listing).pictured or not any(map(holds_samples, listing.others)):
            return _described(read_folders(root, listing), root, listing, finder)
    files = [root / name for folder in listing.walk() for name in folder.others]
    if idx := [path for path in files if is_idx(path.name)]:
        return read_idx(idx)
    if archives := [path for path in files if suffix_of(path.name) == ".npz"]:
        return _merged(root, {path: _as_split(read_npz(path), _split_of(root, path)) for path in archives})
    if arrays := [path for path in files if suffix_of(path.name) == ".npy"]:
        return read_npy(arrays)
    if tables := [path for path in files if _is_data_table(path.name)]:
        if any(_split_of(root, path) for path in tables):
            tables = [path for path in tables if _split_of(root, path)]
        return _merged(
            root,
            {p: _read_table(open_table(p), finder, _split_of(root, p) or "train", stated) for p in tables},
        )
    packed = [path.name for path in files if path.name.lower().endswith(_ARCHIVES)]
    raise DataError(
        f"{root} holds no data: " + (f"unpack {listed(packed)}" if packed else f"--data takes {_FORMS}")
    )


def _with_pairs(root: Path, pictures: Listing, paired: RawDataset, stated: Stated) -> RawDataset:
    """Pictures that have masks may have labels too. Those are learned unless maps are wanted."""
    finder, labelled = ImageFinder(root, lambda: pictures), None
    if not stated.wants_maps and stated.task != "segmentation":
        try:
            labelled = _read_label_tables(root, pictures, finder, stated) or read_folders(root, pictures)
        except DataError:
            if stated.task or stated.target:
                raise
    labels = next(iter(labelled.parts.values())).labels if labelled else None
    # Many folders are not classes, but patients or scenes.
    if (
        labelled
        and labels is not None
        and (stated.task or stated.target or 1 < len(np.unique(labels)) <= _FEW)
    ):
        note = "The masks beside the pictures are left out; `--task segmentation` learns those instead."
        return replace(_described(labelled, root, pictures, finder), notes=[*labelled.notes, note])
    return _described(paired, root, pictures, finder)


def _described(found: RawDataset, root: Path, listing: Listing, finder: ImageFinder) -> RawDataset:
    """A table that gives no labels may still say whose each image is."""
    for path in (root / name for folder in listing.walk() for name in folder.others if _is_data_table(name)):
        with suppress(DataError):
            table = open_table(path)
            if (column := file_column(table, finder, _split_of(root, path) or "train")) is not None:
                found = with_columns(found, table, column, finder)
    return found


def _is_data_table(name: str) -> bool:
    return is_table(name) and "submission" not in name.lower()


def _split_of(root: Path, path: Path) -> SplitName | None:
    return next(filter(None, map(split_named, reversed(path.relative_to(root).parts))), None)


def _as_split(found: RawDataset, split: SplitName | None) -> RawDataset:
    return (
        replace(found, parts={split: found.parts["train"]})
        if split and set(found.parts) == {"train"}
        else found
    )


def _read_table(table: Table, finder: ImageFinder, split: SplitName, stated: Stated) -> RawDataset:
    column = file_column(table, finder, split)
    if column is None:
        return read_pixel_table(table, split, stated.target)
    return read_file_table(table, column, finder, split, stated)


def _read_label_tables(
    root: Path, listing: Listing, finder: ImageFinder, stated: Stated
) -> RawDataset | None:
    """Labels from CSV files among the images, if there are any for training."""
    top = unwrapped(listing)
    has_class_folders = False
    with suppress(DataError):
        has_class_folders = not read_folders(root, listing).doubt
    results, lacking = {}, None
    for folder in listing.walk():
        above_images = f"{top.path}/".startswith(f"{folder.path}/") or not folder.path
        if not (above_images or not folder.image_count or split_named(folder.path.rpartition("/")[2])):
            continue
        for path in (root / name for name in folder.others if _is_data_table(name)):
            split = _split_of(root, path) or "train"
            try:
                table = open_table(path)
            except DataError:
                if has_class_folders and "label" not in path.name.lower():
                    continue
                raise
            column = file_column(table, finder, split)
            # Beside class folders, a table is only about labels if it says so.
            about_labels = table.label_column() is not None or "label" in path.name.lower() or stated.target
            if column is not None and (about_labels or not has_class_folders):
                try:
                    results[path] = read_file_table(table, column, finder, split, stated)
                except NoColumnError as error:  # A list of test files has none.
                    lacking = lacking or error
    if lacking and not results:
        raise lacking
    training = [found.parts["train"] for found in results.values() if "train" in found.parts]
    if not any(part.has_targets for part in training):
        return None
    if (
        has_class_folders
        and 2 * sum(len(part.samples) for found in results.values() for part in found.parts.values())
        < listing.image_count
    ):
        return None
    found = _merged(root, results)
    notes = [
        f"The labels are read from {listed(str(path.relative_to(root)) for path in results)}.",
        *found.notes,
    ]
    used = {
        name
        for part in found.parts.values()
        for files in (part.samples, part.maps)
        if isinstance(files, ImageFiles)
        for name in files.names
    }
    if unlisted := [name for name in listing.all_images() if name not in used]:
        notes.append(f"Left out {counted(len(unlisted), 'image')} with no label: {listed(unlisted, 3)}.")
    return replace(found, notes=notes)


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
