"""How well predictions match labels, overall and class by class."""

import csv
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, TextIO

import numpy as np
from xxhash import xxh3_64_intdigest

from cnnspec.data.samples import Array
from cnnspec.text import inert, printable

if TYPE_CHECKING:
    from rich.table import Table

_Z_95 = 1.959964
_SMALLEST_PROBABILITY = 1e-7
"""Where Keras clips too."""
_MOST_DENSE_CLASSES = 1000
"""Past this, JSON lists only the confusion matrix's filled cells."""


@dataclass(frozen=True)
class ClassScore:
    name: str
    precision: float
    recall: float
    f1: float
    support: int


class Cells(NamedTuple):
    """The cells of a confusion matrix that are not 0, in row order."""

    true: Array
    predicted: Array
    samples: Array

    def matrix(self, classes: Sequence[int]) -> Array:
        """The dense rows and columns of these classes, given in rising order."""
        inside = np.isin(self.true, classes) & np.isin(self.predicted, classes)
        rows, columns = (np.searchsorted(classes, part[inside]) for part in (self.true, self.predicted))
        counts = np.zeros((len(classes), len(classes)), np.int32)
        counts[rows, columns] = self.samples[inside]
        return counts


@dataclass(frozen=True, eq=False)
class ClassificationScores:
    accuracy: float
    loss: float
    """Mean cross-entropy, without label smoothing, class weights or penalties."""
    confidence: float | None
    """The mean top probability; None for a run of release 0.1.0, which did not record it."""
    samples: int
    interval: tuple[float, float]
    """Wilson's 95% interval for the accuracy, widened where samples belong to one group."""
    cells: Cells
    per_class: tuple[ClassScore, ...]
    answers: "Answers | None" = field(default=None, repr=False)
    """Each sample's, unless the scores were read from a file."""

    @cached_property
    def confusion(self) -> Array:
        """Counts, with a row for each true class and a column for each predicted one. Built on demand."""
        return self.cells.matrix(range(len(self.per_class)))

    @property
    def baseline(self) -> float:
        """The accuracy of always answering with the commonest class."""
        return max(each.support for each in self.per_class) / self.samples

    def weakest(self, most: int) -> list[int]:
        """Class numbers, lowest F1 first, and last those with no samples."""
        return sorted(range(len(each := self.per_class)), key=lambda n: (not each[n].support, each[n].f1))[
            :most
        ]

    def commonest_confusions(self, most: int) -> list[tuple[ClassScore, ClassScore, int]]:
        """(true class, predicted class, samples), the largest first."""
        true, predicted, samples = self.cells
        wrong = np.flatnonzero(true != predicted)
        largest = wrong[np.argsort(-samples[wrong], kind="stable")[:most]]
        return [(self.per_class[true[n]], self.per_class[predicted[n]], int(samples[n])) for n in largest]

    def score_of(self, chosen: Array) -> float:
        assert self.answers
        return float((self.answers.guesses == self.answers.labels)[chosen].mean())

    def by_sample(self) -> tuple[Array, Array]:
        assert self.answers
        names = [xxh3_64_intdigest(each.name.encode(errors="backslashreplace")) for each in self.per_class]
        return np.array(names, np.uint64)[self.answers.labels], self.answers.guesses == self.answers.labels

    def summary(self) -> str:
        low, high = self.interval
        return f"accuracy {self.accuracy:.2%} (95%: {low:.1%} to {high:.1%}), loss {self.loss:.4f}"

    def highlights(self) -> dict[str, str]:
        shares = {
            "test accuracy": self.accuracy,
            "mean confidence": self.confidence,
            "majority baseline": self.baseline,
        }
        return {name: f"{share:.1%}" for name, share in shares.items() if share is not None}

    def table(self, most: int | None = None) -> "Table":
        """Precision, recall and F1 by class; only the `most` weakest classes, if there are more."""
        from rich import box  # Predicting does without rich.
        from rich.table import Table
        from rich.text import Text

        table = Table("Class", box=box.SIMPLE_HEAD, pad_edge=False, caption_justify="left")
        for heading in ("Precision", "Recall", "F1", "Samples"):
            table.add_column(heading, justify="right")
        shown = self.per_class
        if most is not None and len(shown) > most:
            table.caption = f"The weakest {most} of {len(shown)} classes"
            shown = tuple(shown[number] for number in self.weakest(most))
        for each in shown:
            ratios = (f"{r:.1%}" if each.support else "-" for r in (each.precision, each.recall, each.f1))
            table.add_row(Text(printable(each.name)), *ratios, f"{each.support:,}")
        return table

    def write_csv(self, file: TextIO) -> None:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(["class", "precision", "recall", "f1", "samples"])
        for each in self.per_class:
            ratios = (f"{ratio:.6f}" for ratio in (each.precision, each.recall, each.f1))
            writer.writerow([inert(each.name), *ratios, each.support])

    def to_json(self) -> dict[str, Any]:
        classes = range(len(self.per_class))
        return {
            "accuracy": self.accuracy,
            "confidence": self.confidence,
            "loss": self.loss,
            "samples": self.samples,
            "interval": list(self.interval),
            "baseline": self.baseline,
            "per_class": [asdict(each) for each in self.per_class],
            "confusion": self.cells.matrix(classes).tolist()
            if len(classes) <= _MOST_DENSE_CLASSES
            else {name: part.tolist() for name, part in self.cells._asdict().items()},
        }

    @staticmethod
    def from_json(saved: Mapping[str, Any]) -> "ClassificationScores":
        if isinstance(confusion := saved["confusion"], dict):
            cells = Cells(*(np.array(confusion[name]) for name in Cells._fields))
        else:
            counts = np.array(confusion)
            true, predicted = counts.nonzero()
            cells = Cells(true, predicted, counts[true, predicted])
        return ClassificationScores(
            accuracy=saved["accuracy"],
            loss=saved["loss"],
            confidence=saved.get("confidence"),
            samples=saved["samples"],
            interval=tuple(saved["interval"]),
            cells=cells,
            per_class=tuple(ClassScore(**each) for each in saved["per_class"]),
        )


