"""Decides whether two samples are copies: they must match far better than either matches its background.

A sample's background is its look-alikes that are no copies of it. Among photos those match poorly, so a
rough match is enough. Among handwritten ones or X-rays they match well, and only a close match counts.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cnnspec.data.similarity.mismatch import Measure, aligned_mismatch, plain_mismatch, still_mismatch
from cnnspec.data.similarity.neighbours import Indices, Neighbours
from cnnspec.data.similarity.planes import ORIENTATIONS, oriented
from cnnspec.data.similarity.thumbnails import THUMBNAIL_SIDE, Floats

NEAR_MISS = 4
"""The largest excess that is worked out exactly."""

_CHUNK = 64
_NO_COPY = (0.04, 0.1)
_LOOSEST = 0.2


class Standard(NamedTuple):
    measure: Measure
    rungs: tuple[float, ...]
    """The neighbours that may give the background, as shares of the way down a sample's list."""
    gap: float
    """One that matches this many times worse than the pair is background, however well it matches."""


# Copies of a picture differ from it by anything from little to much, so a gap among them means nothing.
FOR_PICTURES = [Standard(measure, (0.12, 0.35, 1), np.inf) for measure in (still_mismatch, aligned_mismatch)]
FOR_OTHERS = [Standard(plain_mismatch, (0.02, 0.04, 0.07, 0.12, 0.2, 0.3, 0.45, 0.7, 1), 3)]


class Judge:
    """Judges pairs by one standard. A pair is a row of two indices and the orientation of the first."""

    def __init__(
        self, standard: Standard, thumbnails: NDArray[np.uint8], neighbours: Neighbours, last: Indices
    ) -> None:
        """The neighbour at place `last` in a sample's list is taken to be no copy of it."""
        self._measure, self._rungs, self._gap = standard
        self._thumbnails, self._neighbours, self._last = thumbnails, neighbours, last
        # The mismatch and its limit, for each sample and rung, once they are needed.
        self._ladders = np.full((2, len(thumbnails), len(self._rungs)), np.nan, np.float32)

    def excess(self, pairs: Indices) -> tuple[Floats, int]:
        """Each mismatch as a multiple of the most that copies may have; and the comparisons that it took."""
        mismatch, limit = self._compare(pairs)
        close = np.flatnonzero(mismatch < np.minimum(limit * NEAR_MISS, _LOOSEST))
        mismatch, ends = mismatch[close] + 1e-5, pairs[close, :2]
        new = np.unique(ends[np.isnan(self._ladders[0, ends, 0])])
        places = (self._last[new, None] * self._rungs).astype(np.intp)
        rungs = self._neighbours.pairs(new.repeat(len(self._rungs)), places.ravel())
        self._ladders[:, new] = self._compare(rungs).reshape(2, *places.shape)

        ladder, limits = self._ladders[:, ends]
        is_no_copy = ladder > np.minimum(limits.clip(*_NO_COPY), self._gap * mismatch[:, None, None])
        background = np.where(is_no_copy, ladder, ladder[..., -1:]).min(2).mean(1)
        limit = np.minimum(limit[close], background * np.maximum(0.35 * background, 0.03))
        excess = np.full(len(pairs), np.inf, np.float32)
        excess[close] = mismatch / np.maximum(limit, 1e-9)
        return excess, len(pairs) + len(rungs)

    def _compare(self, pairs: Indices) -> Floats:
        return compared(self._measure, self._thumbnails, pairs)


def compared(measure: Measure, thumbnails: NDArray[np.uint8], pairs: Indices) -> Floats:
    """Two rows: each pair's mismatch, and the largest that shows a copy."""
    first, second = thumbnails[pairs[:, 0]], thumbnails[pairs[:, 1]]
    planes = first.reshape(-1, THUMBNAIL_SIDE, THUMBNAIL_SIDE)
    for way in range(1, ORIENTATIONS):
        planes[pairs[:, 2] == way] = oriented(planes[pairs[:, 2] == way], way)
    results = np.empty((2, len(pairs)), np.float32)
    for at in range(0, len(pairs), _CHUNK):
        results[:, at : at + _CHUNK] = measure(first[at : at + _CHUNK], second[at : at + _CHUNK])
    return results
