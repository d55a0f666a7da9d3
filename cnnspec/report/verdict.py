"""A run in plain words: how good it is, where it is weak, and how its training went."""

from statistics import fmean
from typing import Literal

from cnnspec.data.wording import counted
from cnnspec.report.confusion import commonest_confusions
from cnnspec.report.outcome import Outcome
from cnnspec.report.page import shortened, text
from cnnspec.report.scores import margin, wilson_interval

Fitness = Literal[
    "not learning",
    "unstable",
    "unknown",
    "overfitting",
    "undecided",
    "cut short",
    "improving",
    "underfitting",
    "sound",
]

GOOD_FIT = 0.9
_FULL_FIT = 0.98
_WIDE_GAP = 0.05
_AMPLE_PATIENCE = 5


def fitness(outcome: Outcome) -> Fitness:
    """Judged without the test data, so that following the advice tunes nothing on it."""
    if not _has_learned(outcome):
        return "not learning"
    if _is_unstable(outcome):
        return "unstable"
    if not outcome.validation_samples:
        return "unknown"
    if _overfits(outcome):
        return "overfitting"
    if outcome.has_little_validation:
        return "undecided"
    if outcome.kept["val_accuracy"] > _FULL_FIT:
        return "sound"
    if was_cut_short(outcome):
        return "cut short"
    if not outcome.stopped_early and is_falling(outcome, "val_loss"):
        return "improving"
    return "underfitting" if outcome.fit < GOOD_FIT else "sound"


def _has_learned(outcome: Outcome) -> bool:
    sizes = outcome.class_sizes
    guessing = 1 / len(sizes) if outcome.settings.class_weight == "balanced" else max(sizes) / sum(sizes)
    best = wilson_interval(max(row["accuracy"] for row in outcome.history), sum(sizes))[0]
    if samples := outcome.validation_samples:
        best = max(best, wilson_interval(outcome.kept["val_accuracy"], samples)[0])
    # Among thousands of classes, one point is far more than guessing gives.
    return best >= guessing + min(0.02, (1 - guessing) / 4, 4 * guessing)


def _is_unstable(outcome: Outcome) -> bool:
    losses = [row["loss"] for row in outcome.history]
    # The loss is reported without smoothing, which can pull it back up by about the smoothed share.
    return losses[-1] > 1.2 * min(losses) + 0.05 + (outcome.settings.label_smoothing or 0)


def _overfits(outcome: Outcome) -> bool:
    """By the last epoch, since early stopping keeps one from before the gap opened."""
    last = outcome.history[-1]
    highest = wilson_interval(last["val_accuracy"], outcome.validation_samples)[1]
    # On few samples, the gap must be wide even at the top of the interval.
    if last["accuracy"] - highest <= (_WIDE_GAP if outcome.has_little_validation else 0):
        return False
    if last["accuracy"] < GOOD_FIT and not outcome.stopped_early and is_falling(outcome, "val_loss"):
        return False
    return last["accuracy"] - last["val_accuracy"] > _WIDE_GAP or _loss_has_turned(outcome)


def _loss_has_turned(outcome: Outcome) -> bool:
    # Smoothing and calibration set the confidence, so under them this loss says little of the saved model.
    if outcome.settings.label_smoothing or outcome.is_calibrated or outcome.has_little_validation:
        return False
    return outcome.history[-1]["val_loss"] > 1.2 * outcome.lowest["val_loss"] + 0.02


def was_cut_short(outcome: Outcome) -> bool:
    """Early stopping ended the run on weak evidence, or before the schedule brought the rate down."""
    rule = outcome.settings.early_stop
    if rule is None or not outcome.stopped_early:
        return False
    return rule.patience < _AMPLE_PATIENCE or outcome.anneals or outcome.has_little_validation


