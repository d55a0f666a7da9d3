"""Stratified splits that keep identical samples on one side."""

import numpy as np

from cnnspec.data.samples import Array

_FEWEST_TO_SPLIT = 3
"""A class with fewer distinct samples is trained on whole."""


def shuffled_ranks(keys: Array, seed: int) -> Array:
    """A random order that depends on each sample's content and the seed, not on the other samples."""
    salt, multiplier = np.random.default_rng(abs(seed)).integers(2**64, size=2, dtype=np.uint64)
    return np.asarray((keys ^ salt) * (multiplier | np.uint64(1)))


def set_aside(labels: Array, identities: Array, ranks: Array, share: float) -> Array:
    """A mask of `share` of each class: its lowest ranks, each with all of its copies."""
    by_rank = np.argsort(ranks, kind="stable")
    _, first, group_of, sizes = np.unique(
        identities[by_rank], return_index=True, return_inverse=True, return_counts=True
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
