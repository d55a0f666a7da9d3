"""Convolution by Winograd's minimal filtering (Lavin and Gray, 2015), as matrix products on TensorFlow.

Along each axis one matrix pads the map, cuts it into overlapping tiles and transforms them, and another takes
the products back. That leaves nothing to scatter, and differentiation gives an equally cheap backward pass.
"""

from collections.abc import Sequence
from functools import reduce
from math import ceil, prod
from typing import Any

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from cnnspec.layers.call import Shape
from cnnspec.runtime.forward import Context, Tensor

Matrix = NDArray[np.float64]

# Small values and their reciprocals keep the rounding error low. The last point is always infinity.
_POINTS = (0, 1, -1, 2, -0.5, 0.5, -2)


def _evaluation(points: int, coefficients: int) -> Matrix:
    """Takes a polynomial's coefficients to its values at the points."""
    finite = np.vander(np.array(_POINTS[: points - 1], float), coefficients, increasing=True)
    return np.vstack([finite, np.eye(coefficients)[-1]])


def _axis_matrices(length: int, outputs: int, taps: int, tile: int, same: bool) -> tuple[Matrix, Matrix]:
    points, tiles = tile + taps - 1, ceil(outputs / tile)
    spread = np.zeros((tiles, points, tiles * tile + taps - 1))
    for index in range(tiles):
        spread[index, :, index * tile : index * tile + points] = np.linalg.inv(_evaluation(points, points)).T
    padding = (taps - 1) // 2 if same else 0
    collect = np.kron(np.eye(tiles), _evaluation(points, tile).T)
    return spread.reshape(tiles * points, -1)[:, padding : padding + length], collect[:outputs].astype(float)


def _permute(rows: Tensor, order: NDArray[np.intp]) -> Tensor:
    """`tf.transpose` moves single values, and a gather's own gradient scatters; this copies whole rows."""

    def gather(x: Tensor) -> tuple[Tensor, Any]:
        back = np.argsort(order).astype(np.int32)
        return tf.gather(x, order.astype(np.int32)), lambda gradient: tf.gather(gradient, back)

    return tf.custom_gradient(gather)(tf.reshape(rows, (len(order), -1)))


def _along(matrix: Matrix, x: Tensor, before: int) -> Tensor:
    """Multiply along the axis that has `before` positions in front of it."""
    return tf.matmul(tf.constant(matrix, tf.float32), tf.reshape(x, (before, matrix.shape[1], -1)))


class Winograd:
    def __init__(self, layer: Any, source: Shape, result: Shape, tile: Shape, same: bool) -> None:
        self._layer, self._result = layer, result
        axes = list(zip(source[:-1], result[:-1], layer.kernel_size, tile, strict=True))
        self._spread, self._collect = zip(*(_axis_matrices(*axis, same) for axis in axes), strict=True)
        self._grid = [n for _, outputs, taps, size in axes for n in (ceil(outputs / size), size + taps - 1)]
        weighings = [_evaluation(size + taps - 1, taps) for _, _, taps, size in axes]
        self._weigh: Matrix = reduce(lambda a, b: np.asarray(np.kron(a, b), float), weighings)

    def __call__(self, shards: Sequence[Tensor], context: Context) -> list[Tensor]:
        kernel = self._layer.kernel
        weights = _along(self._weigh, kernel.value, 1)
        weights = tf.reshape(weights, (len(self._weigh), *kernel.shape[-2:]))
        return [self._convolve(x, weights) for x in shards]

    def _convolve(self, x: Tensor, weights: Tensor) -> Tensor:
        samples, (points, channels, _) = x.shape[0], weights.shape
        sizes = [samples] + [len(matrix) for matrix in self._spread]
        for axis, matrix in enumerate(self._spread):
            x = _along(matrix, x, prod(sizes[: axis + 1]))
        # From (sample, tile, point, tile, point …) to the points first: each is one large product.
        axes = range(len(self._grid) + 1)
        order = np.arange(prod(sizes)).reshape(samples, *self._grid)
        order = order.transpose(*axes[2::2], 0, *axes[1::2]).ravel()
        x = tf.matmul(tf.reshape(_permute(x, order), (points, -1, channels)), weights)
        x = _permute(x, np.argsort(order))
        for axis, matrix in reversed(list(enumerate(self._collect))):
            x = _along(matrix, x, prod(sizes[: axis + 1]))
        return tf.reshape(x, (samples, *self._result))
