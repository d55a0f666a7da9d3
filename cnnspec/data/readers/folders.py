"""Reads class folders, with or without splits, in the arrangements that downloads come in."""

import re
from collections import Counter
from collections.abc import Collection, Mapping
from pathlib import Path

import numpy as np

from cnnspec.data.names import match_classes
from cnnspec.data.readers.listing import Listing
from cnnspec.data.samples import ImageFiles, RawDataset, RawSplit, SplitName, split_named, words_of
from cnnspec.errors import DataError
from cnnspec.text import counted, listed, printable

Classes = Mapping[str, Listing]

_PLAIN_SPLITS = {"train", "training", "val", "valid", "validation", "test", "testing"}
_UNLABELLED = {"test", "testing", "test1", "unlabeled", "unlabelled", "pred", "predict", "prediction"}
_PICTURES = {"images", "image", "img", "imgs"}


def read_folders(root: Path, listing: Listing) -> RawDataset:
    top = unwrapped(listing)
    if not top.pictured:
        return _unlabelled(root, {"train": top})
    splits = _split_folders(top) or _splits_within_classes(top) or _without_splits(top)
    first = next(iter(splits.values()))
    if isinstance(first, Listing):
        return _unlabelled(root, {name: each for name, each in splits.items() if isinstance(each, Listing)})
    parts: dict[SplitName, RawSplit] = {}
    notes: list[str] = []
    for split, content in splits.items():
        if isinstance(content, Listing):
            parts[split] = RawSplit(ImageFiles(root, content.all_images()), None)
        else:
            parts[split] = _labelled(root, content)
    used = {
        name for part in parts.values() if isinstance(part.samples, ImageFiles) for name in part.samples.names
    }
    if unused := [name for name in listing.all_images() if name not in used]:
        places = dict.fromkeys(name.rpartition("/")[0] or name for name in unused)
        notes.append(f"Left out {counted(len(unused), 'image')} outside the class folders: {listed(places)}.")
    class_folders = [
        f for content in splits.values() if not isinstance(content, Listing) for f in content.values()
    ]
    if others := [name for each in class_folders for folder in each.walk() for name in folder.others]:
        notes.append(
            f"Ignored {counted(len(others), 'file')} of kinds other than images: {listed(others, 3)}."
        )
    parents = {each.path.rpartition("/")[0] for each in first.values()}
    siblings = (
        child for folder in listing.walk() if folder.path in parents for child in folder.children.values()
    )
    if empty := [child.path for child in siblings if not child.image_count]:
        notes.append(f"These folders hold no images, so they are not classes: {listed(empty)}.")
    reading = {"sample": "each image", "target": "its folder's name"}
    return RawDataset(
        parts, notes, source="folders", reading=reading | ({"split": "the folders"} if len(parts) > 1 else {})
    )


def unwrapped(folder: Listing, classes: Collection[str] = ()) -> Listing:
    """Goes down through folders that hold just one other, as unpacked archives do, but not into a class."""
    while len(folder.pictured) == 1 and not match_classes(folder.pictured, list(classes)):
        (child,) = folder.pictured.values()
        if len(folder.images) > child.image_count:
            break
        folder = child
    return folder


def _split_folders(top: Listing) -> dict[SplitName, Classes | Listing]:
    """Each split's class folders, or its one folder if it has no labels. Empty if these are not splits."""
    named: dict[SplitName, list[Listing]] = {"train": [], "validation": [], "test": []}
    others = {}
    for name, child in top.pictured.items():
        if split := split_named(name):
            named[split].append(child)
        else:
            others[name] = child
    evaluated = [folder for folder in named["test"] if {"eval", "evaluation"} & set(words_of(folder.path))]
    if len(named["test"]) > len(evaluated) > 0 and not named["validation"]:
        named["validation"], named["test"] = evaluated, [f for f in named["test"] if f not in evaluated]
    only: dict[SplitName, Listing] = {}
    for split, folders in named.items():
        labelled = [folder for folder in folders if unwrapped(folder).pictured]
        if len(labelled) > 1:
            raise DataError(
                f"{listed(folder.path for folder in labelled)} are all named as the {split} split; "
                "merge them, or move away those that are not meant"
            )
        if folders:
            only[split] = (labelled or folders)[0]
    layouts = [unwrapped(folder).pictured for folder in only.values()]
    classes: Classes = next(filter(None, layouts), {})
    if not classes:
        # With no class folders below them, `train` is a class (the vehicle) unless nothing else is here.
        one_class = "train" in only and len(only) > 1 and not others
        return {split: unwrapped(folder) for split, folder in only.items()} if one_class else {}
    splits: dict[SplitName, Classes | Listing] = {}
    if "train" not in only and match_classes(others, list(classes)):
        splits["train"] = classes = others
    elif (
        len(only) == 1
        and len(others) > 1
        and not any(match_classes(unwrapped(o).pictured, list(classes)) for o in others.values())
    ):
        return {}
    for split, folder in only.items():
        inner = unwrapped(folder, classes if splits else ())
        splits[split] = inner.pictured or inner
    return splits


