"""Takes a planned model through its epochs, one at a time, keeping the best weights."""

import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from math import ceil, inf, isfinite
from typing import Any

import numpy as np

from cnnspec.artifacts.folder import RunFolder
from cnnspec.artifacts.weights import Checkpoint, Weights
from cnnspec.compiler.settings.values import Choice, is_cacheable
from cnnspec.data.samples import Array, Progress
from cnnspec.data.splits.split import Split
from cnnspec.errors import RunError
from cnnspec.ir.program import Program
from cnnspec.runtime.backends.device import Device
from cnnspec.runtime.build import model_from, with_fresh_variables
from cnnspec.runtime.trainer import Job, Trainer
from cnnspec.tasks.metric import LOSS, Metric
from cnnspec.training import history
from cnnspec.training.batches import BatchLoader, mirror_images
from cnnspec.training.features import Features, Inference
from cnnspec.training.head_fitting import fitted_head, solved_head
from cnnspec.training.plan import Plan
from cnnspec.training.process_group import ALONE, ProcessGroup
from cnnspec.training.reporter import Reporter, StepStats


class DivergedError(RunError):
    """The loss or the weights stopped being numbers."""


@dataclass
class _Clock:
    """Speed without the first chunk, which includes compiling."""

    samples: float = 0
    seconds: float = 0
    chunks: int = 0

    def add(self, samples: float, seconds: float) -> float:
        if self.chunks == 1:
            self.samples = self.seconds = 0
        self.samples, self.seconds, self.chunks = (
            self.samples + samples,
            self.seconds + seconds,
            self.chunks + 1,
        )
        return self.samples / self.seconds


