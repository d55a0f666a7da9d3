"""Cheap descriptions of pictures for a linear probe: some that say where things are, and some that do not."""

from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from cnnspec.data.samples import Array

_SIDE = 32
_WINDOW = 13
# Clockwise from the top left.
_NEIGHBOURS = ((0, 0), (0, 1), (0, 2), (1, 2), (2, 2), (2, 1), (2, 0), (1, 0))
_MIRRORED_PATTERN = sum(
    (np.arange(256) >> bit & 1) << _NEIGHBOURS.index((row, 2 - column))
    for bit, (row, column) in enumerate(_NEIGHBOURS)
)


class Features(NamedTuple):
    """One row a picture, split by what a horizontal flip does to them."""

    even: Array
    """A flip keeps these."""
    odd: Array
    """A flip negates these."""


class Thumbnails(NamedTuple):
    """Pictures at about 32 pixels a side, and what shrinking would lose. All are (N, planes, H, W)."""

    pixels: Array
    grain: Array
    """The mean step between neighbours, across and down."""
    rows: Array
    columns: Array


def thumbnail_side(length: int) -> int:
    return length // max(round(length / _SIDE), 1)


def shrink(pictures: Array) -> Thumbnails:
    """Of (N, C, H, W) pictures."""
    x = pictures.astype(np.float32, order="C")
    _, channels, height, width = x.shape
    if channels > 4:
        x = np.stack([group.mean(1) for group in np.array_split(x, 4, axis=1)], axis=1)
    grey = x.mean(1, keepdims=True)
    grain = np.hstack([_pooled(np.abs(np.diff(grey, axis=axis)), 16, 16) for axis in (3, 2)])
    pixels = _pooled(x, thumbnail_side(height), thumbnail_side(width))
    return Thumbnails(pixels, grain, _pooled(x, height, 1), _pooled(x, 1, width))


def standardized(batches: Iterable[Thumbnails]) -> Thumbnails:
    """The batches joined, on a scale where pixels have a mean of 0 and a deviation of about 1."""
    pixels, grain, rows, columns = map(np.concatenate, zip(*batches, strict=True))
    centre = np.float32(pixels.mean(dtype=np.float64))
    pixels -= centre
    # Not the root of a square, which would underflow for tiny units.
    scale = np.float32(1.25 * np.abs(pixels).mean(dtype=np.float64)) or np.float32(1)
    return Thumbnails(pixels / scale, grain / scale, (rows - centre) / scale, (columns - centre) / scale)


def _pooled(x: Array, height: int, width: int) -> Array:
    """Area averages, which commute with a flip whatever the sizes."""
    if width != x.shape[-1]:
        x = (x.reshape(-1, x.shape[-1]) @ _shares(x.shape[-1], width).T).reshape(*x.shape[:-1], width)
    return x if height == x.shape[-2] else _shares(x.shape[-2], height) @ x


@lru_cache(64)
def _shares(length: int, cells: int) -> Array:
    edges = np.linspace(0, length, cells + 1)[:, None]
    covered = np.clip(edges - np.arange(length), 0, 1)
    return (np.diff(covered, axis=0) * (cells / length)).astype(np.float32)


def placed_features(pictures: Thumbnails) -> list[Features]:
    """Brightness, texture and slant, each at its place in the picture. Each entry suits one probe."""
    pixels, grain, rows, columns = pictures
    planes = _planes(pixels)
    grey, detail = planes[0], [_detail(plane) for plane in planes]
    falling = np.abs(grey[:, 1:, 1:] - grey[:, :-1, :-1])
    rising = np.abs(grey[:, 1:, :-1] - grey[:, :-1, 1:])
    slant = _of_maps(*(_pooled(falling - rising, cells, cells) for cells in (1, 3, 8)))
    grids = [_pooled(each, cells, cells) for each in (pixels, grain) for cells in (4, 8)]
    # A high power brings out a small marker, wherever in its cell it is.
    peaks = [_pooled(np.square(np.square(each)), cells, cells) ** 0.25 for each in detail for cells in (2, 4)]
    lines = np.abs(np.diff(rows, 2, axis=2)), np.abs(np.diff(columns, 2, axis=3))
    return [
        # A flip also turns rising into falling, so slant's even and odd parts change places.
        _joined(_of_maps(*grids, *peaks), Features(even=slant.odd, odd=slant.even)),
        _of_maps(detail[0], grain),
        _of_maps(rows, columns, *lines),
    ]


