"""Convolutions with no stride on TensorFlow, with quicker forms of the kernel's gradient."""

from collections.abc import Sequence
from itertools import product
from math import gcd, prod
from typing import Any

import numpy as np
import tensorflow as tf

from cnnspec.runtime.ops import Context, Tensor


class _Convolution:
    def __init__(self, layer: Any, same: bool) -> None:
        self._layer, self._taps, self._padding = layer, layer.kernel_size, "SAME" if same else "VALID"

    def _padded(self, x: Tensor) -> Tensor:
        margins = [((taps - 1) // 2, taps // 2) for taps in self._taps]
        return tf.pad(x, [(0, 0), *margins, (0, 0)]) if self._padding == "SAME" else x


class ShiftedConv(_Convolution):
    """With all positions as the rows of one matrix, each tap's gradient is a product with shifted rows."""

    def _kernel_gradient(self, x: Tensor, gradient: Tensor) -> Tensor:
        x = self._padded(x)
        gradient = tf.pad(gradient, [(0, 0), *((0, taps - 1) for taps in self._taps), (0, 0)])
        shifts = [int(np.ravel_multi_index(tap, x.shape[1:-1])) for tap in product(*map(range, self._taps))]
        count = prod(x.shape[:-1]) - shifts[-1]
        rows, outputs = (
            tf.reshape(x, (-1, x.shape[-1])),
            tf.reshape(gradient, (-1, gradient.shape[-1]))[:count],
        )
        # A slice that starts off a 64-byte boundary is a copy, so the taps share those that they can.
        period = 16 // gcd(16, x.shape[-1])
        copies = {lag: rows[lag:] for lag in {at % period for at in shifts}}
        shifted = (copies[at % period][at - at % period :][:count] for at in shifts)
        return tf.stack([tf.matmul(each, outputs, transpose_a=True) for each in shifted])

    def _convolve(self, x: Tensor, kernel: Tensor) -> tuple[Tensor, Any]:
        def backward(gradient: Tensor) -> tuple[Tensor, Tensor]:
            to_input = tf.nn.conv_transpose(gradient, kernel, x.shape.as_list(), 1, self._padding)
            return to_input, tf.reshape(self._kernel_gradient(x, gradient), kernel.shape)

        return tf.nn.convolution(x, kernel, padding=self._padding), backward

    def __call__(self, shards: Sequence[Tensor], context: Context) -> list[Tensor]:
        kernel = self._layer.kernel.value
        if prod(self._taps) > 1:
            return [tf.custom_gradient(self._convolve)(x, kernel) for x in shards]
        matrix = tf.reshape(kernel, kernel.shape[-2:])
        products = (tf.matmul(tf.reshape(x, (-1, x.shape[-1])), matrix) for x in shards)
        return [tf.reshape(y, (*shards[0].shape[:-1], -1)) for y in products]


class DepthwiseConv(_Convolution):
    """The kernel's gradient is each sample convolved with its own output's gradient."""

    def _convolve(self, x: Tensor, kernel: Tensor) -> tuple[Tensor, Any]:
        steps = [1] * 4

        def backward(gradient: Tensor) -> tuple[Tensor, Tensor]:
            to_input = tf.nn.depthwise_conv2d_backprop_input(x.shape, kernel, gradient, steps, self._padding)
            pairs = zip(tf.split(self._padded(x), x.shape[0]), tf.unstack(gradient[..., None]), strict=True)
            each = [
                tf.raw_ops.DepthwiseConv2dNative(input=sample, filter=own, strides=steps, padding="VALID")
                for sample, own in pairs
            ]
            return to_input, tf.reshape(tf.add_n(each), kernel.shape)

        return tf.nn.depthwise_conv2d(x, kernel, steps, self._padding), backward

    def __call__(self, shards: Sequence[Tensor], context: Context) -> list[Tensor]:
        return [tf.custom_gradient(self._convolve)(x, self._layer.kernel.value) for x in shards]
