"""Finds the samples that are copies of one another: re-saved, resized or augmented.

Descriptors propose pairs, and those are compared in detail, likeliest first, for as long as copies keep
turning up. So a set without copies costs little more than its descriptors.
"""

import numpy as np
from numpy.typing import NDArray

from cnnspec.data.similarity.crowds import crowds, links
from cnnspec.data.similarity.descriptors import picture_descriptor, plain_descriptor
from cnnspec.data.similarity.neighbours import Cells, Indices, Neighbours
from cnnspec.data.similarity.planes import ORIENTATIONS
from cnnspec.data.similarity.thumbnails import PICTURE_RANK, THUMBNAIL_BYTES, Floats
from cnnspec.data.similarity.verdicts import FOR_OTHERS, FOR_PICTURES, NEAR_MISS, Judge

_NEIGHBOURS = 64
# This many of a crowd stay in the search, for its other copies to join.
_DELEGATES = 4
_CANDIDATES = 12
_BATCH = 512
# A search may spend this many comparisons, and earns `_REWARD` of them back with each pair that it finds.
_PATIENCE = 2000
_REWARD = 40
# Where this share of the pictures have copies, the search is repeated through shifted and rotated views.
_AUGMENTED = 0.08
_VIEWS = np.array(
    [[[1, 0, x], [0, 1, y]] for x in (-0.18, 0.18) for y in (-0.18, 0.18)]
    + [[[0.95, -sine, 0], [sine, 0.95, 0]] for sine in (-0.3, 0.3)],
    np.float32,
)


def near_copies(thumbnails: NDArray[np.uint8], rank: int) -> Indices:
    """Enough pairs of indices for `connected` to put each sample with its copies; not every such pair.

    `rank` is the number of axes of a sample. Flat samples are copies of nothing.
    """
    distinct, identical = _distinct(thumbnails)
    if len(distinct) < 2:
        return identical
    return np.concatenate([identical, distinct[_similar(thumbnails[distinct], rank, len(distinct))]])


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


