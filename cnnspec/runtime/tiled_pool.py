"""Max pooling over windows that tile the map, as one fused pass each way on TensorFlow."""

from collections.abc import Sequence
from functools import reduce
from itertools import product
from math import prod
from typing import Any

import numpy as np
import tensorflow as tf

from cnnspec.layers.call import Shape
from cnnspec.runtime.forward import Context, Tensor


def _maximum(tiles: Tensor, window: Shape) -> tuple[Tensor, Tensor]:
    """Each window's maximum and its place. As in Keras, the first of equal values gets the gradient."""
    everything = slice(None)
    values = [
        tiles[(everything, *(part for at in place for part in (everything, slice(at, at + 1))))]
        for place in product(*map(range, window))
    ]
    largest = reduce(tf.maximum, values)
    place = tf.constant(len(values) - 1.0)
    for index in reversed(range(len(values) - 1)):
        place = tf.where(tf.equal(values[index], largest), float(index), place)
    return largest, place


def _routed(gradient: Tensor, place: Tensor, window: Shape) -> Tensor:
    places = np.arange(prod(window), dtype=np.float32).reshape(
        [n for size in window for n in (1, size)] + [1]
    )
    return tf.where(tf.equal(place, places), gradient, 0.0)


_MAXIMUM, _ROUTED = (tf.function(f, jit_compile=True, autograph=False) for f in (_maximum, _routed))


class TiledMaxPool:
    def __init__(self, result: Shape, window: Shape) -> None:
        self._result, self._window = result, window
        self._tiles = [n for pair in zip(result, window, strict=False) for n in pair]

    def _pool(self, x: Tensor) -> tuple[Tensor, Any]:
        largest, place = _MAXIMUM(tf.reshape(x, (-1, *self._tiles, x.shape[-1])), self._window)

        def backward(gradient: Tensor) -> Tensor:
            return tf.reshape(_ROUTED(tf.reshape(gradient, place.shape), place, self._window), x.shape)

        return tf.reshape(largest, (-1, *self._result)), backward

    def __call__(self, shards: Sequence[Tensor], context: Context) -> list[Tensor]:
        return [tf.custom_gradient(self._pool)(x) for x in shards]
