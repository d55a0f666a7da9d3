"""Fits the fresh layers alone, so that their first, wild gradients never reach weights that are trained."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from math import ceil

import numpy as np

from cnnspec.artifacts.weights import Weights
from cnnspec.compiler.settings.values import Augment
from cnnspec.data.samples import Array, Progress
from cnnspec.data.splits.split import Split
from cnnspec.runtime.backends.device import Device
from cnnspec.runtime.trainer import Job, Trainer
from cnnspec.training import history
from cnnspec.training.batches import BatchLoader
from cnnspec.training.features import Features
from cnnspec.training.recipe.defaults import HEAD_OPTIMIZER, SCHEDULE


def fitted_head(
    job: Job, train: Split, sample_weights: Array, epochs: int, device: Device, progress: Progress
) -> Weights:
    """`job.weights`, after so many epochs in which the layers in `job.trained` stay as they are."""
    steps = (replace(step, frozen=step.frozen or step.path in job.trained) for step in job.program.steps)
    program = replace(job.program, steps=tuple(steps))
    # A random kernel would leave noise in each direction that few samples never correct.
    last = next((s for s in reversed(program.steps) if f"{s.path}/kernel" in job.weights), None)
    if last and not last.frozen and "kernel_initializer" not in last.call.options:
        job = replace(
            job, weights={**job.weights, f"{last.path}/kernel": 0 * job.weights[f"{last.path}/kernel"]}
        )
    macs = job.macs
    if job.optimize and (features := Features.of(program, job.weights, len(train), device.is_gpu, progress)):
        program, train, macs = features.rest, features(train), features.macs
    head = replace(job, program=program, macs=macs, optimizer=HEAD_OPTIMIZER, augment=None, mixed=False)
    with closing(Trainer(head, device)) as trainer:
        loader = BatchLoader.of(head, trainer, train.dtype, device.is_gpu)
        for epoch in range(epochs):
            rates = history.rates(SCHEDULE, [{}] * epoch, ceil(len(train) / job.batch), epochs)
            for chunk in loader.training(train, job.seed, epoch + 1, rates, sample_weights, Augment()):
                trainer.train(chunk)
                progress("Fitting the head", epoch + 1, epochs)
        return {**job.weights, **trainer.weights()}


def solved_head(job: Job, views: Sequence[Split], sample_weights: Array) -> Weights:
    """The one dense layer that is left of `job.program`. Each view has its inputs for every sample."""
    dense = next(step for step in job.program.steps if step.call.target == "layers.Dense")
    rows = [view.take(range(len(view))).reshape(len(view), -1) for view in views]
    fitted = job.task.solve_head(rows, views[0].targets, sample_weights, dense.output_shape[-1])
    return {f"{dense.path}/{name}": getattr(fitted, name).astype(np.float32) for name in ("kernel", "bias")}
