"""The gradient of a model's outputs with respect to its input, on either backend."""

from typing import Any

import numpy as np

from cnnspec.data.samples import Array
from cnnspec.runtime.framework import channels_last, keras, quiet_tracing


def input_gradient(model: Any, inputs: Array, shares: Array) -> Array:
    """Of each sample's outputs, summed with its row of `shares`."""
    with channels_last(), quiet_tracing():
        if keras.backend.backend() == "jax":
            import jax

            return np.asarray(jax.grad(lambda x: (model(x, training=False) * shares).sum())(inputs))
        import tensorflow as tf

        with tf.GradientTape(watch_accessed_variables=False) as tape:
            tape.watch(x := tf.constant(inputs))
            weighted = model(x, training=False) * shares
        return np.asarray(tape.gradient(weighted, x))
