"""A run in plain words: how good it is, where it is weak, and how its training went."""

from typing import Literal

import numpy as np

from cnnspec.compiler.settings.values import Augment
from cnnspec.layers.elementwise import Dropout
from cnnspec.tasks.classification.scores import margin, wilson_interval
from cnnspec.tasks.run_summary import RunSummary
from cnnspec.tasks.verdict import is_falling, named
from cnnspec.text import counted

Fitness = Literal[
    "not learning",
    "solved",
    "unstable",
    "unknown",
    "overfitting",
    "undecided",
    "cut short",
    "improving",
    "underfitting",
    "sound",
]

ENOUGH_VALIDATION = 100
"""With fewer samples, an accuracy can be 10 points out either way."""
GOOD_FIT = 0.9
_FULL_FIT = 0.98
_WIDE_GAP = 0.05
_AMPLE_PATIENCE = 5


def class_sizes(run: RunSummary) -> list[int]:
    return [size for size in np.bincount(run.dataset.train.targets).tolist() if size]


def has_little_validation(run: RunSummary) -> bool:
    return 0 < run.validation_samples < ENOUGH_VALIDATION


def best_fit(run: RunSummary) -> float:
    """The best estimate of how much of its training data the network can label."""
    best = max(row["accuracy"] for row in run.history)
    return max(best, 0 if has_little_validation(run) else run.kept.get("val_accuracy", 0))


def handicaps(run: RunSummary) -> str:
    """What lowers the training accuracy but not the validation accuracy, in words."""
    has_dropout = any(isinstance(node.layer, Dropout) and node.layer.rate for node in run.network.layers)
    return " and ".join(["dropout"] * has_dropout + ["augmentation"] * (run.augment != Augment()))


def fitness(run: RunSummary) -> Fitness:
    """Judged without the test data, so that following the advice tunes nothing on it."""
    if not _has_learned(run):
        return "not learning"
    if run.is_solved:
        return "solved"
    if _is_unstable(run):
        return "unstable"
    if not run.validation_samples:
        return "unknown"
    if _overfits(run):
        return "overfitting"
    if has_little_validation(run):
        return "undecided"
    if run.kept["val_accuracy"] > _FULL_FIT:
        return "sound"
    if was_cut_short(run):
        return "cut short"
    if not run.stopped_early and is_falling(run, "val_loss"):
        return "improving"
    return "underfitting" if best_fit(run) < GOOD_FIT else "sound"


def _has_learned(run: RunSummary) -> bool:
    sizes = class_sizes(run)
    guessing = 1 / len(sizes) if run.settings.class_weight == "balanced" else max(sizes) / sum(sizes)
    best = wilson_interval(max(row["accuracy"] for row in run.history), sum(sizes))[0]
    if samples := run.validation_samples:
        best = max(best, wilson_interval(run.kept["val_accuracy"], samples)[0])
    # Among thousands of classes, one point is far more than guessing gives.
    return best >= guessing + min(0.02, (1 - guessing) / 4, 4 * guessing)


def _is_unstable(run: RunSummary) -> bool:
    losses = [row["loss"] for row in run.history]
    # The loss is reported without smoothing, which can pull it back up by about the smoothed share.
    return losses[-1] > 1.2 * min(losses) + 0.05 + (run.settings.label_smoothing or 0)


def _overfits(run: RunSummary) -> bool:
    """By the last epoch, since early stopping keeps one from before the gap opened."""
    last = run.history[-1]
    highest = wilson_interval(last["val_accuracy"], run.validation_samples)[1]
    # On few samples, the gap must be wide even at the top of the interval.
    if last["accuracy"] - highest <= (_WIDE_GAP if has_little_validation(run) else 0):
        return False
    if last["accuracy"] < GOOD_FIT and not run.stopped_early and is_falling(run, "val_loss"):
        return False
    return last["accuracy"] - last["val_accuracy"] > _WIDE_GAP or _loss_has_turned(run)


def _loss_has_turned(run: RunSummary) -> bool:
    # Smoothing and calibration set the confidence, so under them this loss says little of the saved model.
    if run.settings.label_smoothing or run.is_calibrated or has_little_validation(run):
        return False
    return run.history[-1]["val_loss"] > 1.2 * run.lowest["val_loss"] + 0.02


def was_cut_short(run: RunSummary) -> bool:
    """Early stopping ended the run on weak evidence, or before the schedule brought the rate down."""
    rule = run.settings.early_stop
    if rule is None or not run.stopped_early:
        return False
    return rule.patience < _AMPLE_PATIENCE or run.anneals or has_little_validation(run)


