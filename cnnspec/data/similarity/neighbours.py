"""Each descriptor's nearest others, in any orientation, without comparing all pairs."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cnnspec.data.similarity.planes import unit
from cnnspec.data.similarity.thumbnails import Floats

Indices = NDArray[np.intp]

_CELL = 128
_LARGEST_CELL = 1024
_CHUNK = 256
_COMPARISONS = 20_000_000


class Neighbours(NamedTuple):
    """One row for each sample, nearest first. A place that nothing filled is infinitely far."""

    others: NDArray[np.int32]
    orientation: NDArray[np.uint8]
    """How to turn the row's sample to look like this neighbour."""
    distance: Floats

    def pairs(self, samples: Indices, places: Indices) -> Indices:
        """Rows of a sample, its neighbour at that place, and the orientation."""
        return np.stack([samples, self.others[samples, places], self.orientation[samples, places]], 1)


class Cells:
    """Clusters vectors, so that a query is compared only with the members of the cells nearest to it.

    A vector joins a cell in whichever orientation fits best, so mirrored copies meet in one cell.
    """

    def __init__(self, vectors: Floats, turns: Floats) -> None:
        count = len(vectors)
        self._vectors, self._turns = vectors, turns
        self._centres = _centres(vectors, turns, max(1, min(count // _CELL, 2 * math.isqrt(count))))
        probes = min(max(_COMPARISONS // (count * _CELL), 6), 24, len(self._centres) * len(turns))
        self._choices = _nearest_cells(vectors, turns, self._centres, probes)
        homes, self._ways = np.divmod(self._choices[:, 0], len(turns))
        self._members = _positions(homes, len(self._centres))
        self._turned = np.empty_like(vectors)
        for way, turn in enumerate(turns):
            self._turned[self._ways == way] = vectors[self._ways == way] @ turn
        # The orientation that does one turn and then undoes another.
        self._relative = np.tensordot(turns[:, None] @ turns.mT, turns, ((2, 3), (1, 2))).argmax(2)

    def nearest(self, wanted: int, queries: Floats | None = None) -> Neighbours:
        """The neighbours of each vector, or of the query that stands for it; never the vector itself."""
        ways, choices = len(self._turns), self._choices
        if queries is None:
            queries = self._vectors
        else:
            choices = _nearest_cells(queries, self._turns, self._centres, choices.shape[1])
        # A key is a distance's bits above an index and an orientation, so one partition sorts all three.
        best = np.full((len(queries), wanted), np.int64(np.float32(np.inf).view(np.int32)) << 32)
        for choice, visits in enumerate(_positions(choices.ravel(), len(self._centres) * ways)):
            cell, way = divmod(choice, ways)
            visitors = visits // choices.shape[1]
            turned = queries[visitors] @ self._turns[way]
            for rows, members in self._blocks(turned, self._members[cell]):
                who = visitors[rows]
                distances = np.abs(1 - turned[rows] @ self._turned[members].T)
                distances[who[:, None] == members] = np.inf
                keys = np.empty((len(rows), wanted + len(members)), np.int64)
                keys[:, :wanted] = best[who]
                labels = members * ways + self._relative[way, self._ways[members]]
                keys[:, wanted:] = distances.view(np.int32).astype(np.int64) << 32 | labels
                keys.partition(wanted - 1)
                best[who] = keys[:, :wanted]
        best.sort()
        index, orientation = np.divmod(best.astype(np.int32), ways)
        best >>= 32
        return Neighbours(index, orientation.astype(np.uint8), best.astype(np.int32).view(np.float32))

    def _blocks(self, turned: Floats, members: Indices) -> Iterator[tuple[Indices, Indices]]:
        """Rows of `turned` with members to compare. A crowded cell is sliced, to keep the work linear."""
        slices, visitors = [members], [np.arange(len(turned))]
        if len(members) > _LARGEST_CELL:
            members = members[np.argsort(self._turned[members, -1], kind="stable")]
            slices = np.array_split(members, len(members) // _LARGEST_CELL + 1)
            bounds = self._turned[[part[0] for part in slices[1:]], -1]
            visitors = _positions(np.searchsorted(bounds, turned[:, -1]), len(slices))
        for rows, part in zip(visitors, slices, strict=True):
            for at in range(0, len(rows), _CHUNK):
                yield rows[at : at + _CHUNK], part


def _positions(labels: Indices, count: int) -> list[Indices]:
    """Where each label from 0 to `count` occurs."""
    return np.split(np.argsort(labels, kind="stable"), np.bincount(labels, minlength=count).cumsum()[:-1])


def _centres(vectors: Floats, turns: Floats, count: int) -> Floats:
    """A few rounds of k-means on some of the vectors."""
    some = vectors[np.random.default_rng(0).permutation(len(vectors))[: 16 * count]]
    centres = some[:count]
    for _ in range(3):
        cells, ways = np.divmod(_nearest_cells(some, turns, centres, 1)[:, 0], len(turns))
        sums = np.zeros_like(centres)
        np.add.at(sums, cells, (some @ turns)[ways, np.arange(len(some))])
        centres = unit(sums)
    return centres


def _nearest_cells(vectors: Floats, turns: Floats, centres: Floats, probes: int) -> Indices:
    """The best choices for each vector, as cell * orientations + orientation."""
    choices = (turns @ centres.T).transpose(1, 2, 0).reshape(vectors.shape[1], -1)
    found = np.empty((len(vectors), probes), np.intp)
    for at in range(0, len(vectors), _CHUNK):
        scores = vectors[at : at + _CHUNK] @ choices
        for probe in range(probes):
            found[at : at + _CHUNK, probe] = chosen = scores.argmax(1)
            scores[np.arange(len(scores)), chosen] = -np.inf
    return found
