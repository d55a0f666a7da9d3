"""A small grey version of each sample, which is all that the search for copies looks at."""

import math
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]

THUMBNAIL_SIDE = 32
THUMBNAIL_BYTES = THUMBNAIL_SIDE**2
PICTURE_RANK = 3

_LUMA = (0.299, 0.587, 0.114)
_VOLUME = (8, 8, 16)
# With fewer values than this, different samples agree by chance once their scale is taken away.
_FEWEST_VALUES = 16


def thumbnails(rows: NDArray[Any]) -> NDArray[np.uint8]:
    """One row of bytes for each sample, stretched from 0 to 255. A flat or tiny sample gets only zeros."""
    if not len(rows) or math.prod(rows.shape[1:]) < _FEWEST_VALUES:
        return np.zeros((len(rows), THUMBNAIL_BYTES), np.uint8)
    values = _as_floats(rows)
    if rows.ndim - 1 == PICTURE_RANK:
        small = _of_pictures(values)
    elif rows.ndim - 1 == PICTURE_RANK + 1:
        small = _folded(_pooled(values.mean(-1), _VOLUME))
    else:
        small = _folded(_of_signals(values.reshape(*rows.shape[:2], -1)))
    small = small.reshape(len(rows), THUMBNAIL_BYTES)
    low, high = small.min(1, keepdims=True), small.max(1, keepdims=True)
    is_flat = high - low <= 1e-5 * np.maximum(high, -low)
    small -= low
    small *= 255 / np.where(is_flat, np.inf, high - low)
    # Not quite a half: whole-number pixels often land on one, and would round by their type.
    small += 0.4871
    return small.astype(np.uint8)


def _as_floats(rows: NDArray[Any]) -> Floats:
    if rows.dtype.kind != "f" and rows.dtype.itemsize <= 2:
        return rows.astype(np.float32)
    flat = rows.reshape(len(rows), -1).astype(np.result_type(rows.dtype, np.float32))
    if not (is_finite := np.isfinite(flat)).all():
        lowest = flat.min(1, keepdims=True, where=is_finite, initial=np.inf)
        flat = np.where(is_finite, flat, np.nan_to_num(lowest, posinf=0))
    # Single precision would lose a signal under a large offset. Halves cannot overflow.
    flat *= 0.5
    # A signal's lowest value may be a missing-value code, under which it would be lost as well.
    flat -= np.median(flat, 1, keepdims=True) if rows.ndim <= PICTURE_RANK else flat.min(1, keepdims=True)
    highest = np.abs(flat).max(1, keepdims=True)
    flat /= np.where(highest > 0, highest, 1)
    return flat.astype(np.float32, copy=False).reshape(rows.shape)


def _of_pictures(pictures: Floats) -> Floats:
    count, height, width, channels = pictures.shape
    small = pictures.reshape(count, height, -1)
    if height != THUMBNAIL_SIDE:
        small = _resampling(height) @ small
    weights = np.array((*_LUMA, 0)[:channels] if channels in (3, 4) else [1] * channels, np.float32)
    small = (small.reshape(count, -1, channels) @ weights).reshape(count, THUMBNAIL_SIDE, width)
    return small if width == THUMBNAIL_SIDE else small @ _resampling(width).T


@lru_cache(256)
def _resampling(length: int) -> Floats:
    """Resizes one axis. The kernel is Lanczos's, so a picture and its resized copy come out alike."""
    step = length / THUMBNAIL_SIDE
    centres = (np.arange(THUMBNAIL_SIDE)[:, None] + 0.5) * step - 0.5
    offsets = ((np.arange(length) - centres) / max(step, 1)).astype(np.float32)
    weights = (np.sinc(offsets) * np.sinc(offsets / 2) * (np.abs(offsets) < 2)).astype(np.float32)
    weights /= weights.sum(1, keepdims=True)
    return weights


def _of_signals(signals: Floats) -> Floats:
    """The channels end to end, each on its own scale, with outliers drawn in so that they hide nothing."""
    length, channels = signals.shape[1:]
    small = _pooled(signals.swapaxes(1, 2), (channels, min(length, max(THUMBNAIL_BYTES // channels, 1))))
    if small.shape[2] < _FEWEST_VALUES:
        small = small.reshape(len(small), 1, -1)
    middle = np.median(small, axis=2, keepdims=True)
    small = small - middle
    small[np.abs(small) <= 1e-6 * np.abs(middle)] = 0
    spread = np.quantile(np.abs(small), 0.75, axis=2, keepdims=True)
    spread = np.where(spread > 0, spread, np.abs(small).max(2, keepdims=True))
    small = np.arcsinh(small / np.where(spread > 0, spread, 1))
    return _pooled(small.reshape(len(small), -1), (THUMBNAIL_BYTES,))


def _pooled(values: Floats, shape: tuple[int, ...]) -> Floats:
    """Averages each axis down to its size in `shape`, or repeats values up to it."""
    for axis, size in enumerate(shape, 1):
        starts = np.arange(size) * values.shape[axis] // size
        counts = np.diff(starts, append=values.shape[axis]).clip(1).astype(np.float32)
        values = np.add.reduceat(values, starts, axis) / counts.reshape(-1, *[1] * (len(shape) - axis))
    return values


def _folded(values: Floats) -> Floats:
    """Lays a run of values over the square in Z-order, so that it is as smooth there as a picture is."""
    bits = THUMBNAIL_BYTES.bit_length() - 1
    return values.reshape(-1, *[2] * bits).transpose(0, *range(1, bits + 1, 2), *range(2, bits + 1, 2))
