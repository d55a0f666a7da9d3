"""Measures how long this machine takes, for a run that has a time to keep."""

import time
from contextlib import closing
from functools import cache
from math import ceil

import numpy as np

from cnnspec.compiler.check import check
from cnnspec.compiler.lower import lower, weight_paths
from cnnspec.data.parallel import usable_cores
from cnnspec.runtime.backends.device import Device
from cnnspec.training.plan import Plan
from cnnspec.training.reporter import Reporter, StepStats

_TIMED_SIDE, _TIMED_SECONDS = 160, 3.0


@cache
def seconds_a_pixel(backbone: str, on_gpu: bool) -> float:
    """For a frozen backbone's features. Its weights make no difference, so none are downloaded."""
    from cnnspec.training.features import Inference

    network = check(f"input {_TIMED_SIDE}x{_TIMED_SIDE}x3; backbone {backbone}").require()
    paths = weight_paths(network)
    weights = {
        path: np.full(weight.shape, "kernel" not in weight.name, np.float32)
        for node in network.layers
        for path, weight in zip(paths[node.name], node.weights, strict=True)
    }
    run = Inference(lower(network), weights, on_gpu)
    samples = np.zeros((512 if on_gpu else 16 * usable_cores(), *network.input_shape), np.uint8)
    for _ in range(2):  # The first pass opens the model.
        started = time.perf_counter()
        list(run([samples]))
    return (time.perf_counter() - started) / len(samples) / _TIMED_SIDE**2


class _Timed(Exception):
    pass


class _Stopwatch(Reporter):
    def __init__(self) -> None:
        self.first, self.speed = 0.0, 0.0

    def advanced(self, stats: StepStats) -> None:
        if self.first and time.perf_counter() - self.first > _TIMED_SECONDS:
            self.speed = stats.samples_a_second
            raise _Timed
        self.first = self.first or time.perf_counter()


def epoch_seconds(plan: Plan, device: Device) -> tuple[float, float]:
    """The seconds before the first step, and those of each epoch, from a few real steps."""
    from cnnspec.training.loop import TrainingLoop

    started, watch = time.perf_counter(), _Stopwatch()
    loop, counts = TrainingLoop(plan, device), plan.dataset.counts
    with closing(loop.trainer):
        try:
            while len(loop.history) < 1000:
                loop.run_epoch(watch)
        except _Timed:
            pass
    if whole := [row["seconds"] for row in loop.history[1:]]:
        return watch.first - started, float(np.median(whole))
    # Scoring a sample takes about a third as long as training on it.
    return watch.first - started, (counts["train"] + ceil(counts["validation"] / 3)) / watch.speed
