"""Deals a split out in chunks of many batches, so that the device runs without Python between steps.

Every chance is drawn from the seed and the epoch alone, which is what lets a resumed run repeat itself.
"""

from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import combinations
from math import ceil, prod, radians
from typing import TYPE_CHECKING, Any

import numpy as np

from cnnspec.compiler.settings.values import MOVES, Augment
from cnnspec.data.samples import Array
from cnnspec.data.splits.split import Split
from cnnspec.shapes import Shape

if TYPE_CHECKING:
    from cnnspec.runtime.trainer import Job, Trainer

Chunk = dict[str, Any]
Sampler = Callable[[Array, Mapping[str, Array]], Array]
"""From samples' indices and what augmentation does to them, to rows that are augmented already."""

# Large enough to hide the cost of a call, and small enough for lively progress and a prompt Ctrl-C.
_CHUNK_MACS = {"cpu": 10**10, "gpu": 10**13}
_CHUNK_BYTES = {"cpu": 8 << 20, "gpu": 16 << 20}

_ORDER, _DRAWS, _FLIPS = range(3)


def _flip_axes(augment: Augment, rank: int) -> list[int]:
    across, down = rank - 1, max(rank - 2, 0)
    return {None: [], "horizontal": [across], "vertical": [down], "both": [across, down]}[augment.flip]


def mirror_images(augment: Augment, rank: int) -> list[tuple[int, ...]]:
    """Each set of axes that a sample may be mirrored along."""
    axes = sorted(set(_flip_axes(augment, rank)))
    return [chosen for count in range(len(axes) + 1) for chosen in combinations(axes, count)]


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
        augment_params["flip"] = np.ones(each_axis)
        for bit, axis in enumerate(_flip_axes(augment, len(extent))):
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


def _moves(augment_params: Mapping[str, Array], split: Split, target_shape: Shape) -> dict[str, Array]:
    """What augmentation does to targets that are maps, which may be larger than their samples."""
    moves = {name: values for name, values in augment_params.items() if name in MOVES and split.maps}
    if "shift" in moves:
        factors = [new / old for new, old in zip(target_shape, split.shape[:-1], strict=False)]
        moves["shift"] = np.rint(moves["shift"] * factors).astype(np.float32)
    return moves


@dataclass(frozen=True)
class BatchLoader:
    batch: int
    width: int
    """The rows that a batch is filled up to. Filler counts for nothing, and keeps one compiled shape."""
    most_steps: int
    prefetch: Callable[[Chunk], Mapping[str, Any]] = dict

    @classmethod
    def of(cls, job: "Job", trainer: "Trainer", dtype: np.dtype[Any], on_gpu: bool) -> "BatchLoader":
        kind, parameters = "gpu" if on_gpu else "cpu", sum(x.size for x in trainer.state.weights)
        # Updating a weight costs about as much as a few samples' products with it.
        step_macs = job.batch * job.macs + 8 * parameters + 1
        step_bytes = job.batch * (
            prod(job.program.input_shape) * dtype.itemsize + prod(job.program.steps[-1].output_shape)
        )
        most_steps = max(1, min(_CHUNK_MACS[kind] // step_macs, _CHUNK_BYTES[kind] // step_bytes))
        return cls(job.batch, trainer.width, most_steps, trainer.prefetch)

    def training(
        self,
        split: Split,
        seed: int,
        epoch: int,
        rates: Array,
        weights: Array,
        augment: Augment,
        sampler: Sampler | None = None,
    ) -> Iterator[Chunk]:
        order = np.random.default_rng([seed, _ORDER, epoch]).permutation(len(split))
        augment_params = draw_augment_params(augment, split.shape, len(split), seed, epoch)

        def extras(chunk: Chunk, indices: Array, steps: slice) -> Chunk:
            own = {name: values[indices] for name, values in augment_params.items()}
            if sampler:
                rows = sampler(
                    indices.ravel(), {name: x[indices.ravel()] for name, x in augment_params.items()}
                )
            else:
                rows = split.take(indices.ravel())
            return {
                "samples": rows.reshape(*indices.shape, *rows.shape[1:]),
                "sample_weight": weights[indices] * chunk["mask"],
                "augment_params": {} if sampler else own,
                "moves": _moves(own, split, chunk["targets"].shape[2:]),
                "rate": rates[steps],
            }

        return self._chunks(split, order, extras)

    def evaluation(self, split: Split) -> Iterator[Chunk]:
        def samples(chunk: Chunk, indices: Array, steps: slice) -> Chunk:
            return {"samples": split.take(indices.ravel()).reshape(*indices.shape, *split.shape)}

        return self._chunks(split, np.arange(len(split)), samples)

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
            targets = split.take_targets(indices.ravel())
            chunk = {
                "targets": targets.reshape(*indices.shape, *targets.shape[1:]),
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
