"""Pairs pictures with their masks or targets, by the names of the files and their folders."""

import re
from collections import defaultdict
from collections.abc import Collection
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Literal, NamedTuple

from cnnspec.data.readers.listing import Listing, suffix_of
from cnnspec.data.samples import ImageFiles, RawDataset, RawSplit, SplitName, split_named, words_of
from cnnspec.errors import DataError
from cnnspec.text import counted, listed, printable

Role = Literal["masks", "pairs"]
_INPUTS = "images?|imgs?|jpegimages|inputs?|frames?|photos?|pictures?|originals?|sat|rgb|src|source"
_MASKS = "masks?|labels?|annot|annotations?|trimaps?|segs?|segmentations?|segmentationclass|gt|groundtruth"
_TARGETS = "targets?"
# These may as well be classes, so they pair only for a network that ends in a map.
_WORSE, _BETTER = (
    "noisy|dirty|lr|low|lowres|blur|blurry|blurred|a|x",
    "clean|cleaned|hr|high|highres|sharp|outputs?|b|y",
)
_RESPELT = {
    "groundtruth": r"ground[-_ ]?truths?",
    "jpegimages": "jpegimages",
    r"\1 annot": "(train|val|test)annot",
}
_RESPELT |= {"segmentationclass": "segmentationclass", r"\1res": r"(low|high)[-_ ]?res(olution)?"}


INPUT_WORDS, TARGET_WORDS = f"{_INPUTS}|{_WORSE}", f"{_MASKS}|{_TARGETS}|{_BETTER}"


class Paired(NamedTuple):
    found: RawDataset
    targets: Collection[str]
    """Every file that is named as a mask or a target, whether or not it has a picture."""


def _words(name: str) -> list[str]:
    for plain, written in _RESPELT.items():
        name = re.sub(written, plain, name, flags=re.IGNORECASE)
    return words_of(name)


def _role(word: str, wants_maps: bool) -> Role | None:
    if re.fullmatch(_MASKS, word):
        return "masks"
    return "pairs" if re.fullmatch(f"{_TARGETS}|{_BETTER}" if wants_maps else _TARGETS, word) else None


def role_of(heading: str) -> Role | None:
    return next(filter(None, (_role(word, False) for word in _words(heading))), None)


def read_pairs(root: Path, listing: Listing, wants_maps: bool) -> Paired | None:
    """None unless most of the files that are named as masks or targets have a picture."""
    names = listing.all_images()
    if not wants_maps and not re.search(f"{_MASKS}|{_TARGETS}|truth", "\n".join(names).lower()):
        return None
    of_inputs = re.compile(INPUT_WORDS if wants_maps else _INPUTS)

    @cache
    def parsed(name: str, is_file: bool) -> tuple[Role | None, tuple[str, ...]]:
        """The role that a file's or folder's name gives, and its other words."""
        words = _words(re.sub(r"(?<=\d)x[2348]$", "", name) if wants_maps else name)
        # In a file's name, a lone letter is part of its number.
        roles = [None if is_file and len(word) == 1 else _role(word, wants_maps) for word in words]
        is_input = [of_inputs.fullmatch(word) and not (is_file and len(word) == 1) for word in words]
        rest = (word for word, *marks in zip(words, roles, is_input, strict=True) if not any(marks))
        return next(filter(None, roles), None), tuple(rest)

    inputs, targets = (
        defaultdict[tuple[str, ...], list[str]](list),
        defaultdict[tuple[str, ...], list[str]](list),
    )
    roles = set[Role]()
    for name in names:
        folder, _, file = name.rpartition("/")
        of_folder, place = parsed(folder, False)
        stem = file[: len(file) - len(suffix_of(file))]
        of_file, words = parsed(stem.removesuffix("_L") if of_folder else stem, True)
        (targets if (role := of_folder or of_file) else inputs)[*place, "/", *words].append(name)
        roles |= {role} if role else set()
    shared = [key for key in inputs if key in targets]
    every_target = [name for own in targets.values() for name in own]
    if 2 * len(shared) < len(targets) or not shared:
        _refuse_unmatched(listing, every_target)
        return None
    if twice := next((own for key in shared for own in (inputs[key], targets[key]) if len(own) > 1), None):
        raise DataError(f"{listed(twice)} in {root} have the same name, so they cannot be paired; keep one")

    # A `gt` beside `inputs` may be either; the task looks at its values.
    source: Role = "masks" if roles == {"masks"} else "pairs"
    noun = "mask" if source == "masks" else "target"
    by_split = defaultdict[SplitName, dict[str, str | None]](dict)
    for key, own in inputs.items():
        for name in own:
            split: SplitName = next(filter(None, map(split_named, name.split("/")[:-1])), "train")
            by_split[split][name] = targets[key][0] if key in targets else None
    parts, missing = {}, dict[str, str]()
    for split, files in by_split.items():
        if pairs := {name: target for name, target in files.items() if target}:
            maps = ImageFiles(root, list(pairs.values()))
            parts[split] = RawSplit(ImageFiles(root, list(pairs)), None, _folders(pairs), maps=maps)
            missing |= {name: f"it has no {noun}" for name in files if name not in pairs}
        else:
            parts[split] = RawSplit(ImageFiles(root, list(files)), None)
    lone = [name for key, own in targets.items() if key not in inputs for name in own]
    notes = [f"Left out {counted(len(lone), noun)} with no picture: {listed(lone, 3)}."] * bool(lone)
    reading = {"sample": "each image", "target": f"the {noun} of the same name"}
    reading |= {"split": "the folders"} if len(parts) > 1 else {}
    return Paired(RawDataset(parts, notes, missing, source, reading=reading), frozenset(every_target))


def _folders(names: Collection[str]) -> dict[str, list[str]]:
    """Many folders are mostly one for each patient or video, which makes them groups."""
    return {"folder_id": [name.rpartition("/")[0] for name in names]}


def _refuse_unmatched(listing: Listing, targets: Collection[str]) -> None:
    for folder in listing.walk():
        pictures = [child for name, child in folder.pictured.items() if re.fullmatch(_INPUTS, name.lower())]
        maps = [child for name, child in folder.pictured.items() if _role(name.lower(), False)]
        if pictures and maps and targets:
            examples = (printable(each[0].all_images()[0]) for each in (pictures, maps))
            raise DataError(
                f"the files in {printable(pictures[0].path)} and {printable(maps[0].path)} do not pair up by "
                f"name ({' and '.join(examples)}); give each mask or target its picture's name"
            )


def without(listing: Listing, names: Collection[str]) -> Listing:
    children = {name: without(child, names) for name, child in listing.children.items()}
    children = {
        n: child for n, child in children.items() if child.image_count or not listing.children[n].image_count
    }
    images = [name for name in listing.images if name not in names]
    count = len(images) + sum(child.image_count for child in children.values())
    return replace(listing, images=images, children=children, image_count=count)