def placeless_features(pictures: Thumbnails) -> list[Features]:
    """Colours, textures and shapes, wherever they are. Each entry suits one probe."""
    pixels, grain, _, _ = pictures
    planes = _planes(pixels)
    flat = [each.reshape(*each.shape[:2], -1) for each in (pixels, pixels - np.roll(pixels, 1, 1), grain)]
    summary = np.hstack([f(each, axis=2) for each in flat for f in (np.mean, np.std, np.min, np.max)])
    overall = Features(even=summary, odd=summary[:, :0])
    return [
        _joined(
            overall, _patterns(planes[0], step=1, contrast=0.3), _patterns(planes[0], step=2, contrast=1)
        ),
        _joined(overall, _of_maps(*map(_salient_window, planes))),
    ]


def _planes(pixels: Array) -> list[Array]:
    """Brightness and, for colour pictures, chroma."""
    return [pixels.mean(1), 2 * np.ptp(pixels, axis=1)] if pixels.shape[1] > 1 else [pixels[:, 0]]


def _patterns(plane: Array, step: int, contrast: float) -> Features:
    """Histograms of local ternary patterns: which of a pixel's eight neighbours are darker, and lighter."""
    count, height, width = len(plane), plane.shape[1] - 2 * step, plane.shape[2] - 2 * step
    centre = plane[:, step:-step, step:-step]
    histograms = []
    for compare, bound in ((np.less, centre - contrast), (np.greater, centre + contrast)):
        codes = np.zeros(centre.shape, np.uint8)
        for row, column in reversed(_NEIGHBOURS):
            codes += codes
            codes += compare(plane[:, row * step :, column * step :][:, :height, :width], bound).view(
                np.uint8
            )
        bins = codes + 256 * np.arange(count)[:, None, None]
        histograms.append(np.bincount(bins.ravel(), minlength=256 * count).reshape(count, 256))
    counts = np.sqrt(np.stack(histograms, axis=1).astype(np.float32))
    own, other = np.arange(256), counts[..., _MIRRORED_PATTERN]
    even, odd = (
        (counts + other)[..., own <= _MIRRORED_PATTERN],
        (counts - other)[..., own < _MIRRORED_PATTERN],
    )
    return Features(even.reshape(count, -1), odd.reshape(count, -1))


def _salient_window(plane: Array) -> Array:
    """The pixels around each picture's busiest spot, which lines up a sign or letter wherever it is."""
    energy = _blurred(np.square(_detail(plane)), 2.5)
    rows, columns = np.divmod(energy.reshape(len(plane), -1).argmax(1), plane.shape[2])
    offsets = np.arange(_WINDOW) - _WINDOW // 2
    rows = np.clip(rows[:, None] + offsets, 0, plane.shape[1] - 1)
    columns = np.clip(columns[:, None] + offsets, 0, plane.shape[2] - 1)
    return np.asarray(plane[np.arange(len(plane))[:, None, None], rows[:, :, None], columns[:, None, :]])


def _detail(x: Array) -> Array:
    return x - _blurred(x, 1.5)


def _blurred(x: Array, radius: float) -> Array:
    def weights(length: int) -> Array:
        bell = np.exp(-0.5 * (np.subtract.outer(np.arange(length), np.arange(length)) / radius) ** 2)
        bell[bell < 1e-4] = 0  # Subnormal numbers are slow to multiply.
        return np.asarray(bell / bell.sum(1, keepdims=True), np.float32)

    across: Array = (x.reshape(-1, x.shape[-1]) @ weights(x.shape[-1]).T).reshape(x.shape)
    return weights(x.shape[-2]) @ across


def _of_maps(*maps: Array) -> Features:
    """Of arrays whose last axis runs from left to right."""
    parts = []
    for each in maps:
        half = (each.shape[-1] + 1) // 2
        left, right = each[..., :half], each[..., ::-1][..., :half]
        parts.append(Features((left + right).reshape(len(each), -1), (left - right).reshape(len(each), -1)))
    return _joined(*parts)


def _joined(*parts: Features) -> Features:
    return Features(*map(np.hstack, zip(*parts, strict=True)))
