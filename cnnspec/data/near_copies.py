"""Finds the samples that are copies of one another."""

import numpy as np
from numpy.typing import NDArray

from cnnspec.data.marks import marks


def near_copies(thumbnails: NDArray[np.uint8], rank: int) -> NDArray[np.intp]:
    _, first, inverse = np.unique(marks(thumbnails), axis=0, return_index=True, return_inverse=True)
    pairs = np.stack([first[inverse.ravel()], np.arange(len(thumbnails))], 1)
    return pairs[(pairs[:, 0] != pairs[:, 1]) & thumbnails.any(1)]


def connected(count: int, pairs: NDArray[np.intp]) -> NDArray[np.intp]:
    """Each sample's group: the lowest index that a chain of pairs leads to."""
    groups = np.arange(count)
    ends = np.asarray(pairs, np.intp).reshape(-1, 2)
    while len(ends := ends[ends[:, 0] != ends[:, 1]]):
        np.minimum.at(groups, ends.max(1), ends.min(1))
        while ((above := groups[groups]) != groups).any():
            groups = above
        ends = groups[ends]
    return groups
