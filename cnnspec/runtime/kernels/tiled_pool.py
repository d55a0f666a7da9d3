"""Max pooling over windows that tile the map, as one fused pass each way."""

from collections.abc import Sequence
from functools import reduce
from itertools import product
from math import prod
from typing import Any

import numpy as np

from cnnspec.runtime.fusing import fuse
from cnnspec.runtime.ops import Context, Tensor, ops
from cnnspec.shapes import Shape


def _maximum(tiles: Tensor, window: Shape) -> tuple[Tensor, Tensor]:
    """Each window's maximum and its place. As in Keras, the first of equal values gets the gradient."""
    everything = slice(None)
    values = [
        tiles[(everything, *(part for at in place for part in (everything, slice(at, at + 1))))]
        for place in product(*map(range, window))
    ]
    largest = reduce(ops.maximum, values)
    place = ops.full((), len(values) - 1, tiles.dtype)
    for index in reversed(range(len(values) - 1)):
        place = ops.where(ops.equal(values[index], largest), ops.full((), index, tiles.dtype), place)
    return largest, place


def _routed(gradient: Tensor, place: Tensor, window: Shape) -> Tensor:
    places = np.arange(prod(window)).reshape([n for size in window for n in (1, size)] + [1])
    return ops.where(ops.equal(place, ops.cast(places, place.dtype)), gradient, ops.zeros((), gradient.dtype))


# Shared by all layers, so that each shape is compiled once.
_MAXIMUM, _ROUTED = fuse(_maximum), fuse(_routed)


class TiledMaxPool:
    def __init__(self, result: Shape, window: Shape) -> None:
        self._result, self._window = result, window
        self._tiles = [n for pair in zip(result, window, strict=False) for n in pair]

    def _pool(self, x: Tensor) -> tuple[Tensor, Any]:
        shape = tuple(x.shape)
        largest, place = _MAXIMUM(ops.reshape(x, (-1, *self._tiles, shape[-1])), self._window)

        def backward(gradient: Tensor) -> Tensor:
            return ops.reshape(_ROUTED(ops.reshape(gradient, place.shape), place, self._window), shape)

        return ops.reshape(largest, (-1, *self._result)), backward

    def __call__(self, shards: Sequence[Tensor], context: Context) -> list[Tensor]:
        return [ops.custom_gradient(self._pool)(x) for x in shards]