def is_falling(outcome: Outcome, loss: str) -> bool:
    """Whether the last quarter of the curve is 4% under the one before. One epoch counts as falling."""
    losses = [row[loss] for row in outcome.history]
    if outcome.anneals:
        # As the rate nears zero the loss drops, whether or not a longer run would do better.
        losses = losses[: 3 * len(losses) // 4]
    part = max(1, len(losses) // 4)
    return len(losses) < 2 or fmean(losses[-part:]) < 0.96 * fmean(losses[-2 * part : -part])


def findings(outcome: Outcome) -> list[str]:
    """Sentences, as HTML."""
    scores = outcome.scores
    if scores is None:
        return ["<b>Not tested:</b> the data is too small to hold any out.", *_on_training(outcome)]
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
        names = ", ".join(f"{_name(each.name)} ({each.recall:.0%} found)" for each in weakest)
        ((true, predicted, count),) = commonest_confusions(scores, 1)
        sentences.append(
            f"The weakest {'classes are' if len(weakest) > 1 else 'class is'} {names}. The commonest mistake "
            f"is taking {_name(scores.per_class[true].name)} for {_name(scores.per_class[predicted].name)} "
            f"({count:,} {'times' if count > 1 else 'time'})."
        )
    return [*sentences, *_on_training(outcome)]


def _name(name: str) -> str:
    return f"<b><bdi>{text(shortened(name, 40))}</bdi></b>"


def _on_training(outcome: Outcome) -> list[str]:
    sentences = [_diagnosis(outcome) + _stop(outcome)]
    if outcome.has_little_validation:
        samples = outcome.validation_samples
        low, high = wilson_interval(outcome.kept["val_accuracy"], samples)
        sentences.append(
            f"<b>The validation set is too small to choose between epochs or settings:</b> with "
            f"{counted(samples, 'sample')}, each is worth {100 / samples:.1f} points, and the true accuracy "
            f"could be anywhere from {low:.0%} to {high:.0%}."
        )
    return sentences


def _diagnosis(outcome: Outcome) -> str:
    found, history = fitness(outcome), outcome.history
    row = history[-1] if found == "overfitting" else outcome.kept
    figures = f"{row['accuracy']:.1%} in training"
    if found == "not learning":
        return f"<b>It has not learned:</b> {figures} is about what guessing gives."
    if found == "unstable":
        best = min(history, key=lambda each: each["loss"])
        return (
            f"<b>Training was unstable:</b> its loss rose from {best['loss']:.3g} at epoch {best['epoch']:g} "
            f"to {history[-1]['loss']:.3g}."
        )
    if found == "unknown":
        return f"It reached {figures}. Without validation data, overfitting cannot be judged."
    figures += f" and {row['val_accuracy']:.1%} in validation"
    if not outcome.has_little_validation:
        figures += f" (±{100 * margin(row['val_accuracy'], outcome.validation_samples):.1f})"
    if found == "overfitting":
        figures += f" at epoch {len(history)}"
        if _loss_has_turned(outcome):
            figures += f", and the validation loss was lowest at epoch {outcome.lowest['epoch']:g}"
    elif outcome.handicaps and row["accuracy"] < row["val_accuracy"]:
        figures += f". The training figure is measured with {outcome.handicaps} on, which lowers it"
    return {
        "overfitting": f"<b>It is overfitting:</b> {figures}.",
        "undecided": f"<b>Over- or underfitting cannot be judged</b> from {figures}.",
        "cut short": f"<b>It may have stopped too soon,</b> at {figures}.",
        "improving": f"<b>It was still improving</b> when its epochs ran out: {figures}.",
        "underfitting": f"<b>It is underfitting:</b> it levelled off at {figures}.",
        "sound": f"<b>No clear overfitting or underfitting:</b> {figures}.",
    }[found]


def _stop(outcome: Outcome) -> str:
    if not outcome.stopped_early:
        return ""
    return (
        f" Early stopping ended it after {len(outcome.history)} of {outcome.settings.epochs} epochs, "
        f"and kept epoch {outcome.kept_epoch}."
    )