def _splits_within_classes(top: Listing) -> dict[SplitName, Classes | Listing]:
    """`cat/train`, `cat/test`, `dog/train` and so on."""
    splits: dict[SplitName, dict[str, Listing]] = {"train": {}, "validation": {}, "test": {}}
    for name, child in top.pictured.items():
        inner = {split_named(n): folder for n, folder in child.pictured.items() if n.lower() in _PLAIN_SPLITS}
        if child.images or "train" not in inner or len(inner) != len(child.pictured):
            return {}
        for split, classes in splits.items():
            if split in inner:
                classes[name] = inner[split]
    return {split: classes for split, classes in splits.items() if classes}


def _without_splits(top: Listing) -> dict[SplitName, Classes | Listing]:
    classes = top.pictured
    unlabelled = [name for name in classes if name.lower() in _UNLABELLED]
    if len(unlabelled) != 1 or len(classes) < 3:
        return {"train": classes}
    test = classes.pop(unlabelled[0])
    return {"train": classes, "test": test}


def _labelled(root: Path, classes: Classes) -> RawSplit:
    # An archive often holds a second copy of itself beside the classes.
    classes = {
        name: folder
        for name, folder in classes.items()
        if not 2 <= len(folder.pictured) == len(classes) - 1 or set(folder.pictured) != set(classes) - {name}
    }
    layouts = {frozenset(folder.pictured) for folder in classes.values()}
    shared = sorted(next(iter(layouts)))
    if len(layouts) == 1 and len(shared) > 1 and len(classes) > 1:
        pictures = [name for name in shared if name.lower() in _PICTURES]
        if not pictures:
            raise DataError(
                f"{listed(classes)} in {root} each hold the folders {listed(shared)}, so either could be the "
                "classes. Point --data at the folder whose subfolders are the classes, or put each class's "
                "images directly in its folder"
            )
        classes = {name: folder.children[pictures[0]] for name, folder in classes.items()}
    images = {name: folder.all_images() for name, folder in classes.items()}
    labels = np.repeat(np.array(list(images)), [len(names) for names in images.values()])
    return RawSplit(ImageFiles(root, [name for names in images.values() for name in names]), labels)


def _unlabelled(root: Path, splits: Mapping[SplitName, Listing]) -> RawDataset:
    parts = {name: RawSplit(ImageFiles(root, each.all_images()), None) for name, each in splits.items()}
    return RawDataset(parts, source="folders", doubt=_flat_folder(root, next(iter(splits.values()))))


def _flat_folder(root: Path, folder: Listing) -> str:
    names = [name.rpartition("/")[2] for name in folder.all_images()]
    prefixes = Counter(match[1] for name in names if (match := re.match(r"([^\W\d]+?)[-_. ]*\(?\d", name)))
    cause = "there is only one folder of images, so there are no classes to tell apart"
    if 1 < len(prefixes) <= max(2, len(names) // 2):
        cause = f"the labels ({listed(prefixes)}) seem to be in the file names, such as {printable(names[0])}"
    return (
        f"{root / folder.path} has no class folders: {cause}. Move the images into one folder per class, "
        "or list them in a CSV file with the columns `file` and `label` and pass that to --data"
    )
