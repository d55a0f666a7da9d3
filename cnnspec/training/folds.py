"""Cross-validation: the same training on all but one fold of the data, scored on that one, for each fold."""

from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import replace
from statistics import mean, stdev
from typing import Any

from cnnspec.artifacts.folder import FOLDS, RunFolder
from cnnspec.data.dataset import VALIDATION_SHARE
from cnnspec.data.splits.dividing import divide, fold_numbers
from cnnspec.runtime.backends.device import Device
from cnnspec.tasks.metric import LOSS, Metric
from cnnspec.training.loop import TrainingLoop
from cnnspec.training.plan import Plan
from cnnspec.training.process_group import ALONE, ProcessGroup
from cnnspec.training.reporter import Reporter, StepStats


class _OfFold(Reporter):
    def __init__(self, progress: Callable[[str, int, int], None], label: str) -> None:
        self._progress, self._label = progress, label

    def advanced(self, stats: StepStats) -> None:
        self._progress(self._label, stats.epoch - 1 + int(stats.share), stats.epochs)


def cross_validate(
    plan: Plan,
    device: Device,
    optimize: bool,
    reporter: Reporter,
    folder: RunFolder | None,
    group: ProcessGroup = ALONE,
) -> dict[str, Any]:
    """What `metrics.json` has under `folds`. The test split plays no part. No fold is run twice."""
    count, pool, metric = plan.settings.folds or 0, plan.dataset.for_folds, plan.task.metrics[0]
    numbers = fold_numbers(pool, count, plan.seed)
    with group.together():
        saved = folder.read_json(FOLDS)["folds"] if folder and folder.has(FOLDS) else []
    done: list[dict[str, float]] = group.from_leader(saved)
    for number in range(len(done), count):
        train, scored, validation = pool.subset(numbers != number), pool.subset(numbers == number), None
        # Samples that chose the epoch or the rate would flatter the score, so those are others.
        if plan.settings.early_stop or (plan.settings.schedule and plan.settings.schedule.name == "plateau"):
            train, validation = divide(train, plan.settings.validation or VALIDATION_SHARE, plan.seed)
        scored, validation = plan.task.as_scored(scored), validation and plan.task.as_scored(validation)
        own = replace(plan, dataset=replace(plan.dataset, train=train, validation=validation or None))
        loop, label = TrainingLoop(own, device, optimize, reporter.reading), f"fold {number + 1}/{count}"
        with closing(loop.trainer):
            list(loop.train(_OfFold(reporter.reading, label), None, group))
        figures = plan.task.score(loop.outputs(loop.final_weights(), scored), scored).to_json()
        done.append({name: figures[name] for name in (metric.name, LOSS.name, "samples")})
        with group.together():
            if folder:
                folder.write_json(FOLDS, {"folds": done})
        reporter.fold_ended(f"{label}  {metric.name} {metric.format(figures[metric.name])}")
    return _summary(done, metric)


def _summary(folds: Sequence[dict[str, float]], metric: Metric) -> dict[str, Any]:
    scores = [fold[metric.name] for fold in folds]
    return {
        "metric": metric.name,
        "mean": mean(scores),
        "std": stdev(scores),
        "scores": scores,
        "loss": mean(fold[LOSS.name] for fold in folds),
        "samples": [fold["samples"] for fold in folds],
    }
