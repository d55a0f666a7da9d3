"""The multi-label task. What predicting does without is imported late, so that it starts soon."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from cnnspec.compiler.settings.values import Augment
from cnnspec.errors import DataError
from cnnspec.tasks.answers import Answers
from cnnspec.tasks.base import Feeding, Measures, Probe, Task
from cnnspec.tasks.metric import Metric
from cnnspec.tasks.multilabel.tags import SEPARATORS, cells_of, separator_of, tag_names, tag_targets
from cnnspec.tasks.multilabel.thresholds import best_thresholds, platt_scaling, sigmoid
from cnnspec.tasks.ridge import Linear, fit_ridge
from cnnspec.tasks.run_summary import Findings, RunSummary
from cnnspec.tasks.tallied import Form, Samples, TalliedScores, macro, parts, ratio
from cnnspec.text import counted, listed

if TYPE_CHECKING:
    from cnnspec.compiler.network import Network
    from cnnspec.data.info import DatasetInfo, Targets
    from cnnspec.data.samples import Array
    from cnnspec.data.splits.split import Split
    from cnnspec.language.diagnostics import Diagnostic

F1, MAP = Metric("f1", "F1", 1, is_share=True), Metric("map", "mAP", 1, is_share=True)
_COLUMNS = {"F1": "f1", "Precision": "precision", "Recall": "recall", "AP": "ap", "Threshold": "threshold"}
_FORM = Form((F1, MAP), "tag", {**{k: Metric(v, k, 1, True) for k, v in _COLUMNS.items()}, "Samples": None})


@dataclass(frozen=True)
class Tagging:
    path: str
    labels: tuple[str, ...]
    """The tags whose scores reach their thresholds, the likeliest first."""
    scores: Mapping[str, float]
    """Of every tag."""

    def to_json(self) -> dict[str, Any]:
        return {"path": self.path, "labels": list(self.labels), "scores": dict(self.scores)}

    def cells(self) -> Sequence[str | float]:
        return self.path, "|".join(self.labels), *self.scores.values()


class Taggings(Answers[Tagging]):
    @property
    def labels(self) -> list[tuple[str, ...]]:
        return [each.labels for each in self]

    def shown(self, each: Tagging) -> Sequence[str]:
        return each.path, ", ".join(f"{tag} {each.scores[tag]:.0%}" for tag in each.labels) or "(none)"


@dataclass(frozen=True)
class Multilabel(Task):
    separator: str = ""
    """The signs between a cell's tags; empty for columns of flags."""
    headings: tuple[str, ...] = ()
    weights: tuple[float, ...] = ()
    """Of each tag's positive samples in the loss."""
    thresholds: tuple[float, ...] = ()

    name = "multilabel"
    ending = "dense classes sigmoid"
    metrics = (F1,)
    test_metrics = (F1, MAP)

    @classmethod
    def of(cls, data: DatasetInfo) -> Self:
        cells = {cell for raw in data.splits.values() for cell in cells_of(raw) or ()}
        separator = separator_of(cells)[0] if cells else ""
        if len(classes := tag_names(data.splits.values(), separator)) < 2:
            raise DataError(f"{data.name} has only the tag {listed(classes)}; it needs two or more")
        return cls(classes, separator=separator, headings=tuple(data.first.headings))

    @property
    def description(self) -> str:
        signs = " or ".join(SEPARATORS[sign] for sign in self.separator)
        return f"multilabel, {counted(len(self.classes), 'tag')} " + (
            f"separated by {signs}" if signs else "in columns"
        )

    @property
    def settings(self) -> dict[str, Any]:
        return super().settings | ({"target": self.headings} if self.headings else {})

    def check_head(self, network: Network) -> list[Diagnostic]:
        from cnnspec.tasks.endings import WRONG_ENDING, activation_error, vector_error, with_task

        one = "`softmax` picks one class, but a sample here can have several tags"
        error = vector_error(network, self.units, f"{self.units} tags", self.ending) or activation_error(
            network, WRONG_ENDING, "sigmoid", {"softmax": one}
        )
        as_classes = "; if each cell is one class, say `--task classification`" * bool(self.separator)
        return with_task(error, f"multilabel data takes `{self.ending}`{as_classes}")

    def encode(self, data: DatasetInfo) -> Targets:
        separator = self.separator or separator_of({*(cells_of(data.first) or ())})[0]
        targets = tag_targets(data, self.classes, separator)
        if "train" not in targets.values:
            return targets
        lacking = [self.classes[tag] for tag in np.flatnonzero(~targets.values["train"].any(axis=0))]
        note = f"These tags have no training samples, so cannot be learned: {listed(lacking)}."
        return targets._replace(notes=[note] * bool(lacking and not self.thresholds))

    def for_training(self, feeding: Feeding) -> Self:
        shares = feeding.dataset.train.targets.mean(axis=0)
        weights = (
            ratio(1 - shares, shares).clip(1) if feeding.settings.class_weight == "balanced" else np.zeros(0)
        )
        return replace(self, weights=tuple(weights.tolist()), thresholds=(0.5,) * self.units)

    def counts(self, split: Split) -> Array:
        return np.asarray(split.targets.sum(axis=0))

    def safe_augment(self, train: Split, shift: int, by_strata: Probe) -> Augment:
        return by_strata(train, shift)

    @property
    def tallies(self) -> int:
        return 2 * self.units

    def measure(self, ops: Any, outputs: Any, targets: Any, from_logits: bool, smoothing: float) -> Measures:
        if not from_logits:
            outputs = ops.log(ops.maximum(outputs, 1e-7)) - ops.log(ops.maximum(1 - outputs, 1e-7))
        truth, given = ops.cast(targets, "float32"), ops.cast(outputs > 0, "float32")
        if_absent = ops.softplus(outputs)
        if_present, wanted = if_absent - outputs, truth * (1 - smoothing) + smoothing / 2
        weights = np.array(self.weights or 1, np.float32)
        return Measures(
            ops.mean(wanted * weights * if_present + (1 - wanted) * if_absent, axis=1),
            ops.mean(truth * if_present + (1 - truth) * if_absent, axis=1),
            ops.concatenate([truth * given, truth + given], axis=1),
        )

    def figures(self, tallies: Array) -> Sequence[Array]:
        found, either = np.split(tallies, 2, axis=-1)
        return [macro(2 * found, either)]

    def solve_head(self, views: Sequence[Array], targets: Array, weights: Array, units: int) -> Linear:
        wanted, spread = targets.astype(np.float64), targets.var(axis=0) + 1e-9

        def loss(outputs: Array) -> float:
            return float((np.square(outputs.clip(0, 1) - wanted) / spread).mean())

        kernel, bias, left_out = fit_ridge(views, wanted, weights, loss)
        factors, offsets = platt_scaling(left_out, targets)
        return Linear(kernel * factors, bias * factors + offsets, left_out * factors + offsets)

    def _probabilities(self, outputs: Iterable[Array]) -> Array:
        values = np.concatenate([np.zeros((0, self.units), np.float32), *outputs])
        return sigmoid(values) if self.head == "logits" else values

    def validated(self, outputs: Iterable[Array], validation: Split) -> Self:
        chosen = best_thresholds(self._probabilities(outputs).astype(np.float64), validation.targets)
        return replace(self, thresholds=tuple(chosen.round(4).tolist()))

    def strengths(self, logits: Array) -> Array:
        return sigmoid(logits)

    def decode(
        self,
        outputs: Iterable[Array],
        names: Sequence[str],
        top: int,
        unreadable: Mapping[str, str],
        notes: Sequence[str],
    ) -> Taggings:
        answers = []
        for row, name in zip(self._probabilities(outputs), names, strict=True):
            given = sorted(np.flatnonzero(row >= self.thresholds).tolist(), key=lambda tag: -row[tag])
            scores = dict(zip(self.classes, row.astype(float).round(7).tolist(), strict=True))
            answers.append(Tagging(name, tuple(self.classes[tag] for tag in given), scores))
        return Taggings(answers, ("path", "labels", *self.classes), unreadable, notes)

    def score(self, outputs: Iterable[Array], split: Split) -> TalliedScores:
        chances, truth = self._probabilities(outputs), split.targets
        given = chances >= self.thresholds
        tallies = np.hstack([truth & given, truth.astype(np.uint8) + given])
        found, support, claimed = (each.sum(axis=0) for each in (truth & given, truth, given))
        precisions = np.array([_average_precision(*each) for each in zip(chances.T, truth.T, strict=True)])
        values = {
            "f1": float(macro(2 * found, support + claimed)),
            "map": float(macro(precisions * support, support)),
            "loss": float(-np.log(np.where(truth, chances, 1 - chances).clip(1e-7)).mean(dtype=np.float64)),
            "exact": float((given == truth).all(axis=1).mean()),
            "baseline": float(macro(2 * support, (support + len(truth)) * (support > 0))),
            "per_class": parts(
                self.classes,
                precision=ratio(found, claimed),
                recall=ratio(found, support),
                f1=ratio(2 * found, support + claimed),
                ap=precisions,
                threshold=np.array(self.thresholds),
                support=support,
            ),
        }
        each = Samples(tallies, lambda means: self.figures(means)[0], split.target_keys, (chances, given))
        return TalliedScores.of(_FORM, values, each, split)

    def read_scores(self, saved: Mapping[str, Any]) -> TalliedScores:
        return TalliedScores(_FORM, saved)

    def findings(self, run: RunSummary) -> Findings:
        from cnnspec.tasks.multilabel.findings import findings

        return findings(run, self.classes)


def _average_precision(scores: Array, truth: Array) -> float:
    """The mean precision at each positive sample's score. Equal scores pass a threshold together."""
    every, positive = np.sort(scores), np.sort(scores[truth])
    reaching = [len(own) - own.searchsorted(positive) for own in (positive, every)]
    return float((reaching[0] / reaching[1]).mean()) if len(positive) else 0.0
