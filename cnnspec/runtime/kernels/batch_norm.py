"""Batch norm over a batch that is split into shards, in a few fused passes on TensorFlow.

A map is viewed as rows of whole image lines, so that the passes vectorize however few channels there are.
"""

from collections.abc import Sequence
from math import prod
from typing import Any

import tensorflow as tf

from cnnspec.runtime.fusing import fuse
from cnnspec.runtime.kernels.activation import activated, activation_gradient
from cnnspec.runtime.ops import Context, Tensor

# XLA's own sums are slow, so a pass adds up this many lines, and a product sums the little that it writes.
_MOST_LINES = 8


def _squared_deviations(x: Tensor, mean: Tensor) -> Tensor:
    return sum(tf.square(line - mean) for line in tf.unstack(x, axis=1))


def _normalize(x: Tensor, terms: Sequence[Tensor], activation: str) -> Tensor:
    mean, scale, shift = terms
    return activated((x - mean) * scale + shift, activation)


def _inner_gradient(gradient: Tensor, x: Tensor, terms: Sequence[Tensor], activation: str) -> Tensor:
    """Before the activation, whose input is cheaper to compute again than to read."""
    return activation_gradient(gradient, _normalize(x, terms, "linear"), activation)


def _weight_gradients(gradient: Tensor, x: Tensor, terms: Sequence[Tensor], activation: str) -> Tensor:
    lines = tf.unstack(x, axis=1)
    inner = [
        _inner_gradient(*pair, terms, activation)
        for pair in zip(tf.unstack(gradient, axis=1), lines, strict=True)
    ]
    return sum(inner), sum(g * (line - terms[0]) for g, line in zip(inner, lines, strict=True))


def _input_gradient(
    gradient: Tensor,
    x: Tensor,
    terms: Sequence[Tensor],
    activation: str,
    mask: Tensor,
    pull: Sequence[Tensor],
) -> Tensor:
    (mean, scale, _), (slope, offset) = terms, pull
    return (
        _inner_gradient(gradient, x, terms, activation) * scale
        - ((x - mean) * slope + offset) * mask[..., None]
    )


# Shared by all layers, so that each shape is compiled once.
_SQUARED_DEVIATIONS, _NORMALIZE = fuse(_squared_deviations), fuse(_normalize)
_WEIGHT_GRADIENTS, _INPUT_GRADIENT = fuse(_weight_gradients), fuse(_input_gradient)


class BatchNorm:
    def __init__(self, layer: Any, activation: str = "linear") -> None:
        self._layer, self._activation = layer, activation

    def __call__(self, shards: Sequence[Tensor], context: Context) -> list[Tensor]:
        layer, shape, activation = self._layer, tuple(shards[0].shape), self._activation
        channels, width, lines = shape[-1], shape[-2] if len(shape) > 2 else 1, prod(shape[1:-2])
        fold = max(count for count in range(1, _MOST_LINES + 1) if lines % count == 0)
        rows = [tf.reshape(x, (-1, fold, width * channels)) for x in shards]
        gamma = layer.gamma.value if layer.scale else tf.ones(channels)
        beta = layer.beta.value if layer.center else tf.zeros(channels)

        def widen(values: Tensor) -> Tensor:
            return tf.tile(values, [width])

        def total(parts: Sequence[Tensor]) -> Tensor:
            # A product with the mask is the quickest sum, and leaves the filler out.
            pairs = zip(context.mask_columns(parts[0].shape[0] // shape[0]), parts, strict=True)
            sums = [tf.matmul(mask, x, transpose_a=True) for mask, x in pairs]
            return tf.reduce_sum(tf.reshape(tf.add_n(sums), (width, channels)), 0)

        if context.training:
            count = context.count * lines * width
            mean = total([tf.reshape(x, (-1, width * channels)) for x in shards]) / count
            wide_mean = widen(tf.stop_gradient(mean))
            variance = total([_SQUARED_DEVIATIONS(x, wide_mean) for x in rows]) / count
            for moving, value in ((layer.moving_mean, mean), (layer.moving_variance, variance)):
                moving.assign(moving.value * layer.momentum + value * (1 - layer.momentum))
        else:
            wide_mean, variance = widen(layer.moving_mean.value), layer.moving_variance.value
        # `backward` accounts for the statistics' own gradients.
        inverse = tf.stop_gradient(tf.math.rsqrt(variance + layer.epsilon))

        def normalize(gamma: Tensor, beta: Tensor, *rows: Tensor) -> tuple[list[Tensor], Any]:
            scale = gamma * inverse
            terms = [wide_mean, widen(scale), widen(beta)]

            def backward(*gradients: Tensor) -> list[Tensor]:
                parts = [(g, x, terms, activation) for g, x in zip(gradients, rows, strict=True)]
                to_beta, to_scale = map(
                    total, zip(*(_WEIGHT_GRADIENTS(*part) for part in parts), strict=True)
                )
                to_gamma = to_scale * inverse
                pull = [widen(scale * term / count) for term in (to_gamma * inverse, to_beta)]
                pairs = zip(parts, context.mask_columns(lines // fold), strict=True)
                return [to_gamma, to_beta, *(_INPUT_GRADIENT(*part, mask, pull) for part, mask in pairs)]

            return [_NORMALIZE(x, terms, activation) for x in rows], backward

        return [tf.reshape(y, shape) for y in tf.custom_gradient(normalize)(gamma, beta, *rows)]
