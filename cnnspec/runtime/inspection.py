"""Looks inside a trained model, for the report."""

from typing import Any

import numpy as np

from cnnspec.data.samples import Array
from cnnspec.report.pictures import FirstLayer
from cnnspec.runtime.framework import channels_last, keras, quiet_tracing


def first_layer(model: Any, sample: Array) -> FirstLayer | None:
    """The first layer that has a kernel, and what it makes of one sample."""
    # In a model of nested parts, only the first part starts from the input.
    model = next((part for part in model.layers if isinstance(part, keras.Model)), model)
    for layer in model.layers:
        kernel = next((weight for weight in layer.weights if weight.name.endswith("kernel")), None)
        if kernel is None:
            continue
        filters = keras.ops.convert_to_numpy(kernel).astype(np.float32)
        if "Depthwise" in type(layer).__name__ or kernel.name == "depthwise_kernel":
            filters = filters.reshape(*filters.shape[:-2], 1, -1)
        with channels_last(), quiet_tracing():
            maps = keras.Model(model.inputs[0], layer.output)(sample[None].astype(np.float32), training=False)
        maps = keras.ops.convert_to_numpy(maps)[0].astype(np.float32)
        return FirstLayer(layer.name, np.moveaxis(filters, -1, 0), np.moveaxis(maps, -1, 0)[..., None])
    return None
