"""Short vectors that lie close together for a sample and its copies."""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cnnspec.data.similarity.planes import (
    ORIENTATIONS,
    as_planes,
    blurred,
    centres,
    grid,
    oriented,
    sampled,
    similarity_maps,
    unit,
)
from cnnspec.data.similarity.thumbnails import THUMBNAIL_BYTES, THUMBNAIL_SIDE, Floats

_LENGTH = 48
_CHUNK = 128
_EXAMPLES = 1536
_REGIONS = 5
_RIDGE = 0.01


class Descriptor(NamedTuple):
    describe: Callable[[Floats], Floats]
    turns: Floats
    """For each orientation, the matrix that takes a picture's vector to that of the picture so turned."""

    def of(self, thumbnails: NDArray[np.uint8], view: Floats | None = None) -> Floats:
        """Unit vectors of the samples, or of how they look through the affine map `view`."""
        if view is None:
            return unit(_in_chunks(self.describe, thumbnails))
        x, y = view @ grid(centres(THUMBNAIL_SIDE))
        return unit(
            _in_chunks(
                lambda planes: self.describe(sampled(planes, x[None], y[None]).reshape(planes.shape)),
                thumbnails,
            )
        )


def plain_descriptor(thumbnails: NDArray[np.uint8]) -> Descriptor:
    """Random projections of how each sample differs from the average, and their one orientation."""
    projection = np.random.default_rng(0).standard_normal((THUMBNAIL_BYTES, _LENGTH), np.float32)
    projection -= projection.mean(0)

    def projected(planes: Floats) -> Floats:
        return unit(planes.reshape(len(planes), -1) @ projection)

    mean = _in_chunks(projected, _examples(thumbnails)).mean(0)
    return Descriptor(lambda planes: projected(planes) - 0.9 * mean, np.eye(_LENGTH, dtype=np.float32)[None])


def picture_descriptor(thumbnails: NDArray[np.uint8]) -> Descriptor:
    """Learns from the set itself what tells its pictures apart.

    Linear discriminant analysis keeps the mixtures of features that differ most among these pictures,
    and least between one of them and a moved copy of it.
    """
    examples = _examples(thumbnails)
    generator = np.random.default_rng(0)
    still = _in_chunks(_features, examples)
    moved = _in_chunks(lambda planes: _features(_moved(planes, generator)), examples)
    orders, signs = _feature_turns()
    mean = ((still + moved).mean(0)[orders] * signs).mean(0) / 2

    def covariance(rows: Floats) -> NDArray[np.float64]:
        product = rows.T @ rows / len(rows)
        turned = [
            product[order][:, order] * np.outer(sign, sign) for order, sign in zip(orders, signs, strict=True)
        ]
        return np.asarray(np.mean(turned, 0), np.float64)

    within, between = covariance(still - moved), covariance((still + moved) / 2 - mean)
    within += (_RIDGE * within.diagonal().mean() + 1e-9) * np.eye(len(mean))
    whitening = np.linalg.inv(np.linalg.cholesky(within)).T
    _, directions = np.linalg.eigh(whitening.T @ between @ whitening)
    projection = whitening @ directions[:, -_LENGTH:]
    projection = projection.astype(np.float32)
    back = np.linalg.pinv(projection)
    turns = np.stack([back[:, order] * sign @ projection for order, sign in zip(orders, signs, strict=True)])
    return Descriptor(lambda planes: (_features(planes) - mean) @ projection, turns)


def _examples(thumbnails: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """Some samples from all over the set. Those of a small set repeat, to be moved in several ways."""
    count = min(_EXAMPLES, 8 * len(thumbnails))
    return thumbnails[np.arange(count) * len(thumbnails) // count]


def _in_chunks(work: Callable[[Floats], Floats], thumbnails: NDArray[np.uint8]) -> Floats:
    starts = range(0, len(thumbnails), _CHUNK)
    return np.concatenate([work(as_planes(thumbnails[at : at + _CHUNK])) for at in starts])


def _features(planes: Floats) -> Floats:
    """Coarse shading, and by region the strength of edges in four directions and of spots at two sizes."""
    count = len(planes)
    fine = blurred(planes, 1.0, 18)
    shading = blurred(fine, 1.0, 8)
    middle = shading[:, 2:-2, 2:-2].reshape(count, -1)
    level, contrast = middle.mean(1)[:, None, None], middle.std(1)[:, None, None] + 2
    shading = np.tanh((shading - level) / (2 * contrast))
    # With the samples last, each step below runs over long rows.
    fine = np.ascontiguousarray(fine.transpose(1, 2, 0))
    centre = fine[1:-1, 1:-1]
    left, right, up, down = fine[1:-1, :-2], fine[1:-1, 2:], fine[:-2, 1:-1], fine[2:, 1:-1]
    across, along = right - left, down - up
    spots = 4 * centre - left - right - up - down
    edges = np.abs(np.stack([across, along, (across + along) * 0.707, (across - along) * 0.707]))
    strength = edges.mean(0)
    typical = strength[3:-3, 3:-3].mean((0, 1)) + 0.1
    maps = np.concatenate(
        [
            np.maximum(edges - strength, 0) * 3,
            np.stack(
                [
                    strength,
                    np.abs(spots),
                    np.abs(2 * centre - left - right),
                    np.abs(2 * centre - up - down),
                    spots,
                    across,
                    along,
                ]
            ),
        ]
    )
    maps /= strength + typical / 4
    pooled = (_pooling() @ maps.reshape(len(maps), -1, count)).reshape(-1, count)
    return np.concatenate([shading.reshape(count, -1) * 0.5, pooled.T], 1)


@cache
def _pooling() -> Floats:
    return blurred(np.eye(256, dtype=np.float32).reshape(-1, 16, 16), 2.0, _REGIONS).reshape(256, -1).T.copy()


@cache
def _feature_turns() -> tuple[NDArray[np.intp], Floats]:
    """Turning a picture only reorders its features and changes some signs. Trial pictures show how."""
    trials = np.random.default_rng(0).random((32, THUMBNAIL_SIDE, THUMBNAIL_SIDE), np.float32) * 255
    columns = [unit(_features(oriented(trials, way)).T) for way in range(ORIENTATIONS)]
    agreement = np.stack(columns) @ columns[0].T
    orders = np.abs(agreement).argmax(2)
    return orders, np.sign(np.take_along_axis(agreement, orders[..., None], 2)[..., 0])


def _moved(planes: Floats, generator: np.random.Generator) -> Floats:
    """Copies as augmentation makes them: rotated, zoomed and shifted; some blurred, noisy or black-edged."""
    count = len(planes)
    draws = generator.uniform(-1, 1, (7, count)).astype(np.float32)
    maps = similarity_maps(0.3 * draws[0], np.exp(0.2 * draws[1]))
    maps[:, :, 2] = 0.25 * draws[2:4].T
    x, y = (maps @ grid(centres(THUMBNAIL_SIDE))).swapaxes(0, 1)
    is_black = (np.maximum(np.abs(x), np.abs(y)) > 1) & (draws[4, :, None] > 0)
    copies = np.where(is_black, 0, sampled(planes, x, y)).reshape(planes.shape)
    copies = np.where(draws[5, :, None, None] > 0.6, blurred(copies, 0.8), copies)
    noise: Floats = 8 * draws[6, :, None, None] ** 3 * generator.standard_normal(planes.shape, np.float32)
    return copies + noise