def verdict(run: RunSummary) -> list[str]:
    """Sentences, as HTML."""
    scores = run.scores
    if scores is None:
        return ["<b>Not tested:</b> the data is too small to hold any out.", *_on_training(run)]
    low, high = scores.interval
    comparison = "clearly better than" if low > scores.baseline else "<b>not clearly better than</b>"
    comparison = "<b>worse than</b>" if high < scores.baseline else comparison
    sentences = [
        f"The model labels <b>{scores.accuracy:.1%}</b> of {scores.samples:,} test samples correctly; on "
        f"more data like it, expect {low:.1%} to {high:.1%} (95% interval). That is {comparison} "
        f"the majority baseline: always giving the commonest class scores {scores.baseline:.1%}."
    ]
    missed = sorted(
        (c for c in scores.per_class if c.support and c.recall < 1), key=lambda c: (c.recall, -c.support)
    )
    if weakest := missed[: min(3, len(scores.per_class) - 1)]:
        names = ", ".join(f"{named(each.name)} ({each.recall:.0%} found)" for each in weakest)
        ((true, predicted, count),) = scores.commonest_confusions(1)
        sentences.append(
            f"The weakest {'classes are' if len(weakest) > 1 else 'class is'} {names}. The commonest mistake "
            f"is taking {named(true.name)} for {named(predicted.name)} "
            f"({count:,} {'times' if count > 1 else 'time'})."
        )
    return [*sentences, *_on_training(run)]


def _on_training(run: RunSummary) -> list[str]:
    sentences = [_diagnosis(run) + _stop(run)]
    if has_little_validation(run):
        samples = run.validation_samples
        low, high = wilson_interval(run.kept["val_accuracy"], samples)
        sentences.append(
            f"<b>The validation set is too small to choose between {'epochs or ' * (not run.is_solved)}"
            f"settings:</b> with {counted(samples, 'sample')}, each is worth {100 / samples:.1f} points, "
            f"and the true accuracy could be anywhere from {low:.0%} to {high:.0%}."
        )
    return sentences


def _diagnosis(run: RunSummary) -> str:
    found, history = fitness(run), run.history
    row = history[-1] if found == "overfitting" else run.kept
    figures = f"{row['accuracy']:.1%} in training"
    if found == "not learning":
        return f"<b>It has not learned:</b> {figures} is about what guessing gives."
    if found == "unstable":
        best = min(history, key=lambda each: each["loss"])
        return (
            f"<b>Training was unstable:</b> its loss rose from {best['loss']:.3g} at epoch {best['epoch']:g} "
            f"to {history[-1]['loss']:.3g}."
        )
    if found == "solved" and not run.validation_samples:
        return f"<b>Its last layer was solved exactly,</b> and reached {figures}."
    if found == "unknown":
        return f"It reached {figures}. Without validation data, overfitting cannot be judged."
    figures += f" and {row['val_accuracy']:.1%} in validation"
    if not has_little_validation(run):
        figures += f" (±{100 * margin(row['val_accuracy'], run.validation_samples):.1f})"
    if found == "overfitting":
        figures += f" at epoch {len(history)}"
        if _loss_has_turned(run):
            figures += f", and the validation loss was lowest at epoch {run.lowest['epoch']:g}"
    elif found != "solved" and handicaps(run) and row["accuracy"] < row["val_accuracy"]:
        figures += f". The training figure is measured with {handicaps(run)} on, which lowers it"
    return {
        "solved": f"<b>Its last layer was solved exactly:</b> {figures}. Its penalty was chosen on left-out "
        "samples, so a gap between the two is no fault.",
        "overfitting": f"<b>It is overfitting:</b> {figures}.",
        "undecided": f"<b>Over- or underfitting cannot be judged</b> from {figures}.",
        "cut short": f"<b>It may have stopped too soon,</b> at {figures}.",
        "improving": f"<b>It was still improving</b> when its epochs ran out: {figures}.",
        "underfitting": f"<b>It is underfitting:</b> it levelled off at {figures}.",
        "sound": f"<b>No clear overfitting or underfitting:</b> {figures}.",
    }[found]


def _stop(run: RunSummary) -> str:
    if not run.stopped_early:
        return ""
    return (
        f" Early stopping ended it after {len(run.history)} of {run.settings.epochs} epochs, "
        f"and kept epoch {run.kept_epoch}."
    )
