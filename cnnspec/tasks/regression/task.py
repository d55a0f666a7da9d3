"""The regression task. What predicting does without is imported late, so that it starts soon."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from math import inf
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from cnnspec.compiler.additions import Scaling
from cnnspec.errors import DataError
from cnnspec.tasks.answers import Answers
from cnnspec.tasks.base import Feeding, Measures, Task
from cnnspec.tasks.metric import Metric
from cnnspec.tasks.regression.values import column_names, value_targets, values_of
from cnnspec.tasks.ridge import Linear, fit_ridge
from cnnspec.tasks.run_summary import Findings, RunSummary
from cnnspec.tasks.tallied import Form, Samples, TalliedScores, parts, ratio
from cnnspec.text import listed

if TYPE_CHECKING:
    from cnnspec.compiler.network import Network
    from cnnspec.data.info import DatasetInfo, Targets
    from cnnspec.data.samples import Array
    from cnnspec.data.splits.split import Split
    from cnnspec.language.diagnostics import Diagnostic

MAE, RMSE = Metric("mae", "MAE", -1, unit="data"), Metric("rmse", "RMSE", -1, unit="data")
R2 = Metric("r2", "R²", 1)


@dataclass(frozen=True)
class Estimate:
    path: str
    values: tuple[float, ...]
    """In the data's units, one for each column."""

    def to_json(self) -> dict[str, Any]:
        return {"path": self.path, "values": list(self.values)}

    def cells(self) -> Sequence[str | float]:
        return self.path, *self.values


class Estimates(Answers[Estimate]):
    @property
    def values(self) -> Array:
        return np.array([each.values for each in self])


@dataclass(frozen=True)
class Regression(Task):
    """The network gives standardised values, and the model scales them back. `classes` are the columns."""

    are_headings: bool = False
    mean: tuple[float, ...] = ()
    deviation: tuple[float, ...] = ()

    name = "regression"
    output_name = "values"
    output_in_words = "values in the data's units for"
    refuses = ("calibration", "label_smoothing", "class_weight")

    @classmethod
    def of(cls, data: DatasetInfo) -> Self:
        values = values_of(data.first)
        if not np.ptp(values, axis=0).any():
            raise DataError(f"every target in {data.name} is the same, so there is nothing to learn")
        return cls(column_names(data.first, values.shape[1]), "linear", bool(data.first.headings))

    @property
    def ending(self) -> str:
        return f"dense {self.units}"

    @property
    def metrics(self) -> tuple[Metric, ...]:
        # Errors in different units do not add up.
        return (MAE, R2) if len(self.classes) == 1 else (R2, MAE)

    @property
    def test_metrics(self) -> tuple[Metric, ...]:
        return (*self.metrics, RMSE)

    @property
    def description(self) -> str:
        return f"regression on {listed(self.classes)}"

    @property
    def settings(self) -> dict[str, Any]:
        return super().settings | ({"target": self.classes} if self.are_headings else {})

    @property
    def output_scaling(self) -> Scaling:
        return Scaling(list(self.deviation), list(self.mean))

    def check_head(self, network: Network) -> list[Diagnostic]:
        from cnnspec.tasks.endings import WRONG_ENDING, activation_error, vector_error

        count = len(self.classes)
        has, ending = f"{count} number{'s' * (count > 1)} to learn ({listed(self.classes, 3)})", self.ending
        error = vector_error(network, count, has, ending) or activation_error(
            network, WRONG_ENDING, None, {}, f"bounds its answers, but the data has {has}"
        )
        help = f"for regression, end with `{ending}` and no activation"
        help += "; if the numbers name classes, say `--task classification`" * (count == 1)
        return [error._replace(help=help)] if error else []

    def for_network(self, network: Network) -> Self:
        return self

    def encode(self, data: DatasetInfo) -> Targets:
        return value_targets(data, self.classes)

    def for_training(self, feeding: Feeding) -> Self:
        targets = feeding.dataset.train.targets
        deviation = np.where(np.ptp(targets, axis=0), targets.std(axis=0), 1e-6)
        return replace(self, mean=tuple(targets.mean(axis=0).tolist()), deviation=tuple(deviation.tolist()))

    @property
    def tallies(self) -> int:
        return 4 * len(self.classes)

    def _tallies(self, ops: Any, errors: Any, targets: Any) -> Any:
        """Both are standardised."""
        return ops.concatenate([ops.abs(errors), errors * errors, targets, targets * targets], axis=1)

    def measure(self, ops: Any, outputs: Any, targets: Any, from_logits: bool, smoothing: float) -> Measures:
        mean, deviation = (np.array(each, np.float32) for each in (self.mean, self.deviation))
        targets = ops.cast(targets, "float32")
        errors = (outputs - targets) / deviation
        loss = ops.mean(errors * errors, axis=1)
        return Measures(loss, loss, self._tallies(ops, errors, (targets - mean) / deviation))

    def _by_column(self, tallies: Array) -> dict[Metric, Array]:
        absolute, squared, mean, square = np.split(tallies, 4, axis=-1)
        variance, deviation = square - mean**2, np.array(self.deviation)
        return {
            MAE: absolute * deviation,
            RMSE: np.sqrt(squared.clip(0)) * deviation,
            R2: ratio(variance - squared, np.where(variance > 1e-6, variance, 0)),
        }

    def figures(self, tallies: Array) -> Sequence[Array]:
        return [self._by_column(tallies)[metric].mean(axis=-1) for metric in self.metrics]

    def solve_head(self, views: Sequence[Array], targets: Array, weights: Array, units: int) -> Linear:
        wanted = (targets - self.mean) / self.deviation
        return fit_ridge(views, wanted, weights, lambda outputs: float(np.square(outputs - wanted).mean()))

    def decode(
        self,
        outputs: Iterable[Array],
        names: Sequence[str],
        top: int,
        unreadable: Mapping[str, str],
        notes: Sequence[str],
    ) -> Estimates:
        # By way of text, float32's 0.1 stays 0.1.
        rows = [tuple(map(float, map(str, row))) for batch in outputs for row in batch]
        return Estimates(map(Estimate, names, rows), ("path", *self.classes), unreadable, notes)

    @property
    def _form(self) -> Form:
        bounds = (0, inf) if self.metrics[0] == MAE else (-inf, 1)
        return Form(self.test_metrics, "column", {each.short_name: each for each in (R2, MAE, RMSE)}, bounds)

    def score(self, outputs: Iterable[Array], split: Split) -> TalliedScores:
        answers, targets = np.concatenate(list(outputs)).astype(np.float64), split.targets
        errors = (answers - targets) / self.deviation
        tallies = self._tallies(np, errors, (targets - self.mean) / self.deviation)
        columns = self._by_column(tallies.mean(axis=0))
        constant = np.abs(targets - np.median(targets, axis=0)).mean()
        values = {metric.name: float(own.mean()) for metric, own in columns.items()} | {
            "loss": float(np.square(errors).mean()),
            "baseline": float(constant) if self.metrics[0] == MAE else 0.0,
            "per_column": parts(self.classes, **{metric.name: own for metric, own in columns.items()}),
        }
        each = Samples(tallies, lambda means: self.figures(means)[0], split.target_keys, answers)
        return TalliedScores.of(self._form, values, each, split)

    def read_scores(self, saved: Mapping[str, Any]) -> TalliedScores:
        return TalliedScores(self._form, saved)

    def findings(self, run: RunSummary) -> Findings:
        from cnnspec.tasks.regression.findings import findings

        return findings(run, self.classes, np.array(self.deviation))
