"""A run in plain words, for the tasks whose scores are tallied: how good it is, and what to change."""

from collections.abc import Iterator, Mapping, Sequence
from statistics import fmean
from typing import Any

import numpy as np

from cnnspec.backbones.catalog import TINY_SIDE
from cnnspec.compiler.settings.values import Augment
from cnnspec.drawing.html import text
from cnnspec.tasks.run_summary import Findings, RunSummary
from cnnspec.text import counted, shortened

EXAMPLES = 22
_ENOUGH_VALIDATION = 30


def named(name: str) -> str:
    return f"<b><bdi>{text(shortened(name, 40))}</bdi></b>"


def at_random(count: int, most: int = EXAMPLES) -> list[int]:
    return list(np.random.default_rng(0).permutation(count)[:most].tolist())


def is_falling(run: RunSummary, loss: str) -> bool:
    """Whether the last quarter of the curve is 4% under the one before. One epoch counts as falling."""
    losses = [row[loss] for row in run.history]
    if run.anneals:
        # As the rate nears zero the loss drops, whether or not a longer run would do better.
        losses = losses[: 3 * len(losses) // 4]
    part = max(1, len(losses) // 4)
    return len(losses) < 2 or fmean(losses[-part:]) < 0.96 * fmean(losses[-2 * part : -part])


def findings(
    run: RunSummary,
    baseline: str,
    examples: Sequence[tuple[int, str]],
    details: Mapping[str, Any],
    sentences: Sequence[str] = (),
    advice: Sequence[str] = (),
) -> Findings:
    """`baseline` says what the trivial answer is. The task's own sentences and advice are HTML."""
    diagnosis, changes = _on_training(run)
    return Findings(
        [_on_the_test(run, baseline), *sentences, diagnosis],
        [*changes, *advice, *_always(run)][:4],
        examples,
        details,
    )


def _on_the_test(run: RunSummary, baseline: str) -> str:
    if (scores := run.scores) is None:
        return "<b>Not tested:</b> the data is too small to hold any out."
    metric = scores.form.metrics[0]
    worst, best = sorted(metric.sign * (end - scores.baseline) for end in scores.interval)
    comparison = "clearly better than" if worst > 0 else "<b>not clearly better than</b>"
    low, high = map(metric.format, scores.interval)
    return (
        f"Its {metric.short_name} is <b>{scores.shown(metric)}</b> on "
        f"{counted(scores.samples, 'test sample')}; "
        f"on more data like it, expect {low} to {high} (95% interval). That is "
        f"{'<b>worse than</b>' if best < 0 else comparison} the baseline: {baseline} scores "
        f"{metric.format(scores.baseline)}."
    )


def _on_training(run: RunSummary) -> tuple[str, list[str]]:
    """Judged without the test data, so that following the advice tunes nothing on it."""
    last, epochs = run.history[-1], len(run.history)
    figures = f"the loss is {last['loss']:.3g} in training"
    figures += f" and {last['val_loss']:.3g} in validation" if run.validation_samples else ""
    if run.is_solved:
        tune = (
            "To let the backbone learn this data too, write <code>tune=1</code> in place of "
            "<code>frozen</code>, and remove any <code>optimizer ridge</code> and <code>epochs 1</code>."
        )
        return f"<b>Its last layer was solved exactly:</b> {figures}.", [tune] * bool(run.network.backbones)
    if last["loss"] > 1.5 * min(row["loss"] for row in run.history):
        slower = "Halve the optimizer's <code>lr</code>, or leave the optimizer out, so that cnnspec chooses."
        return f"<b>Training was unstable:</b> {figures}, well above its lowest.", [slower]
    if not run.validation_samples:
        return f"At the end, {figures}. Without validation data, overfitting cannot be judged.", []
    if last["val_loss"] > 1.2 * run.lowest["val_loss"] and last["val_loss"] > 1.5 * last["loss"]:
        when = f"and the validation loss was lowest at epoch {run.lowest['epoch']:g}"
        changes = ["Keep the best epoch, with <code>early_stop</code>."] * (not run.settings.early_stop)
        return f"<b>It is overfitting:</b> {figures}, {when}.", [*changes, *_more_views(run)]
    if not run.stopped_early and is_falling(run, "val_loss"):
        longer = f"Train for longer: <code>--epochs {2 * epochs}</code>."
        return f"<b>It was still improving</b> when its epochs ran out: {figures}.", [longer]
    if last["val_loss"] > 2 * last["loss"]:
        return f"<b>It fits its training data much better than new data:</b> {figures}.", _more_views(run)
    larger = "If the score is too low, try twice the filters, or a larger input."
    return f"<b>It has levelled off, with no clear overfitting:</b> {figures}.", [larger]


def _more_views(run: RunSummary) -> list[str]:
    if run.augment == Augment() and run.safe_augment.flip:
        return ["Add <code>augment { flip }</code>."]
    return ["Collect more samples, or add an <code>augment { }</code> that leaves the targets true."]


def _always(run: RunSummary) -> Iterator[str]:
    shape = run.dataset.shape
    is_photo = len(shape) == 3 and shape[-1] in (1, 3) and min(shape[:2]) > TINY_SIDE
    if is_photo and not run.network.backbones and run.settings.task != "image":
        yield (
            "On photos, start from a pretrained backbone: <code>cnnspec init --data …</code> writes the spec."
        )
    if 0 < run.validation_samples < _ENOUGH_VALIDATION:
        yield (
            f"With {counted(run.validation_samples, 'validation sample')}, choose between settings by "
            "<code>--folds 5</code>."
        )
