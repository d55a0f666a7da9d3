"""What follows from the epochs so far: the learning rate, the best epoch, and when to stop.

All are functions of the history, so a checkpoint needs no other state.
"""

from collections.abc import Sequence

import numpy as np

from cnnspec.compiler.settings.values import Choice, EarlyStop
from cnnspec.data.samples import Array
from cnnspec.tasks.metric import LOSS, Metric

Epoch = dict[str, float]
"""`epoch`, `seconds`, `loss`, each metric and, with validation data, the last two again after `val_`."""

_PLATEAU_MIN_DELTA = 1e-4


def rates(schedule: Choice | None, history: Sequence[Epoch], steps: int, epochs: int) -> Array:
    """The factor on the optimizer's learning rate at each step of the next epoch."""
    name, options = (schedule.name, schedule.with_defaults()) if schedule else ("constant", {})
    elapsed = len(history) + np.arange(steps) / steps
    if name in ("cosine", "linear"):
        warmup, floor = options.get("warmup", 0) * epochs, options.get("floor", 0)
        fallen = np.clip((elapsed - warmup) / max(epochs - warmup, 1e-9), 0, 1)
        height = (1 + np.cos(np.pi * fallen)) / 2 if name == "cosine" else 1 - fallen
        factors = (floor + (1 - floor) * height) * np.minimum((elapsed + 1 / steps) / max(warmup, 1e-9), 1)
    elif name == "exponential":
        factors = options["rate"] ** elapsed
    elif name == "step":
        factors = options["factor"] ** (elapsed // options["every"])
    elif name == "plateau":
        factors = np.full(steps, options["factor"] ** _plateaus(history, options["patience"]))
    else:
        factors = np.ones(steps)
    return np.asarray(factors, np.float32)


def _plateaus(history: Sequence[Epoch], patience: int) -> int:
    lowest, waited, plateaus = np.inf, 0, 0
    for row in history:
        loss = row.get("val_loss", row["loss"])
        if loss < lowest - _PLATEAU_MIN_DELTA:
            lowest, waited = loss, 0
        elif (waited := waited + 1) >= patience:
            plateaus, waited = plateaus + 1, 0
    return plateaus


def best_epoch(history: Sequence[Epoch], rule: EarlyStop | None, metric: Metric) -> int:
    """By the rule's measure, or else by `metric` on validation data. With no such data, the latest."""
    metric = LOSS if rule and rule.monitor == LOSS.validation_name else metric
    if not history or (key := metric.validation_name) not in history[0]:
        return len(history)
    best = history[0]
    for row in history:
        if metric.sign * (row[key] - best[key]) > (rule.min_delta if rule else 0):
            best = row
    return int(best["epoch"])


def has_stalled(history: Sequence[Epoch], rule: EarlyStop | None, metric: Metric) -> bool:
    return rule is not None and len(history) - best_epoch(history, rule, metric) >= max(rule.patience, 1)