class TrainingLoop:
    def __init__(
        self, plan: Plan, device: Device, optimize: bool = True, progress: Progress = lambda *_: None
    ) -> None:
        self.plan, self.history = plan, list[history.Epoch]()
        self._device, self._progress = device, progress
        dataset, settings = plan.dataset, plan.settings
        assert settings.optimizer is not None
        job = Job(
            program=plan.program,
            task=plan.task,
            macs=plan.network.macs,
            batch=min(plan.batch, len(dataset.train)),
            samples=len(dataset.train),
            optimizer=Choice("sgd") if plan.is_solved else settings.optimizer,
            seed=plan.seed,
            augment=plan.augment,
            full_scale=plan.full_scale,
            white=dataset.encoding.peak if plan.task.name == "image" else None,
            label_smoothing=settings.label_smoothing or 0.0,
            mixed=settings.precision == "mixed",
            optimize=optimize,
            weights=plan.start.weights,
            trained=plan.start.layers,
            tune_rate=settings.tune_rate or 1.0,
        )
        self._features: Features | None = None
        if settings.head_epochs or any(step.frozen for step in job.program.steps):
            job = replace(job, weights=with_fresh_variables(job.program, job.weights, job.seed))
            # A GPU augments and runs frozen layers sooner than the features of each epoch would reach it.
            if plan.is_solved or (optimize and (is_cacheable(plan.augment) or not device.is_gpu)):
                views = len(mirror_images(plan.augment, len(dataset.shape) - 1))
                samples = views * sum(dataset.counts.values())
                self._features = Features.of(job.program, job.weights, samples, device.is_gpu, progress)
        if plan.is_solved and not self._features:
            raise RunError("the disk lacks room for the features that `ridge` needs; use `optimizer adamw`")
        if self._features:
            job = replace(job, program=self._features.rest, macs=self._features.macs)
        self._job, self.trainer = job, Trainer(job, device)
        if self._features:
            once = (
                "once for each sample, into the cache" if is_cacheable(plan.augment) else "outside the step"
            )
            self.trainer.notes.insert(0, f"the frozen layers at the start: run {once}")
        dtype = np.dtype(np.float32) if self._features else dataset.train.dtype
        self._loader = BatchLoader.of(job, self.trainer, dtype, device.is_gpu)
        self._best: Weights = {}
        self._clock = _Clock()

    @property
    def has_features(self) -> bool:
        return self._features is not None

    def _fed(self, split: Split, mirrored: tuple[int, ...] = ()) -> Split:
        """As the part that trains takes it."""
        return self._features(split, mirrored) if self._features else split

    def outputs(self, weights: Weights, split: Split) -> Iterator[Array]:
        """The network's, in batches."""
        run = Inference(self._job.program, {**self._job.weights, **weights}, self._device.is_gpu)
        return run(self._fed(split).chunks())

    def trained_part(self, split: Split) -> tuple[Program, Split]:
        """The layers after those whose outputs are cached, and the samples as they take them."""
        return self._job.program, self._fed(split)

    def inference(self, program: Program, weights: Weights) -> Inference:
        """Of any part of the network."""
        return Inference(program, {**self._job.weights, **weights}, self._device.is_gpu)

    def model_with(self, weights: Weights) -> Any:
        """The whole model, as it was written."""
        if self._features:
            return model_from(self.plan.program, {**self._job.weights, **weights}, self.plan.seed)
        return self.trainer.model_with(weights)

    @property
    def is_done(self) -> bool:
        stalled = history.has_stalled(self.history, self.plan.settings.early_stop, self.plan.watched)
        return stalled or len(self.history) >= self.plan.epochs

    @property
    def best_epoch(self) -> int:
        return history.best_epoch(self.history, self.plan.settings.early_stop, self.plan.watched)

    @property
    def final_epoch(self) -> int:
        """The epoch whose weights a finished run keeps: as in Keras, the last, unless it stops early."""
        return self.best_epoch if self.plan.settings.early_stop else len(self.history)

    def best_weights(self) -> Weights:
        return self._best or self.trainer.weights()

    def final_weights(self) -> Weights:
        return self.best_weights() if self.plan.settings.early_stop else self.trainer.weights(settled=True)

    def checkpoint(self) -> Checkpoint:
        return Checkpoint(self.history, self.trainer.snapshot(), self._best)

    def resume(self, folder: RunFolder | None, group: ProcessGroup = ALONE) -> None:
        """From host 0's checkpoint, if it has one."""
        with group.together():
            checkpoint = folder.read_checkpoint(self.trainer.paths) if folder else None
            if folder and checkpoint:
                folder.write_history(checkpoint.history)  # It may be an epoch behind.
        if checkpoint := group.leaders_checkpoint(checkpoint):
            self.history, self._best = list(checkpoint.history), checkpoint.best
            self.trainer.restore(checkpoint.state)

    def train(
        self, reporter: Reporter, folder: RunFolder | None, group: ProcessGroup = ALONE, until: float = inf
    ) -> Iterator[history.Epoch]:
        """Trains to the end, or to the epoch `until`. Gives each epoch once its checkpoint is written."""
        while not self.is_done and len(self.history) < until:
            row, stats = self.run_epoch(reporter)
            with group.together():
                if folder:
                    folder.write_checkpoint(self.checkpoint())
            reporter.epoch_ended(row, stats)
            yield row

    def _figures(self, means: Array) -> dict[Metric, float]:
        task = self.plan.task
        return dict(zip((LOSS, *task.metrics), map(float, (means[0], *task.figures(means[1:]))), strict=True))

    def run_epoch(self, reporter: Reporter) -> tuple[history.Epoch, StepStats]:
        plan, train, epoch = self.plan, self.plan.dataset.train, len(self.history) + 1
        started = time.perf_counter()
        weights = plan.task.sample_weights(train, plan.settings)
        if plan.is_solved:
            views = [self._fed(train, axes) for axes in mirror_images(plan.augment, len(train.shape) - 1)]
            head = solved_head(self._job, views, weights)
            self.trainer.restore({**self.trainer.snapshot(), **head})
        elif epoch == 1 and (epochs := plan.settings.head_epochs) and plan.start.has_fresh_layers:
            head = fitted_head(self._job, self._fed(train), weights, epochs, self._device, self._progress)
            self.trainer.restore({**self.trainer.snapshot(), **head})
        sampler = (
            self._features.sampler(train, plan.augment, plan.full_scale, self._job.white)
            if self._features
            else None
        )
        validation = plan.dataset.validation and self._fed(plan.dataset.validation)
        steps = ceil(len(train) / self._loader.batch)
        rates = history.rates(plan.settings.schedule, self.history, steps, plan.epochs)
        lap = started if plan.is_solved else time.perf_counter()
        totals, seen = np.zeros(1 + plan.task.tallies), 0
        chunks = self._loader.training(train, plan.seed, epoch, rates, weights, plan.augment, sampler)
        for chunk in self._loader.evaluation(self._fed(train)) if plan.is_solved else chunks:
            totals += (self.trainer.evaluate if plan.is_solved else self.trainer.train)(chunk)
            samples = int(chunk["mask"].sum())
            seen += samples
            _require_finite(totals[0], epoch)
            before, lap = lap, time.perf_counter()
            speed = self._clock.add(samples, lap - before)
            left = ((plan.epochs - epoch + 1) * len(train) - seen) / speed
            figures = self._figures(totals / seen)
            reporter.advanced(stats := StepStats(epoch, plan.epochs, seen / len(train), figures, speed, left))
        row = {"epoch": epoch, **{metric.name: value for metric, value in figures.items()}}
        if validation:
            totals = np.sum(list(map(self.trainer.evaluate, self._loader.evaluation(validation))), 0)
            row |= {m.validation_name: x for m, x in self._figures(totals / len(validation)).items()}
        trained = self.trainer.weights()
        _require_finite(row.get("val_loss", 0) + sum(float(each.sum()) for each in trained.values()), epoch)
        row["seconds"] = round(time.perf_counter() - started, 3)
        if history.best_epoch([*self.history, row], plan.settings.early_stop, plan.watched) == epoch:
            self._best = trained
        self.history.append(row)
        return row, stats


def _require_finite(value: float, epoch: int) -> None:
    if not isfinite(value):
        raise DivergedError(
            f"the loss became NaN or infinite in epoch {epoch}. "
            "Lower the learning rate (the optimizer's `lr`), or check the input's scale"
        )
