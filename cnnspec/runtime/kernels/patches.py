"""Convolution as one matrix product with the input's patches, on TensorFlow.

A patch may serve a run of neighbouring outputs, which makes the product wider where there are few filters.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from cnnspec.runtime.ops import Context, Tensor, fuse
from cnnspec.shapes import Shape

# From this many channels on, copying a pixel at a time is quicker than XLA's gather of single values.
_WORTH_A_COPY = 8
_GATHER = fuse(lambda x, places: tf.gather(x, places, axis=1))


class PatchConv:
    def __init__(self, layer: Any, source: Shape, result: Shape, run: int) -> None:
        self._layer, self._result, self._run = layer, result, run
        taps, strides, sides = np.array(layer.kernel_size), np.array(layer.strides), np.array(source[:-1])
        lacking = np.maximum((np.array(result[:-1]) - 1) * strides + taps - sides, 0)
        self._margins = [(0, 0), *((n // 2, n - n // 2) for n in lacking.tolist()), (0, 0)]
        starts = np.indices(result[:-1])[..., ::run].reshape(len(taps), -1, 1) * strides[:, None, None]
        window = np.indices((*taps[:-1], taps[-1] + (run - 1) * strides[-1])).reshape(len(taps), 1, -1)
        self._pixels = np.ravel_multi_index(tuple(starts + window), sides + lacking).astype(np.int32)

    def _patches(self, x: Tensor) -> Tensor:
        samples, channels = x.shape[0], x.shape[-1]
        x = tf.pad(x, self._margins) if np.any(self._margins) else x
        if channels >= _WORTH_A_COPY:
            patches = tf.gather(tf.reshape(x, (samples, -1, channels)), self._pixels, axis=1)
        else:
            values = self._pixels[..., None] * channels + np.arange(channels, dtype=np.int32)
            patches = _GATHER(tf.reshape(x, (samples, -1)), tf.constant(values.ravel()))
        return tf.reshape(patches, (samples * len(self._pixels), -1))

    def _matrix(self, kernel: Tensor) -> Tensor:
        """A copy of the kernel for each output of a run, at its place in the patch."""
        stride, others = self._layer.strides[-1], [(0, 0)] * (len(kernel.shape) - 3)
        margins = [(at * stride, (self._run - 1 - at) * stride) for at in range(self._run)]
        copies = [tf.pad(kernel, [*others, own, (0, 0), (0, 0)]) for own in margins]
        return tf.reshape(tf.concat(copies, -1), (-1, self._run * kernel.shape[-1]))

    def __call__(self, shards: Sequence[Tensor], context: Context) -> list[Tensor]:
        layer, kernel = self._layer, tf.stop_gradient(self._layer.kernel.value)

        def convolve(x: Tensor, matrix: Tensor) -> tuple[Tensor, Any]:
            patches = self._patches(x)

            def backward(gradient: Tensor) -> tuple[Tensor, Tensor]:
                shape, padding = x.shape.as_list(), layer.padding.upper()
                to_input = tf.nn.conv_transpose(gradient, kernel, shape, layer.strides, padding)
                return to_input, tf.matmul(
                    patches, tf.reshape(gradient, (-1, matrix.shape[1])), transpose_a=True
                )

            return tf.reshape(tf.matmul(patches, matrix), (-1, *self._result)), backward

        matrix = self._matrix(layer.kernel.value)
        return [tf.custom_gradient(convolve)(x, matrix) for x in shards]
