"""A short perceptual hash, by which a model knows its training samples.

Model files hold marks, so a change to them, or to thumbnails, stops older models from knowing theirs.
"""

import hashlib
from functools import cache

import numpy as np
from numpy.typing import NDArray

from cnnspec.data.parallel import one_blas_thread
from cnnspec.data.similarity.planes import as_planes, centres, unit
from cnnspec.data.similarity.thumbnails import THUMBNAIL_SIDE, Floats

MARK_BYTES = 32

_FREQUENCIES = 16
_CHUNK = 1024
_WINDOW = 2
_SAME = 3e-5
_REFERENCES = 1024


@one_blas_thread()
def marks(thumbnails: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """The signs of fixed random mixtures of a thumbnail's low frequencies."""
    found = np.empty((len(thumbnails), MARK_BYTES), np.uint8)
    for at in range(0, len(thumbnails), _CHUNK):
        found[at : at + _CHUNK] = np.packbits(_mixtures(thumbnails[at : at + _CHUNK]) > 0, axis=1)
    return found


@one_blas_thread()
def recognised(known_marks: NDArray[np.uint8], thumbnails: NDArray[np.uint8]) -> NDArray[np.bool_]:
    """Which samples have a known mark, but for what saving and resizing change. No flat sample has."""
    found = np.zeros(len(thumbnails), bool)
    if not len(known_marks):
        return found
    known = (
        np.unique(np.ascontiguousarray(known_marks).view(f"V{MARK_BYTES}"))
        .view(np.uint8)
        .reshape(-1, MARK_BYTES)
    )
    closest = _closest(known, marks(thumbnails))
    references = _signs(known[:: -(-len(known) // _REFERENCES)])
    place = min(8, len(references) - 1)
    for at in range(0, len(thumbnails), _CHUNK):
        chunk = slice(at, at + _CHUNK)
        mixtures = _mixtures(thumbnails[chunk])
        # A sign counts by the size of its mixture, since a slight change flips only those near zero.
        mixtures /= np.abs(mixtures).sum(1, keepdims=True) + 1e-9
        mismatch = 1 - np.vecdot(mixtures, _signs(closest[chunk]))
        # The more a sample is like the known ones at large, the closer it must be to this one.
        usual = np.minimum(np.partition(1 - mixtures @ references.T, place)[:, place], 0.35)
        found[chunk] = mismatch < np.maximum(usual * np.maximum(0.16 * usual, 0.025), _SAME)
    return found


def _closest(known: NDArray[np.uint8], asked: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """The known mark most like each asked one, of those beside it in several sort orders."""
    known_words, asked_words = known.view(np.uint64), asked.view(np.uint64)
    best, fewest = np.zeros(len(asked), np.intp), np.full(len(asked), np.inf)
    for start in range(MARK_BYTES):
        columns = np.arange(start, start + 8) % MARK_BYTES
        keys, wanted = (
            side.take(columns, 1).view(">u8").ravel().astype(np.uint64) for side in (known, asked)
        )
        order = keys.argsort()
        places = np.searchsorted(keys[order], wanted)
        for step in range(-_WINDOW, _WINDOW):
            others = order.take(places + step, mode="clip")
            unlike = sum(np.bitwise_count(known_words.take(others, 0) ^ asked_words).T.astype(np.int16))
            best, fewest = np.where(unlike < fewest, others, best), np.minimum(unlike, fewest)
    return known[best]


def _signs(packed: NDArray[np.uint8]) -> Floats:
    return np.unpackbits(packed, axis=1).astype(np.float32) * 2 - 1


def _mixtures(thumbnails: NDArray[np.uint8]) -> Floats:
    cosines, mixing = _transforms()
    planes = as_planes(thumbnails)
    return unit((cosines.T @ planes @ cosines).reshape(len(planes), -1) @ mixing)


@cache
def _transforms() -> tuple[Floats, Floats]:
    steps = np.arange(_FREQUENCIES, dtype=np.float32)
    cosines = np.cos(np.outer(centres(THUMBNAIL_SIDE) + 1, steps) * (np.pi / 2))
    # From a hash, since NumPy does not promise the same random numbers in every release.
    bits = np.frombuffer(hashlib.shake_128(b"marks").digest(_FREQUENCIES**2 * MARK_BYTES), np.uint8)
    signs = _signs(bits.reshape(-1, MARK_BYTES))
    # Pictures are weaker at higher frequencies. Making up for it lets detail count as much as layout.
    signs *= np.hypot(steps[:, None], steps).reshape(-1, 1) ** 1.25
    return cosines, signs
