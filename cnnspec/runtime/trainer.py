"""A model in training: its state, and the compiled loops that advance and score it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from math import ceil
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cnnspec.compiler.rewrites.pipeline import rewrite
from cnnspec.compiler.settings.values import Augment, Choice
from cnnspec.data.parallel import usable_cores
from cnnspec.errors import RunError
from cnnspec.ir.program import Program
from cnnspec.runtime.augment import augmented
from cnnspec.runtime.backends.device import Device
from cnnspec.runtime.build import build_model
from cnnspec.runtime.forward import Forward
from cnnspec.runtime.framework import in_float32, keras, seeded
from cnnspec.runtime.optimizer import Optimizer
from cnnspec.runtime.step import Batch, State, Stepper

# Each shard is traced on its own, so more of them slow the start; past this, shards get several cores.
_MAX_SHARDS = 8
# Smaller shards spend more on starting operations than on running them.
_MIN_SHARD_SAMPLES = 4
_MIN_SHARD_MACS = 1_000_000


@dataclass(frozen=True)
class Job:
    """Everything about a run that shapes its compiled step."""

    program: Program
    head: str
    macs: int
    batch: int
    samples: int
    optimizer: Choice
    seed: int = 0
    augment: Augment | None = None
    full_scale: float | NDArray[Any] = 255.0
    label_smoothing: float = 0.0
    mixed: bool = False
    optimize: bool = True


def shard_count(batch: int, macs: int, cores: int) -> int:
    most = max(1, min(cores, _MAX_SHARDS, batch // _MIN_SHARD_SAMPLES, batch * macs // _MIN_SHARD_MACS))
    # A count that does not divide the cores would leave some idle.
    return max(range(1, most + 1), key=lambda shards: (shards * (cores // shards), shards))


class Trainer:
    def __init__(self, job: Job, device: Device, cores: int | None = None) -> None:
        cores = cores or usable_cores()
        by_hand = job.optimize and device.splits_by_hand and not job.mixed
        shards = shard_count(job.batch, job.macs, cores) if by_hand else 1
        parts = shards * device.replicas
        self.width = ceil(job.batch / parts) * parts
        """The rows of each batch as it is fed: the batch size, with filler to deal it out evenly."""
        shard_size = self.width // shards if by_hand else None
        rewritten = rewrite(
            job.program,
            job.head,
            optimize=job.optimize,
            shard_size=shard_size,
            mixed=job.mixed,
            on_gpu=device.is_gpu,
        )
        fuse = device.fuse if job.optimize else lambda function: function
        with seeded(job.seed), in_float32():
            self._model = build_model(job.program)
            has_filler = self.width != job.batch or job.samples % job.batch != 0
            forward = Forward(self._model, job.program, rewritten.program, has_filler)
            update = self._update = Optimizer(self._model, job.optimizer, fuse)
        augment = fuse(partial(augmented, augment=job.augment or Augment(), full_scale=job.full_scale))
        stepper = Stepper(
            forward, update, device.gradient, augment, shards, rewritten.ends_in_logits, job.label_smoothing
        )
        self._loop = device.loop(stepper, cores)
        self.prefetch = self._loop.prefetch
        variables = State(
            self._model.trainable_variables, self._model.non_trainable_variables, update.variables
        )
        self.state: State = keras.tree.map_structure(lambda variable: np.asarray(variable.numpy()), variables)
        self.notes = list(rewritten.notes)
        if shards > 1:
            self.notes.append(f"each batch: {shards} shards of {shard_size} side by side on {cores} cores")
        if job.optimize:
            self.notes.append(
                f"optimizer: {len(variables.weights)} variables in fused updates ({len(variables.slots)})"
            )

    def train(self, chunk: Batch) -> NDArray[np.float64]:
        """The chunk's summed loss and number right."""
        with in_float32():
            self.state, totals = self._loop.train(self.state, chunk)
        return np.asarray(totals, np.float64)

    def evaluate(self, chunk: Batch) -> NDArray[np.float64]:
        with in_float32():
            return np.asarray(self._loop.evaluate(self.state, chunk), np.float64)

    def weights(self) -> list[NDArray[Any]]:
        return [np.asarray(x) for x in (*self.state.weights, *self.state.buffers)]

    def final_weights(self) -> list[NDArray[Any]]:
        settled = self._update.settled(self.state.slots, self.state.weights)
        return [np.asarray(x) for x in (*settled, *self.state.buffers)]

    def snapshot(self) -> list[NDArray[Any]]:
        """The weights and the optimizer's state."""
        return [np.asarray(x) for x in keras.tree.flatten(self.state)]

    def restore(self, snapshot: Sequence[NDArray[Any]]) -> None:
        own = keras.tree.flatten(self.state)
        if [x.shape for x in snapshot] != [x.shape for x in own]:
            raise RunError("the checkpoint does not fit this model; delete it to start the run again")
        # The backends keep their seeds in different types.
        values = [saved.astype(x.dtype, copy=False) for saved, x in zip(snapshot, own, strict=True)]
        self.state = keras.tree.pack_sequence_as(self.state, values)

    def model_with(self, weights: Sequence[NDArray[Any]]) -> Any:
        """The model as it was written."""
        variables = [*self._model.trainable_variables, *self._model.non_trainable_variables]
        for variable, value in zip(variables, weights, strict=True):
            variable.assign(value)
        return self._model

    def close(self) -> None:
        self._loop.close()
