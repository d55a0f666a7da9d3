"""An activation as one fused pass each way, on TensorFlow."""

from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from cnnspec.runtime.framework import keras
from cnnspec.runtime.fusing import fuse
from cnnspec.runtime.ops import Context, Tensor


def activated(x: Tensor, name: str) -> Tensor:
    return keras.activations.get(name)(x)


def activation_gradient(gradient: Tensor, x: Tensor, name: str) -> Tensor:
    return tf.gradients(activated(x, name), x, gradient)[0]


# Shared by all layers, and on flat values, so that each size is compiled once.
_ACTIVATED, _INPUT_GRADIENT = fuse(activated), fuse(activation_gradient)


class Activation:
    def __init__(self, name: str) -> None:
        self._name = name

    def _activate(self, x: Tensor) -> tuple[Tensor, Any]:
        return _ACTIVATED(x, self._name), lambda gradient: _INPUT_GRADIENT(gradient, x, self._name)

    def __call__(self, shards: Sequence[Tensor], context: Context) -> list[Tensor]:
        return [tf.reshape(tf.custom_gradient(self._activate)(tf.reshape(x, [-1])), x.shape) for x in shards]
