"""Puts samples that belong together in one group, so that no split parts them."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np
from xxhash import xxh3_128

from cnnspec.data.info import DatasetInfo
from cnnspec.data.parallel import one_blas_thread
from cnnspec.data.readers.group_column import NO_GROUPS, group_column, group_values
from cnnspec.data.samples import Array, SplitName
from cnnspec.data.similarity.near_copies import connected, near_copies
from cnnspec.data.similarity.plainness import are_plain
from cnnspec.data.similarity.thumbnails import PICTURE_RANK
from cnnspec.data.splits.split import Split
from cnnspec.data.storage import cache_folder, forget_unused, room_for
from cnnspec.errors import DataError
from cnnspec.files import replacing
from cnnspec.text import counted, listed, printable

_SEARCH_VERSION = 2
"""Raise it when the search finds other pairs."""
_FEW_LOOKS = 2
_WORTH_CACHING = 3000


@dataclass(frozen=True)
class Grouped:
    splits: Mapping[SplitName, Split]
    column: str | None
    notes: tuple[str, ...]
    is_off: bool
    """Whether `group none` was asked for."""


@one_blas_thread()
def grouped(splits: Mapping[SplitName, Split], survey: DatasetInfo, asked: str | None) -> Grouped:
    """Joins identical samples and, unless `asked` is `none`, near-copies and those that a column joins."""
    first, every = next(iter(splits)), list(splits.values())
    count, starts = sum(map(len, every)), np.cumsum([len(split) for split in every])[:-1]
    pairs = [
        _equal(np.concatenate([getattr(split, kind) for split in every])) for kind in ("keys", "identities")
    ]
    notes = []
    if asked != NO_GROUPS:
        thumbnails = np.concatenate([split.thumbnails for split in every])
        alike = _near_copies(thumbnails, rank := every[0].stored.rank)
        if rank == PICTURE_RANK:
            alike = _plain_by_label(alike, thumbnails, _kinds(every))
        if _is_one_look_a_class(connected(count, alike)[: len(every[0])], every[0].strata):
            notes.append(
                "Within most classes all samples look alike, so the score tells only how well the model "
                "knows those very looks. Only identical samples are kept on one side of a split."
            )
        else:
            pairs.append(alike)
    notes += _copy_notes(every[0], connected(count, np.concatenate(pairs))[: len(every[0])])
    if column := group_column(survey.splits[first].columns, every[0].strata, every[0].positions, asked):
        values = np.concatenate(
            [
                group_values(survey.splits[name].columns.get(column) or [""] * len(split.samples))[
                    split.positions
                ]
                for name, split in splits.items()
            ]
        )
        joined = _equal(values)
        pairs.append(joined[values[joined[:, 0]] != ""])
        made = counted(len(set(values.tolist()) - {""}), "group")
        notes.append(
            f"The column `{printable(column)}` makes {made}, each "
            "kept on one side of a split; `group none` turns that off."
        )
    groups = np.split(connected(count, np.concatenate(pairs)), starts)
    regrouped = {name: replace(splits[name], groups=own) for name, own in zip(splits, groups, strict=True)}
    return Grouped(regrouped, column, tuple(notes), asked == NO_GROUPS)


def _kinds(splits: Sequence[Split]) -> Array:
    """A number for each sample, equal where their targets are."""
    if splits[0].has_classes:
        return np.concatenate([split.strata for split in splits])
    return np.unique(np.concatenate([split.target_keys for split in splits]), return_inverse=True)[1]


def _plain_by_label(pairs: Array, thumbnails: Array, labels: Array) -> Array:
    """Parts each group of mostly plain pictures by label: an upright bar is no copy of a level one."""
    groups = connected(len(labels), pairs)
    mixed = np.flatnonzero(np.isin(groups, groups[labels != labels[groups]]))
    votes = np.bincount(groups[mixed], are_plain(thumbnails[mixed]) - 0.5, len(labels))
    return _equal(groups * (int(labels.max()) + 1) + np.where(votes[groups] > 0, labels, 0))


def _is_one_look_a_class(groups: Array, labels: Array) -> bool:
    """Then the likeness is what defines a class, and no split could keep it on one side."""
    (classes, _), sizes = np.unique(np.stack([labels, groups]), axis=1, return_counts=True)
    totals = np.bincount(labels)
    is_whole_class = (sizes >= 0.9 * totals[classes]) & (sizes > 2)
    return bool(2 * is_whole_class.sum() > np.count_nonzero(totals))


def _equal(values: Array) -> Array:
    """Pairs each sample with the first that has its value."""
    _, first, inverse = np.unique(values, return_index=True, return_inverse=True)
    pairs = np.stack([first[inverse], np.arange(len(values))], 1)
    return np.asarray(pairs[pairs[:, 0] != pairs[:, 1]])


def _near_copies(thumbnails: Array, rank: int) -> Array:
    if len(thumbnails) < _WORTH_CACHING:
        return near_copies(thumbnails, rank)
    digest = xxh3_128(thumbnails.data, seed=8 * _SEARCH_VERSION + rank)
    path = cache_folder() / f"{digest.hexdigest()}.pairs"
    with suppress(Exception), np.load(path) as saved:  # Absent, or damaged in any of a zip file's ways.
        return np.asarray(saved["pairs"])
    pairs = near_copies(thumbnails, rank)
    with suppress(OSError, DataError):  # The search is only repeated.
        forget_unused(room_for(pairs.nbytes))
        with replacing(path) as draft, draft.open("wb") as file:
            np.savez(file, pairs=pairs)
    return pairs


def _copy_notes(train: Split, groups: Array) -> list[str]:
    notes = []
    if len(copies := _equal(groups)):
        example = f"{printable(train.name(copies[0, 0]))} and {printable(train.name(copies[0, 1]))}"
        notes.append(
            f"The data has {counted(len(copies), 'duplicate or near-copy', 'duplicates or near-copies')}, "
            f"such as {example}; copies stay on one side of a split."
        )
    identical, kinds = _equal(train.identities), _kinds([train])
    if len(conflicts := identical[kinds[identical[:, 0]] != kinds[identical[:, 1]]]):
        pairs = (f"{train.name(first)} and {train.name(other)}" for first, other in conflicts.tolist())
        notes.append(f"Identical samples have different labels: {listed(pairs, 3)}.")
    return notes


def shared_samples(splits: Mapping[SplitName, Split]) -> dict[tuple[SplitName, SplitName], Array]:
    """For each pair of splits that overlap, the second's samples whose group the first has too."""
    shared = {
        (first, second): np.flatnonzero(np.isin(splits[second].groups, splits[first].groups))
        for first, second in combinations(splits, 2)
    }
    return {pair: indices for pair, indices in shared.items() if len(indices)}


