"""Convolution by Winograd's minimal filtering (Lavin and Gray, 2015), as matrix products on TensorFlow.

Along each axis one matrix pads the map, cuts it into overlapping tiles and transforms them. That leaves
nothing to scatter, so differentiation gives an equally cheap backward pass.
"""

from collections.abc import Sequence
from functools import reduce
from math import ceil, prod
from typing import Any

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from cnnspec.runtime.ops import Context, Tensor
from cnnspec.shapes import Shape

Matrix = NDArray[np.float64]

# Small values and their reciprocals keep the rounding error low. The last point is always infinity.
_POINTS = (0, 1, -1, 2, -0.5, 0.5, -2)
_ALIASED = 512


def _evaluation(points: int, coefficients: int) -> Matrix:
    """Takes a polynomial's coefficients to its values at the points."""
    finite = np.vander(np.array(_POINTS[: points - 1], float), coefficients, increasing=True)
    return np.vstack([finite, np.eye(coefficients)[-1]])


def _spreading(length: int, tiles: int, taps: int, tile: int, same: bool) -> Matrix:
    """From the positions along an axis to each tile's points."""
    points = tile + taps - 1
    spread = np.zeros((tiles, points, tiles * tile + taps - 1))
    for index in range(tiles):
        spread[index, :, index * tile : index * tile + points] = np.linalg.inv(_evaluation(points, points)).T
    padding = (taps - 1) // 2 if same else 0
    return spread.reshape(tiles * points, -1)[:, padding : padding + length]


def _on_every_axis(points: Shape, coefficients: Shape) -> Matrix:
    return reduce(lambda a, b: np.asarray(np.kron(a, b), float), map(_evaluation, points, coefficients))


def _places_first(samples: int, tiles: Shape, places: Shape) -> NDArray[np.intp]:
    """The order that takes rows from (sample, tile, place, tile, place …) to (places, sample and tiles)."""
    grid = [samples, *(count for pair in zip(tiles, places, strict=True) for count in pair)]
    axes = range(len(grid))
    return (
        np.arange(prod(grid)).reshape(grid).transpose(*axes[2::2], 0, *axes[1::2]).reshape(prod(places), -1)
    )


def _gather(x: Tensor, count: int, order: NDArray[np.intp]) -> Tensor:
    """Of `count` rows. `tf.transpose` moves single values, and a gather's own gradient scatters.

    A row that is taken several times or not at all gets another's gradient, so that must not matter.
    """
    back = np.zeros(count, np.int32)
    back[order] = np.arange(len(order))

    def gather(x: Tensor) -> tuple[Tensor, Any]:
        return tf.gather(x, order.astype(np.int32)), lambda gradient: tf.gather(gradient, back)

    return tf.custom_gradient(gather)(tf.reshape(x, (count, -1)))


def _along(matrix: Matrix, x: Tensor, before: int) -> Tensor:
    """Multiply along the axis that has `before` positions in front of it."""

    def multiply(x: Tensor) -> tuple[Tensor, Any]:
        # A matrix that is transposed beforehand is quicker than a product that transposes it.
        forth, back = (each.astype(np.float32) for each in (matrix, matrix.T))
        return tf.matmul(forth, x), lambda gradient: tf.matmul(back, gradient)

    batch = (before,) if before > 1 else ()
    return tf.custom_gradient(multiply)(tf.reshape(x, (*batch, matrix.shape[1], -1)))


class Winograd:
    def __init__(self, layer: Any, source: Shape, result: Shape, tile: Shape, same: bool) -> None:
        self._layer, self._result, self._tile = layer, result, tile
        self._tiles = tuple(ceil(length / size) for length, size in zip(result[:-1], tile, strict=True))
        self._points = tuple(size + taps - 1 for size, taps in zip(tile, layer.kernel_size, strict=True))
        axes = zip(source[:-1], self._tiles, layer.kernel_size, tile, strict=True)
        self._spread = [_spreading(*axis, same) for axis in axes]

    def __call__(self, shards: Sequence[Tensor], context: Context) -> list[Tensor]:
        kernel = self._layer.kernel
        weights = _along(_on_every_axis(self._points, self._layer.kernel_size), kernel.value, 1)
        weights = tf.reshape(weights, (prod(self._points), *kernel.shape[-2:]))
        return [self._convolve(x, weights) for x in shards]

    def _convolve(self, x: Tensor, weights: Tensor) -> Tensor:
        samples, (points, channels, filters) = x.shape[0], weights.shape
        # Rows whose length is a large power of two compete for the same cache lines, and halve a product's
        # speed. One more tile, of zeros, avoids that.
        spare = int(samples * prod(self._tiles) * filters % _ALIASED == 0)
        *others, last = self._spread
        before = samples
        for matrix in (*others, np.pad(last, [(0, spare), (0, 0)])):
            x, before = _along(matrix, x, before), before * len(matrix)
        # With the points first, each is one large product.
        order = _places_first(samples, self._tiles, self._points)
        order = np.pad(order + spare * (order // len(last)), [(0, 0), (0, spare)], constant_values=len(last))
        x = tf.matmul(tf.reshape(_gather(x, before, order.ravel()), (points, -1, channels)), weights)
        x = _along(_on_every_axis(self._points, self._tile).T, x, 1)
        order = _places_first(samples, self._tiles, self._tile)
        rows = np.argsort(order.ravel())
        x = _gather(x, order.size + spare * len(order), rows + spare * (rows // order.shape[1]))
        covered = [count * size for count, size in zip(self._tiles, self._tile, strict=True)]
        x = tf.reshape(x, (samples, *covered, filters))
        wanted = (samples, *self._result)
        return x if x.shape == wanted else tf.slice(x, [0] * len(wanted), wanted)
