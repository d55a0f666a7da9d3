"""Finds crowds: so many copies of one sample that their lists of neighbours hold little else.

Such a list gives no background to judge a pair by. A crowd is known instead by being an island in the
graph of neighbours, most of which matches the sample at its middle.
"""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from cnnspec.data.similarity.neighbours import Indices, Neighbours
from cnnspec.data.similarity.thumbnails import Floats
from cnnspec.data.similarity.verdicts import NEAR_MISS, Standard, compared

_SMALLEST = 40
_LINKS = 12
_TRIALS = 24
_LARGEST_MISMATCH = 0.08


def links(neighbours: Neighbours) -> Indices:
    """Pairs of neighbours, but for those that lead from a stray sample into a far denser place."""
    others, distance = neighbours.others[:, :_LINKS], neighbours.distance[:, :_LINKS]
    samples, places = np.nonzero(distance < 3 * neighbours.distance[others, _LINKS] + 1e-5)
    return neighbours.pairs(samples, places)[:, :2]


def crowds(
    thumbnails: NDArray[np.uint8], vectors: Floats, turns: Floats, islands: Indices, standards: list[Standard]
) -> Iterator[Indices]:
    """The members of each crowd. An island of over a quarter of the set is a kind of sample."""
    sizes, order = np.bincount(islands), np.argsort(islands, kind="stable")
    ends = sizes.cumsum()
    for island in np.flatnonzero((sizes >= _SMALLEST) & (sizes <= len(islands) // 4)):
        members = order[ends[island] - sizes[island] : ends[island]]
        trials = np.arange(_TRIALS) * len(members) // _TRIALS
        turned = vectors[members] @ turns
        middle = members[trials[(turned[:, trials] @ vectors[members[trials]].T).max(0).sum(0).argmax()]]
        pairs = np.stack([members, np.full_like(members, middle), (turned @ vectors[middle]).argmax(0)], 1)
        if _match(thumbnails, pairs[trials], standards, 1).mean() > 0.5:
            yield members[_match(thumbnails, pairs, standards, NEAR_MISS)]


def _match(
    thumbnails: NDArray[np.uint8], pairs: Indices, standards: list[Standard], excess: float
) -> NDArray[np.bool_]:
    matches = np.zeros(len(pairs), bool)
    for standard in standards:
        mismatch, limit = compared(standard.measure, thumbnails, pairs[~matches])
        matches[~matches] = mismatch < excess * np.minimum(limit, _LARGEST_MISMATCH)
    return matches
