"""A run in plain words: how good it is, where it is weak, and what to change in the spec."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from cnnspec.compiler.network import Network
from cnnspec.compiler.settings import Augment, TrainSettings
from cnnspec.data.dataset import Dataset
from cnnspec.report.confusion import commonest_confusions
from cnnspec.report.data_summary import IMBALANCED
from cnnspec.report.page import shortened, text
from cnnspec.report.scores import Scores

Fitness = Literal["not learning", "overfitting", "improving", "underfitting", "sound", "unknown"]

_WIDE_GAP = 0.05
_GOOD_FIT = 0.9
_FEW_A_CLASS = 100


@dataclass(frozen=True)
class Outcome:
    """What a finished run gives its report."""

    network: Network
    dataset: Dataset
    history: Sequence[Mapping[str, float]]
    kept_epoch: int
    settings: TrainSettings
    augment: Augment
    scores: Scores | None

    @property
    def kept(self) -> Mapping[str, float]:
        return self.history[self.kept_epoch - 1]

    @property
    def class_sizes(self) -> list[int]:
        return [size for size in np.bincount(self.dataset.train.labels).tolist() if size]


def fitness(outcome: Outcome) -> Fitness:
    """Judged without the test data, so that following the advice tunes nothing on it."""
    history, kept, sizes = outcome.history, outcome.kept, outcome.class_sizes
    guessing = 1 / len(sizes) if outcome.settings.class_weight == "balanced" else max(sizes) / sum(sizes)
    best = kept["accuracy"]
    if outcome.dataset.validation and "val_accuracy" in kept:
        best = max(best, kept["val_accuracy"] - _noise(guessing, len(outcome.dataset.validation)))
    if best < guessing + min(0.02, (1 - guessing) / 4):
        return "not learning"
    if outcome.dataset.validation is None or "val_loss" not in kept:
        return "unknown"
    gap = kept["accuracy"] - kept["val_accuracy"]
    if gap > max(_WIDE_GAP, _noise(kept["val_accuracy"], len(outcome.dataset.validation))):
        return "overfitting"
    losses = [row["val_loss"] for row in history]
    if gap > 0 and kept["val_loss"] > 1.2 * min(losses) + 0.02:
        return "overfitting"
    if max(kept["accuracy"], kept["val_accuracy"]) > 0.98:
        return "sound"
    if len(losses) == 1 or losses[-1] < 0.98 * min(losses[:-1]):
        return "improving"
    return "underfitting" if max(kept["accuracy"], kept["val_accuracy"]) < _GOOD_FIT else "sound"


def _noise(accuracy: float, samples: int) -> float:
    """Two standard errors."""
    return 2 * math.sqrt(accuracy * (1 - accuracy) / samples)


def findings(outcome: Outcome) -> list[str]:
    """Sentences, as HTML."""
    scores = outcome.scores
    if scores is None:
        return ["<b>Not tested:</b> the data is too small to hold any out.", _fit_sentence(outcome)]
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
    return [*sentences, _fit_sentence(outcome)]


def _name(name: str) -> str:
    return f"<b><bdi>{text(shortened(name, 40))}</bdi></b>"


def _fit_sentence(outcome: Outcome) -> str:
    kept, found = outcome.kept, fitness(outcome)
    figures = f"{kept['accuracy']:.1%} in training"
    if found == "not learning":
        return f"<b>It has not learned:</b> {figures} is about what guessing gives."
    if found == "unknown":
        return f"It reached {figures}. Without validation data, overfitting cannot be judged."
    figures += f" and {kept['val_accuracy']:.1%} in validation"
    lowest = min(outcome.history, key=lambda row: row["val_loss"])["epoch"]
    turned = (
        f", and the validation loss was lowest at epoch {lowest:g}" if lowest < outcome.kept_epoch else ""
    )
    return {
        "overfitting": f"<b>It is overfitting:</b> {figures}{turned}.",
        "improving": f"<b>It was still improving</b> when it stopped, with no overfitting yet: {figures}.",
        "underfitting": f"<b>It is underfitting:</b> it levelled off at {figures}.",
        "sound": f"<b>No clear overfitting or underfitting:</b> {figures}.",
    }[found]


def advice(outcome: Outcome) -> list[str]:
    """Changes to try, the most promising first, as HTML. None suggests what the spec has already."""
    return list(_advice(outcome))[:4] or [
        "Nothing stands out. Look through the mistakes below for wrong labels."
    ]


def _advice(outcome: Outcome) -> Iterator[str]:
    found, settings, sizes = fitness(outcome), outcome.settings, outcome.class_sizes
    if max(sizes) >= IMBALANCED * min(sizes) and settings.class_weight != "balanced":
        yield (
            f"The largest class has {max(sizes) / min(sizes):.0f} times the samples of the smallest: "
            "<code>train { class_weight balanced }</code> makes them count equally."
        )
    if found == "not learning":
        yield "Lower the optimizer's <code>lr</code> tenfold, or train for more <code>epochs</code>."
        yield "Check that the labels in the samples below are right."
    elif found == "overfitting":
        yield from _against_overfitting(outcome)
    elif found == "unknown":
        yield "Set data aside with <code>train { validation 0.1 }</code>, to see whether it overfits."
    elif found != "sound":
        yield f"Train for longer: <code>train {{ epochs {max(10, 2 * len(outcome.history))} }}</code>."
        if found == "underfitting" or outcome.kept["accuracy"] < _GOOD_FIT:
            yield from _for_capacity(outcome)
    if sum(sizes) < _FEW_A_CLASS * len(sizes):
        yield f"Collect more data: {sum(sizes) / len(sizes):.0f} training samples a class is very few."


def _against_overfitting(outcome: Outcome) -> Iterator[str]:
    network, shape, augment = outcome.network, outcome.dataset.shape, outcome.augment
    if len(shape) > 1 and not augment.shift:
        mirror = ", and <code>flip</code> if a mirrored image keeps its class" * (
            len(shape) == 3 and not augment.flip
        )
        yield f"Vary the samples: <code>augment {{ shift {max(1, min(shape[:-1]) // 12)} }}</code>{mirror}."
    heaviest = max(network.layers, key=lambda node: node.params)
    flattens_map = any(n.name in heaviest.inputs and n.kind == "flatten" for n in network.layers)
    has_convolution = any("conv" in node.kind for node in network.layers)
    if flattens_map and has_convolution and heaviest.params > max(500_000, 0.8 * network.total_params):
        yield (
            f"The dense layer on line {heaviest.line} holds {heaviest.params / network.total_params:.0%} "
            "of the parameters: pool more before it, or use <code>pool global avg</code>."
        )
    if any(node.kind == "dropout" for node in network.layers):
        yield "Raise the <code>dropout</code> rate, or use fewer filters and units."
    else:
        yield f"Add <code>dropout 0.3</code> before the last layer, on line {network.layers[-1].line}."
    lowest = min(outcome.history, key=lambda row: row["val_loss"])["epoch"]
    if outcome.settings.early_stop is None and lowest < outcome.kept_epoch - 1:
        yield "Keep the best epoch: <code>train { early_stop patience=5 }</code>."


def _for_capacity(outcome: Outcome) -> Iterator[str]:
    layers = outcome.network.layers
    convolutions = [node for node in layers if "conv" in node.kind]
    if not convolutions:
        yield "Widen the dense layers or, for images and signals, start with <code>conv</code> layers."
        return
    yield f"Double the filters, or add a <code>conv</code> after line {convolutions[-1].line}."
    if not any(getattr(node.layer, "bn", False) or "norm" in node.kind for node in layers):
        yield "Add <code>bn</code> to the convolutions, which usually speeds learning."
