"""Decides whether two samples are copies: they must match far better than either matches its background.

A sample's background is its look-alikes that are no copies of it. Among photos those match poorly, so a
rough match is enough. Among handwritten ones or X-rays they match well, and only a close match counts.
"""

import numpy as np
from numpy.typing import NDArray

from cnnspec.data.mismatch import Measure
from cnnspec.data.neighbours import Indices, Neighbours
from cnnspec.data.planes import ORIENTATIONS, oriented
from cnnspec.data.thumbnails import THUMBNAIL_SIDE, Floats

NEAR_MISS = 4
"""The largest excess that is worked out exactly."""

_CHUNK = 64
# The neighbours that give the background, as shares of the way down a sample's list.
_RUNGS = (0.12, 0.35, 1.0)
_NO_COPY = (0.04, 0.1)
_LOOSEST = 0.2


class Judge:
    """Judges pairs by one measure. A pair is a row of two indices and the orientation of the first."""

    def __init__(
        self, measure: Measure, thumbnails: NDArray[np.uint8], neighbours: Neighbours, last: Indices
    ) -> None:
        """The neighbour at place `last` in a sample's list is taken to be no copy of it."""
        self._measure, self._thumbnails, self._neighbours, self._last = measure, thumbnails, neighbours, last
        self._background = np.full(len(thumbnails), np.nan, np.float32)

    def excess(self, pairs: Indices) -> tuple[Floats, int]:
        """Each mismatch as a multiple of the most that copies may have; and the comparisons that it took."""
        mismatch, limit = self._compare(pairs)
        close = np.flatnonzero(mismatch < np.minimum(limit * NEAR_MISS, _LOOSEST))
        ends = pairs[close, :2]
        new = np.unique(ends[np.isnan(self._background[ends])])
        places = (self._last[new, None] * _RUNGS).astype(np.intp)
        rungs = self._neighbours.pairs(new.repeat(len(_RUNGS)), places.ravel())
        ladder, limits = self._compare(rungs).reshape(2, *places.shape)
        # A nearer neighbour is background too, if it is plainly no copy.
        self._background[new] = np.where(ladder > limits.clip(*_NO_COPY), ladder, ladder[:, -1:]).min(1)
        usual = self._background[ends].mean(1)
        limit = np.minimum(limit[close], usual * np.maximum(0.35 * usual, 0.03))
        excess = np.full(len(pairs), np.inf, np.float32)
        excess[close] = (mismatch[close] + 1e-5) / np.maximum(limit, 1e-9)
        return excess, len(pairs) + len(rungs)

    def _compare(self, pairs: Indices) -> Floats:
        first, second = self._thumbnails[pairs[:, 0]], self._thumbnails[pairs[:, 1]]
        planes = first.reshape(-1, THUMBNAIL_SIDE, THUMBNAIL_SIDE)
        for way in range(1, ORIENTATIONS):
            planes[pairs[:, 2] == way] = oriented(planes[pairs[:, 2] == way], way)
        results = np.empty((2, len(pairs)), np.float32)
        for at in range(0, len(pairs), _CHUNK):
            results[:, at : at + _CHUNK] = self._measure(first[at : at + _CHUNK], second[at : at + _CHUNK])
        return results
