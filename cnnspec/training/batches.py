"""Deals a split out in chunks of many batches, so that the device runs without Python between steps.

Every chance is drawn from the seed and the epoch alone, which is what lets a resumed run repeat itself.
"""

from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from math import ceil, radians
from typing import Any

import numpy as np

from cnnspec.compiler.settings.values import Augment
from cnnspec.data.samples import Array
from cnnspec.data.splits.split import Split
from cnnspec.shapes import Shape

Chunk = dict[str, Any]

_ORDER, _DRAWS, _FLIPS = range(3)


def draw_augment_params(
    augment: Augment, shape: Shape, samples: int, seed: int, epoch: int
) -> dict[str, Array]:
    """What augmentation does to each sample in this epoch."""
    generator, extent = np.random.default_rng([seed, _DRAWS, epoch]), np.array(shape[:-1])
    each_axis = (samples, len(extent))
    augment_params: dict[str, Array] = {}
    if augment.flip:
        # Flipping a sample in every second epoch shows both sides sooner than tossing a coin does.
        turns = np.random.default_rng([seed, _FLIPS]).integers(4, size=samples) + epoch
        across, down = len(extent) - 1, max(len(extent) - 2, 0)
        axes = {"horizontal": [across], "vertical": [down], "both": [across, down]}[augment.flip]
        augment_params["flip"] = np.ones(each_axis)
        for bit, axis in enumerate(axes):
            augment_params["flip"][:, axis] = 1 - 2 * (turns >> bit & 1)
    if augment.shift:
        augment_params["shift"] = generator.integers(-augment.shift, augment.shift, each_axis, endpoint=True)
    if augment.cutout:
        augment_params["cutout"] = generator.integers(
            np.maximum(extent - augment.cutout, 0) + 1, size=each_axis
        )
    if augment.noise:
        augment_params["noise"] = generator.random(samples)
    ranges = {
        "rotate": (0, radians(augment.rotate)),
        "zoom": (1, augment.zoom),
        "contrast": (1, augment.contrast),
        "brightness": (0, augment.brightness),
    }
    for name, (middle, reach) in ranges.items():
        if reach:
            augment_params[name] = generator.uniform(middle - reach, middle + reach, samples)
    return {name: values.astype(np.float32) for name, values in augment_params.items()}


@dataclass(frozen=True)
class BatchLoader:
    batch: int
    width: int
    """The rows that a batch is filled up to. Filler counts for nothing, and keeps one compiled shape."""
    most_steps: int
    prefetch: Callable[[Chunk], Mapping[str, Any]] = dict

    def training(
        self, split: Split, seed: int, epoch: int, rates: Array, weights: Array, augment: Augment
    ) -> Iterator[Chunk]:
        order = np.random.default_rng([seed, _ORDER, epoch]).permutation(len(split))
        augment_params = draw_augment_params(augment, split.shape, len(split), seed, epoch)

        def extras(chunk: Chunk, indices: Array, steps: slice) -> Chunk:
            return {
                "sample_weight": weights[indices] * chunk["mask"],
                "augment_params": {name: values[indices] for name, values in augment_params.items()},
                "rate": rates[steps],
            }

        return self._chunks(split, order, extras)

    def evaluation(self, split: Split) -> Iterator[Chunk]:
        return self._chunks(split, np.arange(len(split)), lambda *_: {})

    def _chunks(
        self, split: Split, order: Array, extras: Callable[[Chunk, Array, slice], Chunk]
    ) -> Iterator[Chunk]:
        steps = ceil(len(order) / self.batch)
        length = ceil(steps / ceil(steps / self.most_steps))

        def gather(first: int) -> Chunk:
            columns = np.arange(self.width)
            places = np.arange(first, min(first + length, steps))[:, None] * self.batch + columns
            mask = (places < len(order)) & (columns < self.batch)
            indices = order[places % len(order)]
            chunk = {
                "samples": split.take(indices.ravel()).reshape(*indices.shape, *split.shape),
                "targets": split.targets[indices],
                "mask": mask.astype(np.float32),
            }
            return dict(self.prefetch(chunk | extras(chunk, indices, slice(first, first + length))))

        # The next chunk is read while this one trains.
        with ThreadPoolExecutor(1) as reader:
            coming = reader.submit(gather, 0)
            for first in range(length, steps, length):
                ready, coming = coming.result(), reader.submit(gather, first)
                yield ready
            yield coming.result()
