"""The classification task. What predicting does without is imported late, so that it starts soon."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from cnnspec.errors import DataError
from cnnspec.tasks.base import Measures, Task
from cnnspec.tasks.classification.calibration import score_factor, score_weights
from cnnspec.tasks.classification.labels import class_targets, classes_of
from cnnspec.tasks.classification.linear_head import solve_head
from cnnspec.tasks.classification.predictions import Predictions
from cnnspec.tasks.classification.scores import Answers, ClassificationScores, margin
from cnnspec.tasks.metric import Metric
from cnnspec.text import listed

if TYPE_CHECKING:
    from cnnspec.compiler.network import Network
    from cnnspec.compiler.settings.values import Augment, TrainSettings
    from cnnspec.data.info import DatasetInfo, Targets
    from cnnspec.data.samples import Array
    from cnnspec.data.splits.split import Split
    from cnnspec.ir.program import Program
    from cnnspec.language.diagnostics import Diagnostic
    from cnnspec.tasks.base import Probe, Scores
    from cnnspec.tasks.ridge import Linear
    from cnnspec.tasks.run_summary import Doubt, Findings, RunSummary


@dataclass(frozen=True)
class Classification(Task):
    """Its head is `softmax`, `sigmoid` or `logits`. One output unit speaks for the second of two classes."""

    target: tuple[str, ...] = ()
    """The columns, if the user named them."""

    name = "classification"
    ending = "dense classes softmax"
    metrics = (Metric("accuracy", "acc", 1, is_share=True),)
    has_classes = True
    refuses = ()

    @classmethod
    def of(cls, data: DatasetInfo) -> Self:
        if len(classes := classes_of(data)) < 2:
            raise DataError(
                f"{data.name} has only one class, {listed(classes)}; a classifier needs two or more"
            )
        return cls(classes, target=data.stated.target)

    @property
    def description(self) -> str:
        return f"{len(self.classes):,} classes"

    @property
    def settings(self) -> dict[str, Any]:
        return {"target": self.target} if self.target else {}

    @property
    def output_in_words(self) -> str:
        return "a probability for" if self.head == "sigmoid" else super().output_in_words

    def check_head(self, network: Network) -> list[Diagnostic]:
        from cnnspec.tasks.classification.head import head_errors

        return head_errors(network, len(self.classes))

    def counts(self, split: Split) -> Array:
        return np.bincount(split.strata, minlength=len(self.classes))

    def safe_augment(self, train: Split, shift: int, by_strata: Probe) -> Augment:
        return by_strata(train, shift)

    def encode(self, data: DatasetInfo) -> Targets:
        return class_targets(data, self.classes)

    def sample_weights(self, train: Split, settings: TrainSettings) -> Array:
        """With `balanced`, every class that occurs weighs the same in total, and the mean weight is 1."""
        if settings.class_weight != "balanced":
            return np.ones(len(train), np.float32)
        counts = np.bincount(train.targets)
        return np.asarray(len(train) / np.count_nonzero(counts) / counts[train.targets], np.float32)

    def measure(self, ops: Any, outputs: Any, targets: Any, from_logits: bool, smoothing: float) -> Measures:
        is_single = outputs.shape[-1] == 1
        if from_logits:
            scores = ops.log_softmax(ops.pad(outputs, [[0, 0], [1, 0]]) if is_single else outputs)
        else:
            outputs = ops.concatenate([1 - outputs, outputs], axis=1) if is_single else outputs
            total = ops.maximum(ops.sum(outputs, axis=1, keepdims=True), 1e-7)
            scores = ops.log(ops.maximum(outputs / total, 1e-7))
        truth = ops.cast(ops.equal(targets[:, None], ops.arange(scores.shape[1], dtype="int32")), "float32")
        objective = -ops.sum(scores * (truth * (1 - smoothing) + smoothing / scores.shape[1]), axis=1)
        # The loss is reported without smoothing, so that it compares with the validation loss.
        loss = -ops.sum(scores * truth, axis=1) if smoothing else objective
        is_right = ops.cast(ops.equal(ops.argmax(scores, axis=1), targets), "float32")
        return Measures(objective, loss, is_right[:, None])

    def _probabilities(self, outputs: Array) -> Array:
        values = np.asarray(outputs, np.float32).reshape(len(outputs), -1)
        if self.head == "logits":
            if values.shape[1] == 1:
                values = np.hstack([np.zeros_like(values), values])
            values = np.exp(values - values.max(axis=1, keepdims=True))
        elif values.shape[1] == 1:
            return np.hstack([1 - values, values])
        return np.asarray(values / np.maximum(values.sum(axis=1, keepdims=True), np.float32(1e-30)))

    def _all_probabilities(self, outputs: Iterable[Array]) -> Array:
        # Joining the batches would hold every probability twice.
        rows = chain.from_iterable(map(self._probabilities, outputs))
        return np.fromiter(rows, np.dtype((np.float32, (len(self.classes),))))

    def solve_head(self, views: Sequence[Array], targets: Array, weights: Array, units: int) -> Linear:
        return solve_head(views, targets, weights, len(self.classes), units)

    def doubts(self, depths: Sequence[Array], targets: Array, is_unseen: Array) -> Sequence[Doubt]:
        from cnnspec.tasks.classification.wrong_labels import doubts

        return doubts(depths, targets, is_unseen, self.classes)

    def can_calibrate(self, program: Program) -> bool:
        return bool(score_weights(program))

    def calibration(self, program: Program, outputs: Iterable[Array], targets: Array) -> Mapping[str, float]:
        return dict.fromkeys(score_weights(program), score_factor(self._all_probabilities(outputs), targets))

    def strengths(self, logits: Array) -> Array:
        return replace(self, head="logits")._probabilities(logits)

    def decode(
        self,
        outputs: Iterable[Array],
        names: Sequence[str],
        top: int,
        unreadable: Mapping[str, str],
        notes: Sequence[str],
    ) -> Predictions:
        return Predictions(names, self._all_probabilities(outputs), self.classes, top, unreadable, notes)

    def score(self, outputs: Iterable[Array], split: Split) -> ClassificationScores:
        return Answers.of(split.targets, map(self._probabilities, outputs)).scores(self.classes, split.groups)

    def read_scores(self, saved: Mapping[str, Any]) -> ClassificationScores:
        return ClassificationScores.from_json(saved)

    def margin(self, value: float, samples: int, tested: Scores | None) -> str:
        return f"{100 * margin(value, samples):.1f} points"

    def findings(self, run: RunSummary) -> Findings:
        from cnnspec.tasks.classification.findings import findings

        return findings(run, self.classes)
