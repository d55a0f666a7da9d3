"""Blurs, turns and warps for stacks of small square pictures, of shape (count, side, side)."""

from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cnnspec.data.similarity.thumbnails import THUMBNAIL_SIDE, Floats

ORIENTATIONS = 8


def as_planes(thumbnails: NDArray[np.uint8]) -> Floats:
    return thumbnails.reshape(-1, THUMBNAIL_SIDE, THUMBNAIL_SIDE).astype(np.float32)


def oriented(planes: NDArray[Any], orientation: int) -> NDArray[Any]:
    """One of the eight ways to mirror a square and turn it by right angles. 0 leaves it as it is."""
    planes = planes.swapaxes(-1, -2) if orientation & 4 else planes
    return planes[..., :: -1 if orientation & 2 else 1, :: -1 if orientation & 1 else 1]


def centres(side: int) -> Floats:
    """Where the pixels of one axis lie, in a picture that reaches from -1 to 1."""
    return ((np.arange(side) * 2 + 1) / side - 1).astype(np.float32)


@cache
def _gaussian(old: int, new: int, sigma: float) -> Floats:
    offsets = (centres(old)[:, None] - centres(new)) * (old / 2 / sigma)
    # Cut off, because the far tails are subnormal numbers, which are slow.
    weights: Floats = np.exp(-(offsets**2) / 2) * (np.abs(offsets) < 4)
    weights /= weights.sum(0)
    return weights


def blurred(planes: Floats, sigma: float, side: int | None = None) -> Floats:
    """A Gaussian blur of `sigma` pixels, sampled on a grid of `side`."""
    old = planes.shape[-1]
    weights = _gaussian(old, side or old, sigma)
    return np.ascontiguousarray(weights.T) @ (planes.reshape(-1, old) @ weights).reshape(len(planes), old, -1)


def grid(axis: Floats) -> Floats:
    """The points of a square, as the rows x, y and 1, which an affine map of shape (2, 3) moves."""
    x, y = np.meshgrid(axis, axis)
    return np.stack([x.ravel(), y.ravel(), np.ones_like(x.ravel())])


def sampled(planes: Floats, x: Floats, y: Floats) -> Floats:
    """Each plane's values at its own row of points, by bilinear interpolation. Edges extend outwards."""
    side = planes.shape[-1]
    x, y = (np.clip(axis * (side / 2) + (side - 1) / 2, 0, side - 1.001) for axis in (x, y))
    left, top = np.floor(x), np.floor(y)
    x -= left
    y -= top
    at = (top * side + left).astype(np.intp) + np.arange(len(planes))[:, None] * side**2
    flat = planes.ravel()
    upper, upper_right, lower, lower_right = (
        flat[step:].take(at, mode="wrap") for step in (0, 1, side, side + 1)
    )
    upper += (upper_right - upper) * x
    lower += (lower_right - lower) * x
    upper += (lower - upper) * y
    return np.asarray(upper)


def similarity_maps(angles: Floats, zooms: Floats) -> Floats:
    """Affine maps that rotate, by radians, and zoom about the centre."""
    cos, sin = zooms * np.cos(angles), zooms * np.sin(angles)
    return np.stack([cos, -sin, 0 * cos, sin, cos, 0 * cos], -1).reshape(-1, 2, 3).astype(np.float32)


def unit(rows: Floats) -> Floats:
    """Rows of length one; a row of zeros stays so."""
    lengths: Floats = np.sqrt(np.vecdot(rows, rows))[..., None]
    return rows / (lengths + np.float32(1e-9))
