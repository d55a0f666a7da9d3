"""Stratified splits that keep each group of samples on one side."""

import numpy as np

from cnnspec.data.samples import Array
from cnnspec.data.splits.split import Split
from cnnspec.errors import DataError

TEST_SHARE = 0.15
MOST_HELD_OUT = 10_000
_FEWEST_TO_SPLIT = 3
"""A class with fewer groups is trained on whole."""


def hold_out(train: Split, by_first_label: bool = False) -> tuple[Split, Split]:
    """The rest and a test part. No seed changes it, so that runs can be compared."""
    return divide(train, min(TEST_SHARE, MOST_HELD_OUT / len(train)), None, by_first_label)


def divide(split: Split, share: float, seed: int | None, by_first_label: bool = False) -> tuple[Split, Split]:
    """Groups that hold several classes are a stratum of their own, unless `by_first_label`."""
    ranks = split.keys if seed is None else shuffled_ranks(split.keys, seed)
    labels, groups = split.strata, split.groups
    _, first, group_of = np.unique(groups, return_index=True, return_inverse=True)
    is_mixed = np.isin(groups, groups[labels != labels[first][group_of]]) & (not by_first_label)
    aside = set_aside(np.where(is_mixed, labels.max() + 1, labels), groups, ranks, share)
    # Every class is still trained on.
    for label in np.setdiff1d(labels, labels[~aside]).tolist():
        if not by_first_label and aside[own := labels == label].all():
            aside &= groups != groups[own][ranks[own].argmax()]
    if split.targets.dtype == bool:
        _share_rare_tags(split, ranks, aside, fewest=_FEWEST_TO_SPLIT - (seed is not None))
    return split.subset(~aside), split.subset(aside)


def _share_rare_tags(split: Split, ranks: Array, aside: Array, fewest: int) -> None:
    """Moves groups, so that a tag with `fewest` samples has one set aside, and the others stay."""
    tags, groups, totals = split.targets, split.groups, split.targets.sum(axis=0)
    needed = np.minimum(totals, fewest - 1)

    def holders(tag: int, among: Array) -> list[int]:
        own = np.flatnonzero(tags[:, tag] & among)
        return list(dict.fromkeys(groups[own[np.argsort(ranks[own])]].tolist()))

    for tag in np.flatnonzero(tags[~aside].sum(axis=0) < needed).tolist():
        for group in holders(tag, aside):
            if tags[~aside, tag].sum() < needed[tag]:
                aside &= groups != group
    for tag in np.flatnonzero(~tags[aside].any(axis=0) & (totals >= fewest)).tolist():
        kept = tags[~aside].sum(axis=0)
        for group in holders(tag, ~aside) * (not tags[aside, tag].any()):
            if (kept - tags[groups == group].sum(axis=0) >= needed).all():
                aside |= groups == group
                break


def fold_numbers(split: Split, count: int, seed: int) -> Array:
    """Each sample's fold. A group stays together, and goes where its class is scarcest."""
    by_rank = np.argsort(shuffled_ranks(split.keys, seed), kind="stable")
    _, first, group_of, sizes = np.unique(
        split.groups[by_rank], return_index=True, return_inverse=True, return_counts=True
    )
    if len(first) < count:
        raise DataError(f"{count} folds need as many unrelated samples or groups, and there are {len(first)}")
    labels, chosen = split.strata[by_rank][first], np.empty(len(first), int)
    filled, totals = np.zeros((labels.max() + 1, count), int), np.zeros(count, int)
    for group in np.lexsort((first, -sizes)).tolist():
        fold = chosen[group] = np.lexsort((totals, filled[labels[group]]))[0]
        filled[labels[group], fold] += sizes[group]
        totals[fold] += sizes[group]
    numbers = np.empty(len(split), int)
    numbers[by_rank] = chosen[group_of]
    return numbers


def shuffled_ranks(keys: Array, seed: int) -> Array:
    """A random order that depends on each sample's content and the seed, not on the other samples."""
    salt, multiplier = np.random.default_rng(abs(seed)).integers(2**64, size=2, dtype=np.uint64)
    return np.asarray((keys ^ salt) * (multiplier | np.uint64(1)))


def set_aside(labels: Array, group_ids: Array, ranks: Array, share: float) -> Array:
    """A mask of `share` of each class: its lowest ranks, each with all of its group."""
    by_rank = np.argsort(ranks, kind="stable")
    _, first, group_of, sizes = np.unique(
        group_ids[by_rank], return_index=True, return_inverse=True, return_counts=True
    )
    group_labels = labels[by_rank][first]
    counts = np.bincount(labels)
    groups = np.lexsort((first, group_labels))
    ends = np.cumsum(np.bincount(group_labels, minlength=len(counts)))
    chosen = np.zeros(len(first), bool)
    for quota, candidates in zip(_quotas(counts, share).tolist(), np.split(groups, ends[:-1]), strict=True):
        if len(candidates) < _FEWEST_TO_SPLIT:
            continue
        left = max(quota, int(sizes[candidates].min()))
        # The last group always stays, so that the class is still trained on.
        for group, size in zip(candidates[:-1].tolist(), sizes[candidates[:-1]].tolist(), strict=True):
            if size <= left:
                chosen[group], left = True, left - size
            if not left:
                break
    mask = np.empty(len(labels), bool)
    mask[by_rank] = chosen[group_of]
    return mask


def _quotas(counts: Array, share: float) -> Array:
    """Each class's share, rounded so that the total is right too."""
    exact = counts * share
    quotas: Array = np.floor(exact + 1e-9).astype(int)
    short = max(0, round(counts.sum() * share) - int(quotas.sum()))
    quotas[np.argsort(quotas - exact, kind="stable")[:short]] += 1
    return quotas
