"""Opens a saved model and runs it."""

import math
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from cnnspec.artifacts.card import ModelCard, probabilities
from cnnspec.data.samples import Array, Progress
from cnnspec.data.splits.split import Split
from cnnspec.errors import RunError
from cnnspec.runtime.build import all_layers
from cnnspec.runtime.framework import channels_last, keras, quiet_tracing, seeded
from cnnspec.tasks.classification.scores import Answers

_BATCH_VALUES = 8 << 20
"""The widest layer's output for a batch: small enough for the allocator and the cache to reuse."""
_LARGEST_BATCH = 256
_WORTH_A_GRAPH = 16
"""Batches from which tracing the model pays for itself."""


def load_model(path: Path) -> Any:
    """Keras's safe mode refuses a file that holds code, whatever the host program allows."""
    try:
        # Layers draw seeds as they are built, which must not move the host's generator.
        with channels_last(), seeded(0), keras.src.saving.serialization_lib.SafeModeScope(True):
            return keras.saving.load_model(path.resolve(), compile=False, safe_mode=True)
    except Exception as error:  # Keras raises many kinds of error on a damaged or foreign file.
        reason = str(error).strip().splitlines() or [type(error).__name__]
        raise RunError(f"{path} cannot be opened as a model: {reason[-1][:300]}") from error


def batch_size(model: Any) -> int:
    widest = max(math.prod(layer.output.shape[1:]) for layer in all_layers(model))
    return int(min(max(_BATCH_VALUES // widest, 4), _LARGEST_BATCH))


def class_probabilities(model: Any, card: ModelCard, chunks: Iterable[Array], count: int) -> Array:
    """(samples, classes), for chunks of any length that hold about `count` fitted rows in all."""
    rows = chain.from_iterable(_batch_probabilities(model, card, chunks, count))
    # Joining the batches would hold every probability twice.
    return np.fromiter(rows, np.dtype((np.float32, (len(card.classes),))))


def _batch_probabilities(model: Any, card: ModelCard, chunks: Iterable[Array], count: int) -> Iterator[Array]:
    size = batch_size(model)
    # Outside a graph, Keras compiles a grouped convolution anew for every batch.
    is_grouped = any(getattr(layer, "groups", 1) > 1 for layer in all_layers(model))
    with channels_last(), quiet_tracing():
        for batch in _batches(chunks, size):
            inputs = batch.reshape(-1, *card.input_shape).astype(np.float32, copy=False)
            if len(batch) == size and (is_grouped or count >= _WORTH_A_GRAPH * size):
                outputs = model.predict_on_batch(inputs)
            else:
                outputs = keras.ops.convert_to_numpy(model(inputs, training=False))
            yield probabilities(outputs, card.head)


def split_answers(model: Any, card: ModelCard, split: Split, progress: Progress | None = None) -> Answers:
    def chunks() -> Iterator[Array]:
        step = batch_size(model)
        for start in range(0, len(split), step):
            end = min(start + step, len(split))
            yield split.take(range(start, end))
            if progress:
                progress("Scoring", end, len(split))

    return Answers.of(split.labels, _batch_probabilities(model, card, chunks(), len(split)))


def _batches(chunks: Iterable[Array], size: int) -> Iterator[Array]:
    waiting: list[Array] = []
    count = 0
    for chunk in chunks:
        waiting.append(chunk)
        count += len(chunk)
        if count >= size:
            rows, whole = np.concatenate(waiting), count - count % size
            yield from (rows[start : start + size] for start in range(0, whole, size))
            waiting, count = [rows[whole:]], count - whole
    if count:
        yield np.concatenate(waiting)
