"""A finished run as `report.html`, and as a piece of a notebook."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from math import prod
from pathlib import Path, PurePath
from typing import Any, NamedTuple

import numpy as np

from cnnspec.data.encoding.arrays import Encoding
from cnnspec.data.samples import Array
from cnnspec.data.splits.split import Split
from cnnspec.drawing.charts import Curve, line_chart
from cnnspec.drawing.html import render
from cnnspec.report.folding import with_backbones_folded
from cnnspec.report.pictures import (
    LARGE_SIDE,
    Picture,
    filter_picture,
    heat_picture,
    map_picture,
    mask_pictures,
    sample_picture,
)
from cnnspec.tasks.base import Scores, Task
from cnnspec.tasks.metric import LOSS
from cnnspec.tasks.run_summary import RunSummary
from cnnspec.text import counted

History = Sequence[Mapping[str, float]]
Explainer = Callable[[Sequence[int]], Sequence[Array]]
"""From test samples' indices to their heat, for the class that was predicted."""

_FILTERS = 32


class FirstLayer(NamedTuple):
    name: str
    filters: Array
    """(filters, *kernel, channels), or (units, inputs) for a dense layer."""
    maps: Array
    """(filters, *sides, 1), for one sample."""


@dataclass(frozen=True)
class Drawing:
    """The pictures that a page's templates ask for."""

    encoding: Encoding
    heat: Explainer | None

    def _values(self, split: Split, index: int) -> Array:
        return np.asarray(split.take([index])[0].reshape(self.encoding.picture_shape))

    def sample(self, split: Split, index: int) -> Picture:
        return sample_picture(self._values(split, index), self.encoding.peak, split.name(index))

    def heated(self, split: Split, indices: Sequence[int]) -> list[Picture]:
        return [
            heat_picture(self._values(split, index), self.encoding.peak, own, split.name(index))
            for index, own in zip(indices, self.heat(indices) if self.heat and indices else (), strict=False)
        ]

    def masks(self, split: Split, index: int, answer: Array, colours: Sequence[str]) -> list[Picture]:
        values, truth = self._values(split, index), split.take_targets([index])[0]
        return mask_pictures(values, self.encoding.peak, truth, answer, colours, split.name(index))

    def made(self, split: Split, index: int, answer: Array, white: float | None) -> list[Picture]:
        given = (self._values(split, index), self.encoding.peak)
        stack = {"input": given, "target": (split.take_targets([index])[0], white), "made": (answer, white)}
        return [
            sample_picture(*own, f"{split.name(index)}: {name}", LARGE_SIDE) for name, own in stack.items()
        ]


def run_page(
    task: Task, run: RunSummary, spec: str, first: FirstLayer | None, heat: Explainer | None = None
) -> str:
    """`first` is the first layer on training sample 0."""
    dataset, history = run.dataset, run.history
    shape = dataset.encoding.picture_shape
    seconds = sum(row["seconds"] for row in history)
    duration = f"{seconds:.1f} s" if seconds < 120 else f"{seconds / 60:,.1f} min"
    costs = {"parameters": f"{run.network.total_params:,}", f"for {counted(len(history), 'epoch')}": duration}
    if run.is_solved:  # Its time goes on the features, which no epoch counts.
        costs = {"parameters": costs["parameters"]}
    splits = {"training": dataset.train, "validation": dataset.validation, "test": dataset.test}
    filters, maps = _first_layer(first, shape) if first else ([], [])

    return render(
        "report/run.html",
        title=_title(run),
        task=task,
        run=run,
        findings=task.findings(run),
        figures=(run.scores.highlights() if run.scores else {}) | _folds(task, run.folds) | costs,
        charts=_charts(task, history, run.kept_epoch if run.kept_epoch < len(history) else None),
        epochs=_epoch_table(task, history),
        counts=", ".join(f"{len(split):,} {name}" for name, split in splits.items() if split),
        first=first,
        filters=filters,
        maps=maps,
        draw=Drawing(dataset.encoding, heat),
        drawn=with_backbones_folded(run.network),
        spec=spec,
    )


def run_notebook_html(
    task: Task, history: History, scores: Scores | None, spec: str, folder: Path | None
) -> str:
    charts = _charts(task, history)
    return render(
        "report/run_notebook.html", task=task, scores=scores, charts=charts, spec=spec, folder=folder
    )


def _title(run: RunSummary) -> str:
    name, data = PurePath(run.network.name).stem, PurePath(run.dataset.name).name or run.dataset.name
    # A spec that was written for the data is named after it, which says nothing of the network.
    if name[:1] == "<" or name == PurePath(data).stem:
        name = next((use.options.name for use in run.network.backbones), "A network")
    return f"{name} on {data}"


def _folds(task: Task, folds: Mapping[str, Any] | None) -> dict[str, str]:
    if not folds:
        return {}
    mean, deviation = (task.metrics[0].format(folds[key]) for key in ("mean", "std"))
    return {f"in {len(folds['scores'])} folds": f"{mean} ± {deviation}"}


def _charts(task: Task, history: History, marked: int | None = None) -> list[str]:
    charts = list[str]()
    if len(history) < 2:
        return charts
    for metric in (LOSS, *task.metrics):
        keys = {"training": metric.name, "validation": metric.validation_name}
        curves = [Curve.of(label, history, key) for label, key in keys.items() if key in history[0]]
        charts.append(line_chart(f"{metric.title} by epoch", curves, metric.is_share, marked))
    return charts


def _epoch_table(task: Task, history: History) -> list[list[str]]:
    """The headings, then a row for each epoch."""
    metrics = (LOSS, *task.metrics)
    columns = {m.name: m for m in metrics} | {
        m.validation_name: m for m in metrics if "val_loss" in history[0]
    }
    rows = (
        [f"{row['epoch']:g}", *(m.format(row[key], 2) for key, m in columns.items()), f"{row['seconds']:.1f}"]
        for row in history
    )
    return [[key.replace("_", ". ").capitalize() for key in ("epoch", *columns, "seconds")], *rows]


def _first_layer(first: FirstLayer, picture_shape: Sequence[int]) -> tuple[list[Picture], list[Picture]]:
    filters = first.filters[:_FILTERS]
    if filters.shape[1:] == (prod(picture_shape),):
        filters = filters.reshape(-1, *picture_shape)
    maps = {f"map {number}": each for number, each in enumerate(first.maps[:_FILTERS])}
    maps = {"every unit's output": first.maps} if first.maps.ndim == 2 else maps
    return (
        [filter_picture(each, f"filter {number}") for number, each in enumerate(filters)],
        [map_picture(each, name) for name, each in maps.items()],
    )
