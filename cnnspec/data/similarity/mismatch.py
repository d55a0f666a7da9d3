"""How far pairs of thumbnails are from being copies: one minus the correlation of their detail.

Each measure also gives the largest mismatch that shows a copy, as little detail matches by chance.
"""

from collections.abc import Callable
from functools import cache

import numpy as np
from numpy.typing import NDArray

from cnnspec.data.similarity.planes import as_planes, blurred, centres, grid, sampled, similarity_maps, unit
from cnnspec.data.similarity.thumbnails import Floats

Measure = Callable[[NDArray[np.uint8], NDArray[np.uint8]], tuple[Floats, Floats]]

_LARGEST = 0.12
_LARGEST_PLAIN = 0.04
_COARSE = 16
_REACH = 4
# The blurs, in pixels, between which detail lies.
_FINE = (0.7, 2.0)
_POSES = [(angle, 1.0) for angle in (0, -0.22, 0.22, -0.44, 0.44)] + [(0, 0.82), (0, 1.22)]
# A pair that matches worse than this at the coarse size is taken no further.
_HOPELESS = 0.3


def plain_mismatch(first: NDArray[np.uint8], second: NDArray[np.uint8]) -> tuple[Floats, Floats]:
    """For samples that are not pictures, value by value."""
    one, other = first.astype(np.float32), second.astype(np.float32)
    return _in_place(one, other, _LARGEST_PLAIN)


def still_mismatch(first: NDArray[np.uint8], second: NDArray[np.uint8]) -> tuple[Floats, Floats]:
    """For whole pictures, as they lie."""
    one, other = (_detail(as_planes(side), *_FINE).reshape(first.shape) for side in (first, second))
    return _in_place(one, other, _LARGEST)


def aligned_mismatch(first: NDArray[np.uint8], second: NDArray[np.uint8]) -> tuple[Floats, Floats]:
    """For the middles of pictures, after the affine map that fits best. Borders often hold only filling."""
    area = np.zeros(len(first), np.float32)
    planes = as_planes(first), as_planes(second)
    one, other = (_detail(side, 1.3, 3.5, _COARSE) for side in planes)
    maps, mismatch, _ = _refined(one, other, _first_guess(one, other), 3)
    if len(close := np.flatnonzero(mismatch < _HOPELESS)):
        one, other = (_detail(side[close], *_FINE) for side in planes)
        _, mismatch[close], area[close] = _refined(one, other, maps[close], 2)
    # An affine map takes any plain bar, box or disc to any other, so those get no allowance at all.
    return mismatch, _LARGEST * np.clip((area - 0.38) / 0.16, 0, 1) ** 2


def _in_place(one: Floats, other: Floats, largest: float) -> tuple[Floats, Floats]:
    mismatch, area = _compared(one, other, np.ones_like(one))
    return mismatch, largest * np.minimum(area / 0.55, 1) ** 3


def _detail(planes: Floats, fine: float, broad: float, side: int | None = None) -> Floats:
    """A band of frequencies, evened out so that faint texture counts beside strong outlines."""
    band = blurred(planes, fine, side) - blurred(planes, broad, side)
    energy = blurred(band * band, band.shape[-1] / 14)
    edge = band.shape[-1] // 4
    energy += 0.3 * energy[:, edge:-edge, edge:-edge].mean((1, 2), keepdims=True) + 0.1
    band /= np.sqrt(energy)
    return band


