"""Each descriptor's nearest others, in any orientation, without comparing all pairs."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cnnspec.data.planes import unit
from cnnspec.data.thumbnails import Floats

_CELL = 128
_LARGEST_CELL = 1024
_CHUNK = 512
_COMPARISONS = 20_000_000


class Neighbours(NamedTuple):
    """One row for each sample, nearest first. A place that nothing filled is infinitely far."""

    index: NDArray[np.int32]
    orientation: NDArray[np.uint8]
    """How to turn the row's sample to look like this neighbour."""
    distance: Floats


def nearest(vectors: Floats, turns: Floats, wanted: int) -> Neighbours:
    """Clusters the vectors into cells, and compares each with the members of the cells nearest to it.

    A vector joins a cell in whichever orientation fits best, so mirrored copies meet in one cell.
    """
    count, ways = len(vectors), len(turns)
    centres = _centres(vectors, turns, max(1, min(count // _CELL, 2 * math.isqrt(count))))
    probes = min(max(_COMPARISONS // (count * _CELL), 6), 24, len(centres) * ways)
    cells, orientations = np.divmod(_nearest_cells(vectors, turns, centres, probes), ways)
    # The orientation that does one turn and then undoes another.
    relative = np.einsum("aij,bkj,cik->abc", turns, turns, turns, optimize=True).argmax(2)

    # A key is a distance's bits above an index and an orientation, so one partition sorts all three.
    best = np.full((count, wanted), np.int64(np.float32(np.inf).view(np.int32)) << 32)
    order = np.argsort(cells, axis=None, kind="stable")
    for visits in np.split(order, np.flatnonzero(np.diff(cells.ravel()[order])) + 1):
        visitors, probe = np.divmod(visits, probes)
        way = orientations.ravel()[visits]
        turned = np.empty((len(visits), vectors.shape[1]), np.float32)
        for one in range(ways):
            turned[way == one] = vectors[visitors[way == one]] @ turns[one]
        # A crowded cell is cut into slices along one direction, which keeps the work linear.
        along = np.argsort(turned[:, -1], kind="stable")
        for part in np.array_split(along, max(1, -(-np.count_nonzero(probe == 0) // _LARGEST_CELL))):
            members = part[probe[part] == 0]
            labels = visitors[members] * ways + relative[:, way[members]]
            # A sample may visit in several orientations, and each write must see the one before.
            for one in range(ways):
                rows = part[way[part] == one]
                who = visitors[rows]
                distances = np.abs(1 - turned[rows] @ turned[members].T)
                distances[who[:, None] == visitors[members]] = np.inf
                keys = np.empty((len(rows), wanted + len(members)), np.int64)
                keys[:, :wanted] = best[who]
                keys[:, wanted:] = distances.view(np.int32).astype(np.int64) << 32 | labels[one]
                keys.partition(wanted - 1)
                best[who] = keys[:, :wanted]
    best.sort()
    index, orientation = np.divmod(best.astype(np.int32), ways)
    return Neighbours(index, orientation.astype(np.uint8), (best >> 32).astype(np.int32).view(np.float32))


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


def _nearest_cells(vectors: Floats, turns: Floats, centres: Floats, probes: int) -> NDArray[np.intp]:
    """The best choices for each vector, as cell * orientations + orientation."""
    choices = (turns @ centres.T).transpose(1, 2, 0).reshape(vectors.shape[1], -1)
    found = np.empty((len(vectors), probes), np.intp)
    for at in range(0, len(vectors), _CHUNK):
        scores = vectors[at : at + _CHUNK] @ choices
        for probe in range(probes):
            found[at : at + _CHUNK, probe] = chosen = scores.argmax(1)
            scores[np.arange(len(scores)), chosen] = -np.inf
    return found
