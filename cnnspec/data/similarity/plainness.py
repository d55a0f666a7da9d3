"""Tells plain pictures, such as colours, bars and stripes, which match one another without being copies."""

import numpy as np
from numpy.typing import NDArray

from cnnspec.data.similarity.planes import as_planes, blurred

_CHUNK = 1024
_PLAIN = 0.9


def are_plain(thumbnails: NDArray[np.uint8]) -> NDArray[np.bool_]:
    """Whether a picture is flat, or its two largest singular values hold nearly all of its detail."""
    found = np.empty(len(thumbnails), bool)
    for at in range(0, len(thumbnails), _CHUNK):
        planes = as_planes(thumbnails[at : at + _CHUNK])
        energy = np.linalg.svd(planes - blurred(planes, 2.0), compute_uv=False) ** 2
        found[at : at + _CHUNK] = energy[:, :2].sum(1) >= _PLAIN * energy.sum(1)
    return found
