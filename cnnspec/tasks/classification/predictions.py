"""Predictions, and their forms as a table, JSON and CSV."""

import csv
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TextIO

import numpy as np

from cnnspec.data.samples import Array
from cnnspec.text import inert, printable


@dataclass(frozen=True)
class Prediction:
    path: str
    """The file, or the sample's place in its array or table."""
    label: str
    confidence: float
    top: tuple[tuple[str, float], ...]
    """The likeliest classes with their probabilities, `label` first."""

    def to_json(self) -> dict[str, Any]:
        result: dict[str, Any] = {"path": self.path, "label": self.label, "confidence": self.confidence}
        if len(self.top) > 1:
            result["top"] = [{"label": label, "confidence": share} for label, share in self.top]
        return result


class Predictions(list[Prediction]):
    """One for each sample that could be read, in the order given."""

    def __init__(
        self,
        names: Sequence[str],
        probabilities: Array,
        classes: Sequence[str],
        top: int,
        unreadable: Mapping[str, str],
        notes: Sequence[str],
    ) -> None:
        self.probabilities, self.classes = probabilities, tuple(classes)
        self.unreadable, self.notes = dict(unreadable), tuple(dict.fromkeys(notes))
        ranks = _likeliest(probabilities, top)
        shares = np.take_along_axis(probabilities, ranks, axis=1).astype(float).round(7)
        for name, numbers, own in zip(names, ranks.tolist(), shares.tolist(), strict=True):
            best = tuple(zip([classes[number] for number in numbers], own, strict=True))
            self.append(Prediction(name, *best[0], best))

    @property
    def labels(self) -> list[str]:
        return [each.label for each in self]

    def to_json(self) -> list[dict[str, Any]]:
        return [each.to_json() for each in self]

    def write_csv(self, file: TextIO) -> None:
        writer = csv.writer(file, lineterminator="\n")
        ranks = range(2, len(self[0].top) + 1) if self else ()
        writer.writerow(
            ["path", "label", "confidence", *(f"{w}_{r}" for r in ranks for w in ("label", "confidence"))]
        )
        for each in self:
            cells = (cell for label, share in each.top for cell in (inert(label), f"{share:.6f}"))
            writer.writerow([inert(each.path), *cells])

    def table_lines(self) -> Iterator[str]:
        """Plain aligned lines: nothing is cut short, and ten thousand print at once."""
        rows = [("Path", "Label", "Confidence", "Then" if self and len(self[0].top) > 1 else "")]
        for each in self:
            others = ", ".join(f"{printable(label)} {share:.1%}" for label, share in each.top[1:])
            rows.append((printable(each.path), printable(each.label), f"{each.confidence:.1%}", others))
        paths, labels = (max(len(row[column]) for row in rows) for column in (0, 1))
        return (f"{a:<{paths}}  {b:<{labels}}  {c:>10}  {d}".rstrip() for a, b, c, d in rows)


def _likeliest(probabilities: Array, top: int) -> Array:
    """Each sample's `top` classes. Of equals, the first comes first."""
    if top == 1:
        return np.asarray(probabilities.argmax(axis=1))[:, None]
    top = min(top, probabilities.shape[1])
    ranks = np.empty((len(probabilities), top), np.int64)
    for row, own in zip(probabilities, ranks, strict=True):
        # Sorting only the leaders keeps this quick with thousands of classes.
        leaders = np.flatnonzero(~(row < np.partition(row, -top)[-top]))
        own[:] = leaders[np.argsort(-row[leaders], kind="stable")[:top]]
    return ranks