class Answers(NamedTuple):
    """All that scores and reports need of each sample's probabilities."""

    labels: Array
    guesses: Array
    confidences: Array
    """The probability of the guess."""
    likelihoods: Array
    """The probability of the label."""

    @staticmethod
    def of(labels: Array, batches: Iterable[Array]) -> "Answers":
        """`labels` are (N,) class numbers; `batches` give their (n, classes) probabilities in order."""
        parts, done = [], 0
        for batch in batches:
            own = labels[done : done + len(batch)]
            parts.append((batch.argmax(axis=1), batch.max(axis=1), batch[np.arange(len(batch)), own]))
            done += len(batch)
        return Answers(labels, *(np.concatenate(column) for column in zip(*parts, strict=True)))

    def scores(self, classes: Sequence[str], groups: Array | None = None) -> ClassificationScores:
        """An undefined ratio counts as 0. Samples of one group count for less in the interval."""
        labels, guesses, count = self.labels.astype(np.int64), self.guesses, len(classes)
        right, support, predicted = (
            np.bincount(part, minlength=count) for part in (labels[labels == guesses], labels, guesses)
        )
        columns = zip(
            classes,
            (right / np.maximum(predicted, 1)).tolist(),
            (right / np.maximum(support, 1)).tolist(),
            (2 * right / np.maximum(support + predicted, 1)).tolist(),
            support.tolist(),
            strict=True,
        )
        places, sizes = np.unique(labels * count + guesses, return_counts=True)
        accuracy = int(right.sum()) / len(labels)
        likelihoods = np.clip(self.likelihoods.astype(np.float64), _SMALLEST_PROBABILITY, 1)
        return ClassificationScores(
            accuracy=accuracy,
            loss=float(np.mean(-np.log(likelihoods))),
            confidence=float(self.confidences.mean(dtype=np.float64)),
            samples=len(labels),
            interval=wilson_interval(accuracy, _independent_samples(labels == guesses, groups)),
            cells=Cells(places // count, places % count, sizes),
            per_class=tuple(ClassScore(*row) for row in columns),
            answers=self,
        )


def _independent_samples(right: Array, groups: Array | None) -> float:
    """How many unrelated samples would measure the accuracy as precisely as these do."""
    if groups is None:
        return len(right)
    _, numbers, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    accuracy, as_if_alike = right.mean(), len(right) ** 2 / float(np.square(sizes).sum())
    variance = np.square(np.bincount(numbers, right) - accuracy * sizes).sum() / len(right) ** 2
    if len(sizes) == len(right) or not variance:
        return as_if_alike
    corrected = variance * len(sizes) / (len(sizes) - 1)
    return float(np.clip(accuracy * (1 - accuracy) / corrected, as_if_alike, len(right)))


def wilson_interval(share: float, samples: float) -> tuple[float, float]:
    """The 95% interval for a share. Unlike two standard errors, it does not shrink to nothing at 100%."""
    weight = _Z_95**2 / samples
    centre = (share + weight / 2) / (1 + weight)
    half = math.sqrt(weight * share * (1 - share) + weight**2 / 4) / (1 + weight)
    return max(0.0, centre - half), min(1.0, centre + half)


def margin(share: float, samples: int) -> float:
    """Half the width of the 95% interval."""
    low, high = wilson_interval(share, samples)
    return (high - low) / 2
