"""How well predictions match labels, overall and class by class."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from rich import box
from rich.table import Table
from rich.text import Text

from cnnspec.data.samples import Array
from cnnspec.data.wording import printable

_Z_95 = 1.959964
_SMALLEST_PROBABILITY = 1e-7
"""Where Keras clips too."""


@dataclass(frozen=True)
class ClassScore:
    name: str
    precision: float
    recall: float
    f1: float
    support: int


@dataclass(frozen=True, eq=False)
class Scores:
    accuracy: float
    loss: float
    """Mean cross-entropy, without label smoothing, class weights or penalties."""
    samples: int
    interval: tuple[float, float]
    """Wilson's 95% interval for the accuracy."""
    confusion: Array
    """Counts, with a row for each true class and a column for each predicted one."""
    per_class: tuple[ClassScore, ...]

    @property
    def baseline(self) -> float:
        """The accuracy of always answering with the commonest class."""
        return max(each.support for each in self.per_class) / self.samples

    def to_json(self) -> dict[str, Any]:
        return {
            "accuracy": self.accuracy,
            "loss": self.loss,
            "samples": self.samples,
            "interval": list(self.interval),
            "baseline": self.baseline,
            "per_class": [asdict(each) for each in self.per_class],
            "confusion": self.confusion.tolist(),
        }


def score(labels: Array, probabilities: Array, classes: Sequence[str]) -> Scores:
    """`labels` are (N,) class numbers and `probabilities` (N, classes). An undefined ratio counts as 0."""
    confusion = np.zeros((len(classes), len(classes)), np.int32)
    np.add.at(confusion, (labels, probabilities.argmax(axis=1)), 1)
    right, support, predicted = confusion.diagonal(), confusion.sum(axis=1), confusion.sum(axis=0)
    columns = zip(
        classes,
        (right / np.maximum(predicted, 1)).tolist(),
        (right / np.maximum(support, 1)).tolist(),
        (2 * right / np.maximum(support + predicted, 1)).tolist(),
        support.tolist(),
        strict=True,
    )
    of_truth = probabilities[np.arange(len(labels)), labels].astype(np.float64)
    loss = float(np.mean(-np.log(np.clip(of_truth, _SMALLEST_PROBABILITY, 1))))
    accuracy = int(right.sum()) / len(labels)
    per_class = tuple(ClassScore(*row) for row in columns)
    return Scores(accuracy, loss, len(labels), _wilson(accuracy, len(labels)), confusion, per_class)


def _wilson(share: float, samples: int) -> tuple[float, float]:
    weight = _Z_95**2 / samples
    centre = (share + weight / 2) / (1 + weight)
    half = math.sqrt(weight * share * (1 - share) + weight**2 / 4) / (1 + weight)
    return max(0.0, centre - half), min(1.0, centre + half)


def class_table(scores: Scores, most: int | None = None) -> Table:
    """Precision, recall and F1 by class; only the `most` weakest classes, if there are more."""
    table = Table("Class", box=box.SIMPLE_HEAD, pad_edge=False, caption_justify="left")
    for heading in ("Precision", "Recall", "F1", "Samples"):
        table.add_column(heading, justify="right")
    shown = scores.per_class
    if most is not None and len(shown) > most:
        table.caption = f"The weakest {most} of {len(shown)} classes"
        shown = tuple(sorted(shown, key=lambda each: (not each.support, each.f1))[:most])
    for each in shown:
        ratios = (f"{ratio:.1%}" if each.support else "-" for ratio in (each.precision, each.recall, each.f1))
        table.add_row(Text(printable(each.name)), *ratios, f"{each.support:,}")
    return table