def _compared(one: Floats, other: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """The mismatch, and the share of the picture over which the detail is spread."""
    total = weights.sum(1, keepdims=True) + 1e-6
    root = np.sqrt(weights)
    one, other = (unit((side - np.vecdot(side, weights)[:, None] / total) * root) for side in (one, other))
    shared = np.abs(one * other)
    area = np.sqrt(shared).sum(1) ** 2 / (shared.sum(1) + 1e-9) / one.shape[1]
    return 1 - np.vecdot(one, other), area


def _first_guess(one: Floats, other: Floats) -> Floats:
    """The best of a few rotations and zooms at every shift, by cross-correlation in the Fourier domain."""
    maps, posed, plain, back = _correlator()
    count = len(one)
    spectra = (one.reshape(count, -1) @ posed).view(np.complex64).reshape(count, len(maps), -1)
    spectra = unit(spectra.view(np.float32)).view(np.complex64).conj()
    spectra *= (other.reshape(count, -1) @ plain).view(np.complex64)[:, None]
    scores = spectra.view(np.float32).reshape(count * len(maps), -1) @ back
    side = 2 * _REACH + 1
    pose, down, across = np.unravel_index(scores.reshape(count, -1).argmax(1), (len(maps), side, side))
    guess = maps[pose]
    guess[:, :, 2] = (np.stack([across, down], 1) - _REACH) * 2 / _COARSE
    return guess


@cache
def _correlator() -> tuple[Floats, Floats, Floats, Floats]:
    """The poses; matrices from pixels to low frequencies, with and without them; and one back to shifts."""
    angles, zooms = np.array(_POSES, np.float32).T
    points = grid(centres(_COARSE))
    frequencies = np.array(
        [(u, v) for u in range(6) for v in range(-5, 6) if (u, v) > (0, 0) and u * u + v * v < 32]
    )

    def waves(at: Floats) -> Floats:
        return np.ascontiguousarray(np.exp(-1j * np.pi * at[:2].T @ frequencies.T), np.complex64).view(
            np.float32
        )

    radius = np.hypot(points[0], points[1])[:, None]
    maps = similarity_maps(angles, zooms)
    posed = np.hstack([waves(pose @ points) * np.clip((0.9 - radius) * 3, 0, 1) for pose in maps])
    plain = waves(points) * np.clip((1.2 - radius) * 3, 0, 1)
    shifts = grid(np.arange(-_REACH, _REACH + 1, dtype=np.float32) * np.float32(2 / _COARSE))
    return maps, posed, plain, waves(shifts).T.copy()


def _refined(one: Floats, other: Floats, maps: Floats, steps: int) -> tuple[Floats, Floats, Floats]:
    """Lucas and Kanade's method, for the maps from points of `one` to the same points of `other`."""
    count, side = one.shape[:2]
    edge = side // 8
    inner, before, after = (slice(edge + step, side - edge + step) for step in (0, -1, 1))
    points = grid(centres(side)[inner])
    target = one[:, inner, inner].reshape(count, -1)
    slopes = np.stack(
        [one[:, inner, after] - one[:, inner, before], one[:, after, inner] - one[:, before, inner]], 1
    )
    slopes = slopes.reshape(count, 2, -1) * (side / 4)
    products = (points[:, None] * points).reshape(9, -1).T
    window = _window(points[0], points[1])
    for step in range(steps + 1):
        x, y = maps[:, 0] @ points, maps[:, 1] @ points
        seen, weights = sampled(other, x, y), _window(x, y) * window
        if step == steps:
            break
        weighted = slopes * weights[:, None]
        if step == 0:
            curvature = (weighted[:, :, None] * slopes[:, None]).reshape(4 * count, -1) @ products
            curvature = curvature.reshape(count, 2, 2, 3, 3).swapaxes(2, 3).reshape(count, 6, 6)
            damping = 0.002 * np.trace(curvature, axis1=1, axis2=2) + 1e-3
            inverse = np.linalg.inv(curvature + damping[:, None, None] * np.eye(6, dtype=np.float32))
        weighted *= (target - seen)[:, None]
        pull = (weighted.reshape(2 * count, -1) @ points.T).reshape(count, 6, 1)
        # Steps fall short while the pictures still differ, so they are lengthened.
        maps = maps + maps[:, :, :2] @ (1.3 * inverse @ pull).reshape(count, 2, 3)
    mismatch, area = _compared(target, seen, weights)
    return maps, mismatch, area / np.sqrt(np.maximum(weights.sum(1) / window.sum(), 0.6))


def _window(x: Floats, y: Floats) -> Floats:
    """One in the middle of a picture, and nothing at its edges and corners."""
    x, y = x * x, y * y
    weights: Floats = np.clip((0.42 - x * x - y * y) * 5, 0, 1)
    return weights
