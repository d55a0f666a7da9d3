"""Finds the samples that are copies of one another: re-saved, resized or augmented.

Descriptors propose pairs, and the likeliest are compared in detail. A pair counts only if it matches far
better than its two samples match their background: neighbours too far down the list to be copies.
"""

import numpy as np
from numpy.typing import NDArray

from cnnspec.data.descriptors import picture_descriptors, plain_descriptors
from cnnspec.data.mismatch import Measure, aligned_mismatch, plain_mismatch, still_mismatch
from cnnspec.data.neighbours import Neighbours, nearest
from cnnspec.data.planes import ORIENTATIONS, oriented
from cnnspec.data.thumbnails import PICTURE_RANK, THUMBNAIL_BYTES, THUMBNAIL_SIDE, Floats

Indices = NDArray[np.intp]

# More look-alikes than this, or than a quarter of the set, are a kind of picture and not copies of one.
_BACKGROUND_RANK = 64
_CANDIDATES = 16
_BATCH = 512
_CHUNK = 64
# The search ends when this many comparisons have gone by, less `_REWARD` for each pair found.
_PATIENCE = 2500
_REWARD = 40
_RUNGS = (0.12, 0.35, 1.0)
_NO_COPY = 0.1
_LENIENCE = 4
_LOOSEST = 0.2
_SLOPE = 0.35
_FLOOR = 0.03


def near_copies(thumbnails: NDArray[np.uint8], rank: int) -> Indices:
    """Enough pairs of indices for `connected` to put each sample with its copies; not every such pair.

    `rank` is the number of axes of a sample. Flat samples are copies of nothing.
    """
    distinct, identical = _distinct(thumbnails)
    if len(distinct) < 2:
        return identical
    return np.concatenate([identical, distinct[_similar(thumbnails[distinct], rank)]])


def connected(count: int, pairs: Indices) -> Indices:
    """Each sample's group: the lowest index that a chain of pairs leads to."""
    groups = np.arange(count)
    ends = np.asarray(pairs, np.intp).reshape(-1, 2)
    while len(ends := ends[ends[:, 0] != ends[:, 1]]):
        np.minimum.at(groups, ends.max(1), ends.min(1))
        while ((above := groups[groups]) != groups).any():
            groups = above
        ends = groups[ends]
    return groups


def _distinct(thumbnails: NDArray[np.uint8]) -> tuple[Indices, Indices]:
    """One index for each different thumbnail, and the pairs that tie the rest to those.

    They are sorted by content, so nothing that follows depends on the order of the samples.
    """
    order = np.ascontiguousarray(thumbnails).view(f"S{THUMBNAIL_BYTES}").ravel().argsort(kind="stable")
    order = order[thumbnails.max(1)[order] > 0]
    is_new = np.ones(len(order), bool)
    for at in range(1, len(order), _BATCH):
        rows = thumbnails[order[at - 1 : at + _BATCH]]
        is_new[at : at + _BATCH] = (rows[1:] != rows[:-1]).any(1)
    distinct = order[is_new]
    return distinct, np.stack([distinct[is_new.cumsum() - 1], order], 1)[~is_new]


