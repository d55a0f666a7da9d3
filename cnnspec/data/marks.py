"""A short perceptual hash, by which a model knows its training samples."""

import numpy as np
from numpy.typing import NDArray

MARK_BYTES = 32


def marks(thumbnails: NDArray[np.uint8]) -> NDArray[np.uint8]:
    signs = np.random.RandomState(0).randn(thumbnails.shape[1], MARK_BYTES * 8)
    return np.packbits((thumbnails - thumbnails.mean(1, keepdims=True)) @ signs > 0, axis=1)


def recognised(known_marks: NDArray[np.uint8], thumbnails: NDArray[np.uint8]) -> NDArray[np.bool_]:
    known = {mark.tobytes() for mark in known_marks}
    return np.array([mark.tobytes() in known for mark in marks(thumbnails)], bool)
