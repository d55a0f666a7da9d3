"""Takes a planned model through its epochs, one at a time, keeping the best weights."""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from math import ceil, inf, isfinite, prod

import numpy as np

from cnnspec.artifacts.folder import RunFolder
from cnnspec.artifacts.weights import Checkpoint, Weights
from cnnspec.errors import RunError
from cnnspec.runtime.backends.device import Device
from cnnspec.runtime.trainer import Job, Trainer
from cnnspec.tasks.metric import LOSS
from cnnspec.training import history
from cnnspec.training.batches import BatchLoader
from cnnspec.training.plan import Plan
from cnnspec.training.process_group import ALONE, ProcessGroup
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
            task=plan.task,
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
        self.is_on_gpu = device.is_gpu
        kind = "gpu" if device.is_gpu else "cpu"
        # Updating a weight costs about as much as a few samples' products with it.
        step_macs = batch * plan.network.macs + 8 * plan.network.total_params + 1
        step_bytes = batch * prod(dataset.shape) * dataset.train.dtype.itemsize
        most_steps = max(1, min(_CHUNK_MACS[kind] // step_macs, _CHUNK_BYTES[kind] // step_bytes))
        self._loader = BatchLoader(batch, self.trainer.width, most_steps, self.trainer.prefetch)
        self._best: Weights = {}
        self._clock = _Clock()

    @property
    def is_done(self) -> bool:
        stalled = history.has_stalled(self.history, self.plan.settings.early_stop, self.plan.task.metrics[0])
        return stalled or len(self.history) >= self.plan.epochs

    @property
    def best_epoch(self) -> int:
        return history.best_epoch(self.history, self.plan.settings.early_stop, self.plan.task.metrics[0])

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

    def run_epoch(self, reporter: Reporter) -> tuple[history.Epoch, StepStats]:
        plan, train, epoch = self.plan, self.plan.dataset.train, len(self.history) + 1
        metrics, weights = (LOSS, *plan.task.metrics), plan.task.sample_weights(train, plan.settings)
        steps = ceil(len(train) / self._loader.batch)
        rates = history.rates(plan.settings.schedule, self.history, steps, plan.epochs)
        started = lap = time.perf_counter()
        totals, seen = np.zeros(len(metrics)), 0
        for chunk in self._loader.training(train, plan.seed, epoch, rates, weights, plan.augment):
            totals += self.trainer.train(chunk)
            samples = int(chunk["mask"].sum())
            seen += samples
            _require_finite(totals[0], epoch)
            before, lap = lap, time.perf_counter()
            speed = self._clock.add(samples, lap - before)
            left = ((plan.epochs - epoch + 1) * len(train) - seen) / speed
            figures = dict(zip(metrics, (totals / seen).tolist(), strict=True))
            reporter.advanced(stats := StepStats(epoch, plan.epochs, seen / len(train), figures, speed, left))
        row = {"epoch": epoch, **{metric.name: value for metric, value in figures.items()}}
        if validation := plan.dataset.validation:
            totals = np.sum(list(map(self.trainer.evaluate, self._loader.evaluation(validation))), 0)
            row |= zip((m.validation_name for m in metrics), (totals / len(validation)).tolist(), strict=True)
        trained = self.trainer.weights()
        _require_finite(row.get("val_loss", 0) + sum(float(each.sum()) for each in trained.values()), epoch)
        row["seconds"] = round(time.perf_counter() - started, 3)
        if history.best_epoch([*self.history, row], plan.settings.early_stop, metrics[1]) == epoch:
            self._best = trained
        self.history.append(row)
        return row, stats


def _require_finite(value: float, epoch: int) -> None:
    if not isfinite(value):
        raise DivergedError(
            f"the loss became NaN or infinite in epoch {epoch}. "
            "Lower the learning rate (the optimizer's `lr`), or check the input's scale"
        )
