"""Takes a planned model through its epochs, one at a time, keeping the best weights."""

import time
from dataclasses import dataclass
from math import ceil, isfinite, prod
from typing import Any

import numpy as np

from cnnspec.artifacts.folder import Checkpoint
from cnnspec.data.samples import Array
from cnnspec.errors import RunError
from cnnspec.runtime.backends.device import Device
from cnnspec.runtime.trainer import Job, Trainer
from cnnspec.training import history
from cnnspec.training.batches import BatchLoader, balanced_weights
from cnnspec.training.plan import Plan
from cnnspec.training.reporter import Reporter, StepStats

# Large enough to hide the cost of a call, and small enough for lively progress and a prompt Ctrl-C.
_CHUNK_MACS = {"cpu": 10**10, "gpu": 10**13}
_CHUNK_BYTES = {"cpu": 8 << 20, "gpu": 16 << 20}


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
    def __init__(self, plan: Plan, device: Device, optimize: bool = True) -> None:
        self.plan, self.history = plan, list[history.Epoch]()
        dataset, settings = plan.dataset, plan.settings
        batch = min(plan.batch, len(dataset.train))
        assert settings.optimizer is not None
        job = Job(
            program=plan.program,
            head=plan.head,
            macs=plan.network.macs,
            batch=batch,
            samples=len(dataset.train),
            optimizer=settings.optimizer,
            seed=plan.seed,
            augment=plan.augment,
            full_scale=plan.full_scale,
            label_smoothing=settings.label_smoothing or 0.0,
            mixed=settings.precision == "mixed",
            optimize=optimize,
        )
        self.trainer = Trainer(job, device)
        kind = "gpu" if device.is_gpu else "cpu"
        # Updating a weight costs about as much as a few samples' products with it.
        step_macs = batch * plan.network.macs + 8 * plan.network.total_params + 1
        step_bytes = batch * prod(dataset.shape) * dataset.train.dtype.itemsize
        most_steps = max(1, min(_CHUNK_MACS[kind] // step_macs, _CHUNK_BYTES[kind] // step_bytes))
        self._loader = BatchLoader(batch, self.trainer.width, most_steps, self.trainer.prefetch)
        self._class_weights = np.ones(len(dataset.classes), np.float32)
        if settings.class_weight == "balanced":
            self._class_weights = balanced_weights(dataset.train.labels, len(dataset.classes))
        self._best: list[Array] = []
        self._clock = _Clock()

    @property
    def is_done(self) -> bool:
        stalled = history.has_stalled(self.history, self.plan.settings.early_stop)
        return stalled or len(self.history) >= self.plan.epochs

    @property
    def best_epoch(self) -> int:
        return history.best_epoch(self.history, self.plan.settings.early_stop)

    @property
    def final_epoch(self) -> int:
        """The epoch whose weights a finished run keeps: as in Keras, the last, unless it stops early."""
        return self.best_epoch if self.plan.settings.early_stop else len(self.history)

    def best_model(self) -> Any:
        return self.trainer.model_with(self._best or self.trainer.weights())

    def final_model(self) -> Any:
        if self.plan.settings.early_stop:
            return self.best_model()
        return self.trainer.model_with(self.trainer.final_weights())

    def checkpoint(self) -> Checkpoint:
        return Checkpoint(self.history, self.trainer.snapshot(), self._best)

    def restore(self, checkpoint: Checkpoint) -> None:
        self.history, self._best = list(checkpoint.history), checkpoint.best
        self.trainer.restore(checkpoint.state)

    def run_epoch(self, reporter: Reporter) -> tuple[history.Epoch, StepStats]:
        plan, train, epoch = self.plan, self.plan.dataset.train, len(self.history) + 1
        steps = ceil(len(train) / self._loader.batch)
        rates = history.rates(plan.settings.schedule, self.history, steps, plan.epochs)
        started = lap = time.perf_counter()
        totals, seen = np.zeros(2), 0
        for chunk in self._loader.training(train, plan.seed, epoch, rates, self._class_weights, plan.augment):
            totals += self.trainer.train(chunk)
            samples = int(chunk["mask"].sum())
            seen += samples
            self._require_finite(totals[0], epoch)
            before, lap = lap, time.perf_counter()
            speed = self._clock.add(samples, lap - before)
            left = ((plan.epochs - epoch + 1) * len(train) - seen) / speed
            loss, accuracy = (totals / seen).tolist()
            stats = StepStats(epoch, plan.epochs, seen / len(train), loss, accuracy, speed, left)
            reporter.advanced(stats)
        row = {"epoch": epoch, "loss": stats.loss, "accuracy": stats.accuracy}
        if validation := plan.dataset.validation:
            totals = np.sum(
                [self.trainer.evaluate(chunk) for chunk in self._loader.evaluation(validation)], 0
            )
            row["val_loss"], row["val_accuracy"] = (totals / len(validation)).tolist()
        weights = self.trainer.weights()
        self._require_finite(row.get("val_loss", 0) + sum(float(w.sum()) for w in weights), epoch)
        row["seconds"] = round(time.perf_counter() - started, 3)
        if history.best_epoch([*self.history, row], plan.settings.early_stop) == epoch:
            self._best = weights
        self.history.append(row)
        return row, stats

    @staticmethod
    def _require_finite(value: float, epoch: int) -> None:
        if not isfinite(value):
            raise DivergedError(
                f"the loss became NaN or infinite in epoch {epoch}. "
                "Lower the learning rate (the optimizer's `lr`), or check the input's scale"
            )
