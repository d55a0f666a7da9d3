"""A small grey version of each sample, which is all that the search for copies looks at."""

from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

THUMBNAIL_SIDE = 32
THUMBNAIL_BYTES = THUMBNAIL_SIDE**2


def thumbnails(rows: NDArray[Any]) -> NDArray[np.uint8]:
    grey = rows.astype(np.float64)
    if grey.ndim == 4:
        grey = (
            _resampling(grey.shape[1], THUMBNAIL_SIDE)
            @ grey.mean(-1)
            @ _resampling(grey.shape[2], THUMBNAIL_SIDE).T
        )
    else:
        grey = grey.reshape(len(rows), -1)
        grey = grey @ _resampling(grey.shape[1], THUMBNAIL_BYTES).T
    grey = np.nan_to_num(grey.reshape(len(rows), THUMBNAIL_BYTES))
    grey -= grey.min(1, keepdims=True)
    return np.rint(grey * 255 / np.maximum(grey.max(1, keepdims=True), 1e-30)).astype(np.uint8)


@lru_cache(8)
def _resampling(old: int, new: int) -> NDArray[np.float64]:
    edges = np.linspace(0, old, new + 1)[:, None]
    return np.diff(np.clip(edges - np.arange(old), 0, 1), axis=0) * new / old
