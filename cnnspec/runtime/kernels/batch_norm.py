"""Batch norm over a batch that is split into shards, in a few fused passes on TensorFlow.

A map is viewed as rows of whole image lines, so that the passes vectorize however few channels there are.
"""

from collections.abc import Sequence
from math import prod
from typing import Any

import tensorflow as tf

from cnnspec.runtime.ops import Context, Tensor, fuse


def _squared_deviation(x: Tensor, mean: Tensor) -> Tensor:
    return tf.square(x - mean)


def _normalize(x: Tensor, mean: Tensor, scale: Tensor, shift: Tensor, relu: bool) -> Tensor:
    y = (x - mean) * scale + shift
    return tf.nn.relu(y) if relu else y


def _times_deviation(gradient: Tensor, x: Tensor, mean: Tensor) -> Tensor:
    return gradient * (x - mean)


def _input_gradient(gradient: Tensor, x: Tensor, mask: Tensor, terms: Sequence[Tensor]) -> Tensor:
    mean, scale, slope, offset = terms
    return gradient * scale - ((x - mean) * slope + offset) * mask


# Shared by all layers, so that each shape is compiled once.
_SQUARED_DEVIATION, _NORMALIZE = fuse(_squared_deviation), fuse(_normalize)
_TIMES_DEVIATION, _INPUT_GRADIENT = fuse(_times_deviation), fuse(_input_gradient)


class BatchNorm:
    def __init__(self, layer: Any, relu: bool = False) -> None:
        self._layer, self._relu = layer, relu

    def __call__(self, shards: Sequence[Tensor], context: Context) -> list[Tensor]:
        layer, shape = self._layer, tuple(shards[0].shape)
        channels, width = shape[-1], shape[-2] if len(shape) > 2 else 1
        rows = [tf.reshape(x, (-1, width * channels)) for x in shards]
        gamma = layer.gamma.value if layer.scale else tf.ones(channels)
        beta = layer.beta.value if layer.center else tf.zeros(channels)

        def widen(values: Tensor) -> Tensor:
            return tf.tile(values, [width])

        def total(parts: Sequence[Tensor]) -> Tensor:
            # A product with the mask is the quickest sum, and leaves the filler out.
            sums = [tf.matmul(p, x, transpose_a=True) for p, x in zip(mask, parts, strict=True)]
            return tf.reduce_sum(tf.reshape(tf.add_n(sums), (width, channels)), 0)

        if context.training:
            lines = rows[0].shape[0] // shape[0]
            mask = [tf.reshape(tf.tile(p[:, None], [1, lines]), (-1, 1)) for p in context.mask]
            count = context.count * prod(shape[1:-1])
            mean = total(rows) / count
            variance = total([_SQUARED_DEVIATION(x, widen(mean)) for x in rows]) / count
            for moving, value in ((layer.moving_mean, mean), (layer.moving_variance, variance)):
                moving.assign(moving.value * layer.momentum + value * (1 - layer.momentum))
        else:
            mean, variance = layer.moving_mean.value, layer.moving_variance.value
        # `backward` accounts for the statistics' own gradients.
        mean, inverse = tf.stop_gradient(mean), tf.stop_gradient(tf.math.rsqrt(variance + layer.epsilon))

        def normalize(gamma: Tensor, beta: Tensor, *rows: Tensor) -> tuple[list[Tensor], Any]:
            scale = gamma * inverse
            terms = [widen(term) for term in (mean, scale, beta)]
            outputs = [_NORMALIZE(x, *terms, self._relu) for x in rows]

            def backward(*gradients: Tensor) -> list[Tensor]:
                if self._relu:
                    pairs = zip(gradients, outputs, strict=True)
                    gradients = tuple(tf.raw_ops.ReluGrad(gradients=g, features=y) for g, y in pairs)
                parts = list(zip(gradients, rows, mask, strict=True))
                to_beta = total(gradients)
                to_gamma = total([_TIMES_DEVIATION(g, x, terms[0]) for g, x, _ in parts]) * inverse
                pull = [widen(scale * term / count) for term in (to_gamma * inverse, to_beta)]
                return [to_gamma, to_beta, *(_INPUT_GRADIENT(*part, terms[:2] + pull) for part in parts)]

            return outputs, backward

        return [tf.reshape(y, shape) for y in tf.custom_gradient(normalize)(gamma, beta, *rows)]