def _similar(thumbnails: NDArray[np.uint8], rank: int, total: int) -> Indices:
    """`total` is the size of the set before its crowds were thinned out."""
    count, are_pictures = len(thumbnails), rank == PICTURE_RANK
    descriptor = (picture_descriptor if are_pictures else plain_descriptor)(thumbnails)
    cells = Cells(vectors := descriptor.of(thumbnails), descriptor.turns)
    neighbours = cells.nearest(_NEIGHBOURS)
    standards = FOR_PICTURES if are_pictures else FOR_OTHERS
    if count == total:
        islands = connected(count, links(neighbours))
        if found := list(crowds(thumbnails, vectors, descriptor.turns, islands, standards)):
            return _with_crowds(thumbnails, rank, found)
    last = np.isfinite(neighbours.distance).sum(1).clip(1, max(count // 4, 8)) - 1
    usual = np.minimum(neighbours.distance[np.arange(count), last], 2) + 1e-6
    search = _Search(count, [Judge(standard, thumbnails, neighbours, last) for standard in standards])
    search.go_through(_candidates([neighbours], usual, search.groups))
    if are_pictures and 1 - search.alone().mean() > _AUGMENTED:
        views = [cells.nearest(_CANDIDATES // 4, descriptor.of(thumbnails, view)) for view in _VIEWS]
        search.go_through(_candidates(views, usual, search.groups))
    return _unchained(count, *search.found(), min(max(total // 4, 8), 2 * _NEIGHBOURS))


def _with_crowds(thumbnails: NDArray[np.uint8], rank: int, found: list[Indices]) -> Indices:
    """Joins each crowd, and searches the rest of the set with a few of its members."""
    pairs = [np.stack([crowd[:-1], crowd[1:]], 1) for crowd in found]
    spare = [np.delete(crowd, np.arange(_DELEGATES) * len(crowd) // _DELEGATES) for crowd in found]
    rest = np.delete(np.arange(len(thumbnails)), np.concatenate(spare))
    return np.concatenate([*pairs, rest[_similar(thumbnails[rest], rank, len(thumbnails))]])


def _candidates(lists: list[Neighbours], usual: Floats, groups: Indices) -> Indices:
    """Pairs that are not in one group yet, led by those that are nearest beside their `usual` distance."""
    listed, ratios = [], []
    for neighbours in lists:
        is_apart = groups[neighbours.others[:, :_CANDIDATES]] != groups[:, None]
        samples, places = np.nonzero(is_apart & np.isfinite(neighbours.distance[:, :_CANDIDATES]))
        listed.append(neighbours.pairs(samples, places))
        ratios.append(neighbours.distance[samples, places] / usual[listed[-1][:, :2]].sum(1))
    return np.concatenate(listed)[np.argsort(np.concatenate(ratios))]


def _unchained(count: int, pairs: Indices, excess: Floats, most: int) -> Indices:
    """Breaks up groups too large to be copies, weakest pairs first.

    Samples that vary smoothly, such as frames of a slow turn, would else chain a whole class together.
    """
    largest = np.full(count, most)
    pieces = most // 2
    while True:
        groups = connected(count, pairs)
        is_large = np.bincount(groups)[groups] > largest
        if not (suspect := is_large[pairs[:, 0]]).any():
            return pairs
        largest[is_large] = pieces
        kept = ~suspect | (excess < np.quantile(excess[suspect], 0.8))
        pairs, excess = pairs[kept], excess[kept]


class _Search:
    """The pairs that have been compared, and the groups that they make."""

    def __init__(self, count: int, judges: list[Judge]) -> None:
        self.groups = np.arange(count)
        self._judges = judges
        self._seen: set[int] = set()
        self._pairs, self._excess = [np.empty((0, 2), np.intp)], [np.empty(0, np.float32)]

    def alone(self) -> NDArray[np.bool_]:
        is_alone: NDArray[np.bool_] = np.bincount(self.groups)[self.groups] == 1
        return is_alone

    def go_through(self, candidates: Indices) -> None:
        credit = patience = _PATIENCE + len(self.groups) // 40
        for at in range(0, len(candidates), _BATCH):
            pairs = self._unseen(self._apart(candidates[at : at + _BATCH]))
            for judge in self._judges:
                if not len(pairs := self._apart(pairs)):
                    break
                excess, work = judge.excess(pairs)
                self._pairs.append(pairs[excess < NEAR_MISS, :2])
                self._excess.append(excess[excess < NEAR_MISS])
                if len(copies := pairs[excess < 1, :2]):
                    self.groups = connected(len(self.groups), self.groups[copies])[self.groups]
                credit += _REWARD * len(copies) - work // len(self._judges)
            if (credit := min(credit, patience)) < 0:
                return

    def found(self) -> tuple[Indices, Floats]:
        """The copies and their excess. In a set full of them, a lone sample also joins its best near miss."""
        order = np.argsort(excess := np.concatenate(self._excess), kind="stable")
        pairs, excess, is_alone = np.concatenate(self._pairs)[order], excess[order], self.alone()
        allowed = 1 + (NEAR_MISS - 1) * min(1, 2 * (1 - is_alone.mean()))
        # One pair for each such sample cannot chain two groups together.
        samples, first = np.unique(pairs[excess < allowed], return_index=True)
        kept = np.union1d(np.flatnonzero(excess < 1), first[is_alone[samples]] // 2)
        return pairs[kept], excess[kept]

    def _apart(self, pairs: Indices) -> Indices:
        is_apart: NDArray[np.bool_] = self.groups[pairs[:, 0]] != self.groups[pairs[:, 1]]
        return pairs[is_apart]

    def _unseen(self, pairs: Indices) -> Indices:
        """Drops the pairs that have been compared, either way round."""
        one, other, ways = pairs.T
        # Orientations 5 and 6 undo each other; the rest undo themselves.
        ways = np.where((other < one) & np.isin(ways, (5, 6)), 11 - ways, ways)
        keys = (np.minimum(one, other) * len(self.groups) + np.maximum(one, other)) * ORIENTATIONS + ways
        rows = {key: row for row, key in enumerate(keys.tolist()) if key not in self._seen}
        self._seen.update(rows)
        return pairs[list(rows.values())]