def without_leaks(found: Grouped) -> Grouped:
    """Leaves out of each split what belongs with a later one, so that the test split stays whole."""
    splits, notes = dict(found.splits), list(found.notes)
    why = "copies or near-copies" + (
        f" of, or share a `{printable(found.column)}` with," if found.column else " of"
    )
    for (first, second), indices in reversed(shared_samples(found.splits).items()):
        leaking = np.isin(splits[first].groups, found.splits[second].groups)
        kept = leaking if found.is_off else leaking & (first == "train" and _needed(splits[first], leaking))
        if count := int(kept.sum()):
            example = printable(splits[first].name(int(kept.argmax())))
            notes.append(
                f"The {second} score is not on unseen data: the {second} split shares "
                f"{counted(count, f'{first} sample')}, such as {example}, "
                + ("which `group none` keeps." if found.is_off else "kept because too few others are left.")
            )
        if count := int((left_out := leaking & ~kept).sum()):
            shared = indices[np.isin(found.splits[second].groups[indices], splits[first].groups[left_out])]
            names = listed(map(found.splits[second].name, shared.tolist()), 3)
            notes.append(
                f"Left out {counted(count, f'{first} sample')} that the {second} split shares: {why} {names}."
            )
            splits[first] = splits[first].subset(~left_out)
    return replace(found, splits=splits, notes=tuple(notes))


def _needed(split: Split, leaking: Array) -> Array:
    """The leaking samples that are a whole class of few looks, or plain pictures and a third of the split."""
    is_much = split.stored.rank == PICTURE_RANK and 3 * leaking.sum() > len(split)
    if is_much and are_plain(split.subset(leaking).thumbnails).mean() > 0.5:
        return leaking
    emptied = leaking & ~np.isin(split.strata, split.strata[~leaking])
    for stratum in np.unique(split.strata[emptied]):
        if len(np.unique(split.groups[members := split.strata == stratum])) > _FEW_LOOKS:
            raise DataError(
                f"every training sample in the class of {printable(split.name(int(members.argmax())))} is "
                "shared with the test or validation split, so no score would be honest. "
                "Give the data without those splits, or say `group none` to train all the same"
            )
    return emptied
