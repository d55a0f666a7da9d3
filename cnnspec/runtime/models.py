"""Opens a Keras model, runs it, and looks inside it."""

import math
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from cnnspec.data.samples import Array, in_batches
from cnnspec.errors import RunError
from cnnspec.runtime.build import all_layers
from cnnspec.runtime.framework import channels_last, keras, quiet_tracing, seeded
from cnnspec.runtime.private import keras_safe_mode

_BATCH_VALUES = 8 << 20
"""The widest layer's output for a batch: small enough for the allocator and the cache to reuse."""
_LARGEST_BATCH = 256
_WORTH_A_GRAPH = 16
"""Batches from which tracing the model pays for itself."""


def load_model(path: Path) -> Any:
    """Keras's safe mode refuses a file that holds code, whatever the host program allows."""
    try:
        # Layers draw seeds as they are built, which must not move the host's generator.
        with channels_last(), seeded(0), keras_safe_mode():
            return keras.saving.load_model(path.resolve(), compile=False, safe_mode=True)
    except Exception as error:  # Keras raises many kinds of error on a damaged or foreign file.
        reason = str(error).strip().splitlines() or [type(error).__name__]
        raise RunError(f"{path} cannot be opened as a model: {reason[-1][:300]}") from error


def run_model(model: Any, chunks: Iterable[Array], count: int) -> Iterator[Array]:
    """Outputs in batches, for chunks of any length that hold about `count` fitted rows in all."""
    layers = all_layers(model)
    widest = max(math.prod(layer.output.shape[1:]) for layer in layers)
    size = min(max(_BATCH_VALUES // widest, 4), _LARGEST_BATCH)
    # Outside a graph, Keras compiles a grouped convolution anew for every batch.
    wants_graph = count >= _WORTH_A_GRAPH * size or any(getattr(layer, "groups", 1) > 1 for layer in layers)
    # JAX would compile each operation on its own, and again for each size of batch.
    always_fills = keras.backend.backend() == "jax"
    size = min(size, max(count, 1)) if always_fills else size
    for batch in in_batches(chunks, size):
        inputs = batch.reshape(-1, *model.input_shape[1:]).astype(np.float32, copy=False)
        with channels_last(), quiet_tracing():
            if always_fills or (len(batch) == size and wants_graph):
                outputs = model.predict_on_batch(np.resize(inputs, (size, *inputs.shape[1:])))[: len(batch)]
            else:
                outputs = keras.ops.convert_to_numpy(model(inputs, training=False))
        yield outputs


def first_layer(model: Any, sample: Array) -> tuple[str, Array, Array] | None:
    """The name of the first layer that has a kernel, its filters, and its maps of one sample."""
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
        return layer.name, np.moveaxis(filters, -1, 0), np.moveaxis(maps, -1, 0)[..., None]
    return None
