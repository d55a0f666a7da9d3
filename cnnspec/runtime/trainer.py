"""A model in training: its state, and the compiled loops that advance and score it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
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
from cnnspec.runtime.augment import augmented, moved_targets
from cnnspec.runtime.backends.device import Device
from cnnspec.runtime.build import assign, build_model, variable_paths
from cnnspec.runtime.forward import Forward
from cnnspec.runtime.framework import in_float32, keras, seeded
from cnnspec.runtime.fusing import fuse
from cnnspec.runtime.ops import ops
from cnnspec.runtime.optimizer import Optimizer
from cnnspec.runtime.step import Batch, State, Stepper
from cnnspec.tasks.base import Task

# Each shard is traced on its own, so more of them slow the start; past this, shards get several cores.
_MAX_SHARDS = 8
# Smaller shards spend more on starting operations than on running them.
_MIN_SHARD_SAMPLES = 4
_MIN_SHARD_MACS = 1_000_000


@dataclass(frozen=True)
class Job:
    """Everything about a run that shapes its compiled step."""

    program: Program
    task: Task
    macs: int
    batch: int
    samples: int
    optimizer: Choice
    seed: int = 0
    augment: Augment | None = None
    full_scale: float | NDArray[Any] = 255.0
    white: float | None = None
    """If given, noise leaves the inputs between 0 and this, as a saved picture is."""
    label_smoothing: float = 0.0
    mixed: bool = False
    optimize: bool = True
    weights: Mapping[str, NDArray[Any]] = field(default_factory=dict)
    """What it starts from, by path. The seed draws the rest."""
    trained: frozenset[str] = frozenset()
    """The paths of the steps that have learned already."""
    tune_rate: float = 1.0
    """The factor on their learning rate."""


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
            job.task.head,
            optimize=job.optimize,
            shard_size=shard_size,
            mixed=job.mixed,
            on_gpu=device.is_gpu,
        )
        fused = fuse if job.optimize else lambda function: function
        with seeded(job.seed), in_float32():
            self._model = build_model(job.program)
            assign(self._model, job.program, job.weights)
            paths = variable_paths(self._model, job.program)
            factors = [
                job.tune_rate if paths[id(variable)].rpartition("/")[0] in job.trained else 1.0
                for variable in self._model.trainable_variables
            ]
            has_filler = self.width != job.batch or job.samples % job.batch != 0
            forward = Forward(self._model, job.program, rewritten.program, has_filler)
            update = self._update = Optimizer(self._model, job.optimizer, fused, factors)
        augment = fused(
            partial(augmented, augment=job.augment or Augment(), full_scale=job.full_scale, white=job.white)
        )
        measure = partial(
            job.task.measure, ops, from_logits=rewritten.ends_in_logits, smoothing=job.label_smoothing
        )
        stepper = Stepper(
            forward,
            update,
            device.gradient,
            augment,
            shards,
            fused(measure) if job.task.has_maps else measure,
            partial(job.task.batch_objective, ops),
            fused(partial(moved_targets, are_masks=job.task.name == "segmentation")),
            1 + job.task.tallies,
        )
        self._loop = device.loop(stepper, cores)
        self.prefetch = self._loop.prefetch
        variables = State(
            self._model.trainable_variables, self._model.non_trainable_variables, update.variables
        )
        self.state: State = keras.tree.map_structure(lambda variable: np.asarray(variable.numpy()), variables)
        self._program = job.program
        self._frozen = {step.path for step in job.program.steps if step.frozen}
        self._variables = {
            paths[id(variable)]: variable for variable in (*variables.weights, *variables.buffers)
        }
        self.paths = [*self._variables, *keras.tree.flatten(update.slot_paths(paths))]
        """Of everything in `state`, in its order."""
        self.notes = list(rewritten.notes)
        if shards > 1:
            self.notes.append(f"each batch: {shards} shards of {shard_size} side by side on {cores} cores")
        if job.optimize:
            self.notes.append(
                f"optimizer: {len(variables.weights)} variables in fused updates ({len(variables.slots)})"
            )

    def train(self, chunk: Batch) -> NDArray[np.float64]:
        """The chunk's sums of the loss and of each tally."""
        with in_float32():
            self.state, totals = self._loop.train(self.state, chunk)
        return np.asarray(totals, np.float64)

    def evaluate(self, chunk: Batch) -> NDArray[np.float64]:
        with in_float32():
            return np.asarray(self._loop.evaluate(self.state, chunk), np.float64)

    def weights(self, settled: bool = False) -> dict[str, NDArray[Any]]:
        """With `settled`, as training leaves them at its end."""
        weights = (
            self._update.settled(self.state.slots, self.state.weights) if settled else self.state.weights
        )
        return self._changing(
            zip(self._variables, map(np.asarray, (*weights, *self.state.buffers)), strict=True)
        )

    def snapshot(self) -> dict[str, NDArray[Any]]:
        """The weights and the optimizer's state."""
        return self._changing(zip(self.paths, map(np.asarray, keras.tree.flatten(self.state)), strict=True))

    def _changing(self, arrays: Iterable[tuple[str, NDArray[Any]]]) -> dict[str, NDArray[Any]]:
        """Without frozen weights, which a resumed run gets as the first one did."""
        return {
            path: x for path, x in arrays if path.rpartition("/")[0] not in self._frozen or "seed" in path
        }

    def restore(self, snapshot: Mapping[str, NDArray[Any]]) -> None:
        own = dict(zip(self.paths, map(np.asarray, keras.tree.flatten(self.state)), strict=True))
        changing = self._changing(own.items())
        if unfit := [
            path for path, x in changing.items() if path not in snapshot or snapshot[path].shape != x.shape
        ]:
            raise RunError(f"the checkpoint's `{unfit[0]}` does not fit this model; delete it to start again")
        # The backends keep their seeds in different types.
        values = [
            snapshot[path].astype(x.dtype, copy=False) if path in changing else x for path, x in own.items()
        ]
        self.state = keras.tree.pack_sequence_as(self.state, values)

    def model_with(self, weights: Mapping[str, NDArray[Any]]) -> Any:
        """The model as it was written."""
        assign(self._model, self._program, weights)
        return self._model

    def close(self) -> None:
        self._loop.close()