def _similar(thumbnails: NDArray[np.uint8], rank: int) -> Indices:
    count, are_pictures = len(thumbnails), rank == PICTURE_RANK
    describe = picture_descriptors if are_pictures else plain_descriptors
    neighbours = nearest(*describe(thumbnails), _BACKGROUND_RANK)
    filled = np.isfinite(neighbours.distance).sum(1)
    background = np.minimum(filled, max(count // 4, 8)) - 1
    measures = (still_mismatch, aligned_mismatch) if are_pictures else (plain_mismatch,)
    judges = [_Judge(measure, thumbnails, neighbours, background) for measure in measures]

    samples, places = _candidates(neighbours, background)
    pairs = np.stack([samples, neighbours.index[samples, places]], 1)
    # Each pair's mismatch, as a multiple of the most that copies may have.
    excess = np.full(len(pairs), np.inf, np.float32)
    groups = np.arange(count)
    credit = patience = _PATIENCE + count // 40
    for at in range(0, len(pairs), _BATCH):
        waiting = np.arange(at, min(at + _BATCH, len(pairs)))
        for judge in judges:
            waiting = waiting[groups[pairs[waiting, 0]] != groups[pairs[waiting, 1]]]
            verdicts, work = judge.excess(samples[waiting], places[waiting])
            excess[waiting] = np.minimum(excess[waiting], verdicts)
            if len(found := waiting[verdicts < 1]):
                groups = connected(count, groups[pairs[found]])[groups]
            credit += _REWARD * len(found) - work // len(judges)
        if (credit := min(credit, patience)) < 0:
            break
    return np.concatenate([pairs[excess < 1], _stragglers(pairs, excess, groups)])


def _stragglers(pairs: Indices, excess: Floats, groups: Indices) -> Indices:
    """Where most samples have copies, one that is still alone joins its best near miss.

    One pair for each cannot chain two groups together.
    """
    is_alone = np.bincount(groups)[groups] == 1
    near = np.flatnonzero(excess < 1 + (_LENIENCE - 1) * min(1, 2 * (1 - is_alone.mean())))
    pairs = pairs[near[np.argsort(excess[near], kind="stable")]]
    samples, first = np.unique(pairs, return_index=True)
    return pairs[np.unique(first[is_alone[samples]] // 2)]


def _candidates(neighbours: Neighbours, background: Indices) -> tuple[Indices, Indices]:
    """Samples and places in their lists of neighbours, those that stand out most coming first."""
    count = len(background)
    usual = neighbours.distance[np.arange(count), background] + 1e-6
    samples, places = np.nonzero(np.arange(_CANDIDATES) <= background[:, None])
    others, ways = neighbours.index[samples, places], neighbours.orientation[samples, places]
    # A pair that both its samples list is compared once. Turns 5 and 6 undo each other; the rest, themselves.
    ways = np.where((others < samples) & np.isin(ways, (5, 6)), 11 - ways, ways)
    keys = (np.minimum(samples, others) * count + np.maximum(samples, others)) * ORIENTATIONS + ways
    _, once = np.unique(keys, return_index=True)
    samples, places, others = samples[once], places[once], others[once]
    order = np.argsort(neighbours.distance[samples, places] / (usual[samples] + usual[others]), kind="stable")
    return samples[order], places[order]


class _Judge:
    """Decides by one measure. It works out a sample's background when it is first needed."""

    def __init__(
        self, measure: Measure, thumbnails: NDArray[np.uint8], neighbours: Neighbours, background: Indices
    ) -> None:
        self._measure, self._thumbnails, self._neighbours = measure, thumbnails, neighbours
        self._rungs = (background[:, None] * _RUNGS).astype(np.int16)
        self._background = np.full(len(thumbnails), np.nan, np.float32)

    def excess(self, samples: Indices, places: Indices) -> tuple[Floats, int]:
        """Below one where a sample is a copy of its neighbour at that place; and the comparisons it took."""
        mismatch, limit = self._compare(samples, places)
        close = np.flatnonzero(mismatch < np.minimum(limit * _LENIENCE, _LOOSEST))
        ends = np.stack([samples[close], self._neighbours.index[samples[close], places[close]]], 1)
        new = np.unique(ends[np.isnan(self._background[ends])])
        ladder = self._compare(new.repeat(len(_RUNGS)), self._rungs[new].ravel())[0].reshape(-1, len(_RUNGS))
        # A nearer neighbour is background too, if it is plainly no copy.
        self._background[new] = np.where(ladder > _NO_COPY, ladder, ladder[:, -1:]).min(1)
        usual = self._background[ends].mean(1)
        # The more alike the background is, the further a copy must stand out from it.
        limit = np.minimum(limit[close], usual * np.maximum(_SLOPE * usual, _FLOOR))
        excess = np.full(len(samples), np.inf, np.float32)
        excess[close] = (mismatch[close] + 1e-5) / np.maximum(limit, 1e-9)
        return excess, len(samples) + ladder.size

    def _compare(self, samples: Indices, places: Indices) -> Floats:
        first = self._thumbnails[samples]
        planes = first.reshape(-1, THUMBNAIL_SIDE, THUMBNAIL_SIDE)
        ways = self._neighbours.orientation[samples, places]
        for way in range(1, ORIENTATIONS):
            planes[ways == way] = oriented(planes[ways == way], way)
        second = self._thumbnails[self._neighbours.index[samples, places]]
        results = np.empty((2, len(samples)), np.float32)
        for at in range(0, len(samples), _CHUNK):
            results[:, at : at + _CHUNK] = self._measure(first[at : at + _CHUNK], second[at : at + _CHUNK])
        return results
