"""Deals samples out by the lists of a data set's own splits, such as `train.txt` and `test.txt`."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from cnnspec.data.samples import SPLITS, RawDataset, SplitName, words_of
from cnnspec.errors import DataError
from cnnspec.text import counted, listed, printable

Lists = Mapping[Path, Mapping[SplitName, set[str]]]
"""For each file, the images that it lists in each split."""


def with_splits(found: RawDataset, lists: Lists) -> RawDataset:
    labelled = {split: part for split, part in found.parts.items() if part.has_targets}
    if not lists or not labelled:
        return found
    names = {
        split: set(map(part.samples.name, range(len(part.samples)))) for split, part in found.parts.items()
    }
    if all(own <= names.get(split, set()) for each in lists.values() for split, own in each.items()):
        return found
    if len(labelled) > 1:
        return _unused(found, lists, "the data has other splits of its own")
    ((_, part),), every = labelled.items(), set[str]().union(*(names[split] for split in labelled))
    if not (chosen := _one_for_each_split(lists, every)):
        return _unused(found, lists, "several of them are for one split; keep those that are meant")
    place: dict[str, SplitName] = {}
    for split in SPLITS:
        for name in (name for own in chosen.values() for name in own.get(split, ())):
            if place.setdefault(name, split) != split and place[name] != "validation":
                files = listed(path.name for path in chosen)
                raise DataError(
                    f"{files} put {printable(name)} in both the {place[name]} and the {split} split; "
                    "mend them, or say `--split none`"
                )
            place[name] = split
    rest = None if "train" in place.values() else "train"
    splits = [place.get(part.samples.name(index), rest) for index in range(len(part.samples))]
    parts = {split: own for split, own in found.parts.items() if not own.has_targets}
    parts |= {
        split: part.subset([i for i, own in enumerate(splits) if own == split])
        for split in SPLITS
        if split in splits
    }
    files = listed(path.name for path in chosen)
    notes = [f"The splits are read from {files}; `--split none` turns that off."]
    notes += [f"Left out {counted(splits.count(None), 'image')} in none of those."] * (None in splits)
    return replace(
        found, parts=parts, notes=[*found.notes, *notes], reading={**found.reading, "split": files}
    )


def _unused(found: RawDataset, lists: Lists, why: str) -> RawDataset:
    return replace(
        found,
        notes=[*found.notes, f"The lists {listed(path.name for path in lists)} are not used, since {why}."],
    )


def _one_for_each_split(lists: Lists, every: set[str]) -> Lists:
    """From the folder whose lists fit the samples best, and there those with the plainest names."""

    def fit(folder: Path) -> float:
        named = set[str]().union(
            *(own for path in lists if path.parent == folder for own in lists[path].values())
        )
        return len(named & every) / len(named | every)

    folder = max(dict.fromkeys(path.parent for path in lists), key=fit)
    near = {path: own for path, own in lists.items() if path.parent == folder}
    for choice in (
        near,
        {
            path: own
            for path, own in near.items()
            if len(words_of(path.stem)) == 1 and path.stem != "trainval"
        },
    ):
        splits = [split for own in choice.values() for split in own]
        if len(splits) == len(set(splits)):
            return choice
    return {}
