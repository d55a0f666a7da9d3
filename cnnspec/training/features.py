"""Feeds the part of a network that trains with the outputs of the part that does not."""

import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property, partial
from math import prod
from typing import Any

import numpy as np
from xxhash import xxh3_128

from cnnspec.artifacts.weights import Weights
from cnnspec.compiler.rewrites.constant_prefix import constant_prefix
from cnnspec.compiler.settings.values import Augment, is_cacheable
from cnnspec.data.feature_cache import with_features
from cnnspec.data.samples import Array, Progress
from cnnspec.data.splits.split import Split
from cnnspec.data.storage import room_for
from cnnspec.errors import ExportError
from cnnspec.ir.program import Program
from cnnspec.onnx_backend.emit import session_of
from cnnspec.runtime.augment import augmented
from cnnspec.runtime.build import model_from
from cnnspec.runtime.framework import in_float32, keras, quiet_tracing
from cnnspec.runtime.fusing import fuse
from cnnspec.runtime.models import run_model
from cnnspec.text import counted
from cnnspec.training.batches import Sampler, mirror_images

_VERSION = 1
"""Raise it when a back end gives other values for the same Program and weights."""
_SHARE_OF_FREE_DISK = 0.5


class Inference:
    """A Program with fixed weights, on the fastest runtime: the GPU, or else ONNX Runtime."""

    def __init__(self, program: Program, weights: Weights, on_gpu: bool) -> None:
        paths = {step.path for step in program.steps}
        self.program, self._on_gpu = program, on_gpu
        self._weights = {path: x for path, x in weights.items() if path.rpartition("/")[0] in paths}

    @cached_property
    def name(self) -> str:
        """A hash of all that decides its outputs; not of names, which a change to the head can shift."""
        steps = self.program.steps
        places = {step.name: number for number, step in enumerate(steps)}
        calls = [
            (step.call.target, {**step.call.options, "momentum": None}, list(map(places.get, step.inputs)))
            for step in steps
        ]
        written = [(target, sorted(options.items()), inputs) for target, options, inputs in calls]
        digest = xxh3_128(repr((_VERSION, self._on_gpu, self.program.input_shape, written)).encode())
        order = {step.path: number for number, step in enumerate(steps)}
        for path in sorted(self._weights, key=lambda path: (order[path.rpartition("/")[0]], path)):
            digest.update(np.ascontiguousarray(self._weights[path]).data)
        return digest.hexdigest()

    @cached_property
    def _run(self) -> Callable[[Iterable[Array]], Iterator[Array]]:
        try:
            if not self._on_gpu:
                return session_of(self.program, self._weights).outputs
        except ExportError:  # A host's own layer kind.
            pass
        return partial(run_model, model_from(self.program, self._weights), count=1 << 30)

    def __call__(self, chunks: Iterable[Array]) -> Iterator[Array]:
        return self._run(chunks)


class Features:
    """`rest` is the Program that is left to train."""

    def __init__(self, prefix: Inference, rest: Program, weights: Weights, progress: Progress) -> None:
        self.rest, self._prefix, self._progress = rest, prefix, progress
        positions = {step.path: prod(step.output_shape[:-1]) for step in rest.steps}
        kernels = {path.rpartition("/")[0]: x.size for path, x in weights.items() if path.endswith("kernel")}
        self.macs = sum(count * kernels.get(path, 0) for path, count in positions.items())
        """About, for one sample through `rest`."""
        self._cached: dict[tuple[Split, tuple[int, ...]], Split] = {}

    @classmethod
    def of(
        cls, program: Program, weights: Weights, samples: int, on_gpu: bool, progress: Progress
    ) -> "Features | None":
        """None if nothing is constant, or if the outputs for so many samples would crowd the disk."""
        cut = constant_prefix(program, {path.rpartition("/")[0] for path in weights})
        if cut is None:
            return None
        if (
            4 * samples * prod(cut.rest.input_shape)
            > _SHARE_OF_FREE_DISK * shutil.disk_usage(room_for(0)).free
        ):
            return None
        return cls(Inference(cut.prefix, weights, on_gpu), cut.rest, weights, progress)

    def __call__(self, split: Split, mirrored: tuple[int, ...] = ()) -> Split:
        """Of the samples, mirrored along these axes."""
        if (split, mirrored) not in self._cached:
            noun = "mirror image" if mirrored else "sample"
            self._cached[split, mirrored] = with_features(
                split,
                self._prefix.name,
                self.rest.input_shape,
                self._prefix,
                lambda rows: np.flip(rows, tuple(axis + 1 for axis in mirrored)),
                partial(self._progress, f"Running the frozen layers on {counted(len(split), noun)}"),
            )
        return self._cached[split, mirrored]

    def sampler(self, split: Split, augment: Augment, full_scale: Any, white: float | None) -> Sampler:
        """From samples' indices and what augmentation does to them, to their features."""
        change = fuse(partial(augmented, augment=augment, full_scale=full_scale, white=white))

        def anew(indices: Array, augment_params: Mapping[str, Array]) -> Array:
            with in_float32(), quiet_tracing():
                pixels = keras.ops.convert_to_numpy(change(split.take(indices), augment_params))
            return np.concatenate(list(self._prefix([pixels])))

        def stored(indices: Array, augment_params: Mapping[str, Array]) -> Array:
            flips = augment_params.get("flip", np.ones((len(indices), 1))) < 0
            rows = np.empty((len(indices), *self.rest.input_shape), np.float32)
            for view in np.unique(flips, axis=0):
                chosen = (flips == view).all(axis=1)
                rows[chosen] = self(split, tuple(np.flatnonzero(view).tolist())).take(indices[chosen])
            return rows

        if not is_cacheable(augment):
            return anew
        # Now rather than in the loader's thread, where Ctrl-C would have to wait for it.
        for view in mirror_images(augment, len(split.shape) - 1):
            self(split, view)
        return stored
