"""Scores whose first metric is a function of sums over the samples, as F1 and IoU are.

The jackknife gives each sample its share of such a metric. The interval and the paired test use those.
"""

from __future__ import annotations

import csv
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple, TextIO

import numpy as np

from cnnspec.data.samples import Array
from cnnspec.tasks.metric import Metric
from cnnspec.text import inert, printable

if TYPE_CHECKING:
    from rich.table import Table

    from cnnspec.data.splits.split import Split

_CHUNK_VALUES = 1 << 20


class Form(NamedTuple):
    """How a task's scores are laid out."""

    metrics: Sequence[Metric]
    part: str = ""
    """What it also scores one by one: `class`, `tag` or `column`."""
    columns: Mapping[str, Metric | None] = {}
    """The figures of each part, by their headings; None for a count. The first ranks the parts."""
    bounds: tuple[float, float] = (0, 1)
    """Of the first metric."""

    @property
    def key(self) -> str:
        return "per_column" if self.part == "column" else "per_class"


@dataclass(frozen=True, eq=False)
class Samples:
    """What is kept of each sample, until the scores are written to a file."""

    tallies: Array
    figure: Callable[[Array], Array]
    """The first metric, from means of the tallies."""
    truths: Array
    shown: Any = None
    """For the report."""

    def shares(self) -> Array:
        """Their mean is the metric."""
        count, total = len(self.tallies), self.tallies.sum(axis=0, dtype=np.float64)
        whole, step = self.figure(total / count), max(1, _CHUNK_VALUES // len(total))
        if count == 1:
            return np.array([whole])
        parts = (self.tallies[start : start + step] for start in range(0, count, step))
        without = np.concatenate([self.figure((total - part) / (count - 1)) for part in parts])
        return np.asarray(whole + (count - 1) * (without.mean() - without))


@dataclass(frozen=True, eq=False)
class TalliedScores:
    """Each metric is an attribute too, as are `loss`, `baseline`, and `per_class` or `per_column`."""

    form: Form
    values: Mapping[str, Any]
    """As JSON has them."""
    each: Samples | None = field(default=None, repr=False)

    @classmethod
    def of(cls, form: Form, values: Mapping[str, Any], each: Samples, split: Split) -> TalliedScores:
        """Samples of one group count as one in the interval."""
        shares, (lowest, highest) = each.shares(), form.bounds
        sums = np.bincount(np.unique(split.groups, return_inverse=True)[1], shares - shares.mean())
        sums = sums if len(sums) > 1 else shares - shares.mean()
        free = max(len(sums) - 1, 1)
        student = 1.96 + 2.4 / free + 3 / free**2 + 5.3 / free**3
        half = student * np.sqrt(np.square(sums).sum() * len(sums) / free) / len(shares)
        interval = np.clip([shares.mean() - half, shares.mean() + half], lowest, highest).tolist()
        return cls(form, {**values, "samples": len(shares), "interval": interval}, each)

    def __getattr__(self, name: str) -> Any:
        if name in (values := object.__getattribute__(self, "values")):
            return values[name]
        raise AttributeError(f"these scores have no {name!r}; they have {', '.join(values)}")

    @property
    def samples(self) -> int:
        return int(self.values["samples"])

    @property
    def interval(self) -> tuple[float, float]:
        return tuple(self.values["interval"])

    def to_json(self) -> dict[str, Any]:
        return dict(self.values)

    def shown(self, metric: Metric, digits: int = 1) -> str:
        return metric.format(self.values[metric.name], digits)

    def summary(self) -> str:
        first, *others = self.form.metrics
        low, high = map(first.format, self.interval)
        rest = "".join(f", {metric.short_name} {self.shown(metric)}" for metric in others)
        baseline = first.format(self.baseline)
        return f"{first.short_name} {self.shown(first, 2)} (95%: {low} to {high}; baseline {baseline}){rest}"

    def highlights(self) -> dict[str, str]:
        first = self.form.metrics[0]
        own = {f"test {metric.short_name}": self.shown(metric) for metric in self.form.metrics}
        return own | {f"baseline {first.short_name}": first.format(self.baseline)}

    def score_of(self, chosen: Array) -> float:
        assert self.each
        return float(self.each.figure(self.each.tallies[chosen].mean(axis=0, dtype=np.float64)))

    def by_sample(self) -> tuple[Array, Array]:
        assert self.each
        return self.each.truths, self.each.shares()

    def weakest(self, most: int | None = None) -> list[dict[str, Any]]:
        """The parts, with those last that the samples lack."""
        first = next(iter(self.form.columns.values()), None)
        rows = self.values.get(self.form.key, ())
        return sorted(rows, key=lambda row: (not row.get("support", 1), row[first.name] if first else 0))[
            :most
        ]

    def cells(self, row: Mapping[str, Any]) -> list[str]:
        return [
            f"{row['support']:,}"
            if metric is None
            else metric.format(row[metric.name])
            if row.get("support", 1)
            else "-"
            for metric in self.form.columns.values()
        ]

    def table(self, most: int | None = None) -> Table | str:
        from rich import box  # Predicting does without rich.
        from rich.table import Table
        from rich.text import Text

        if not (rows := self.values.get(self.form.key)):
            return ""
        table = Table(
            self.form.part.capitalize(), box=box.SIMPLE_HEAD, pad_edge=False, caption_justify="left"
        )
        for heading in self.form.columns:
            table.add_column(heading, justify="right")
        if most is not None and len(rows) > most:
            table.caption, rows = f"The weakest {most} of {len(rows)}", self.weakest(most)
        for row in rows:
            table.add_row(Text(printable(row["name"])), *self.cells(row))
        return table

    def write_csv(self, file: TextIO) -> None:
        names = [metric.name for metric in self.form.metrics]
        rows = self.values.get(self.form.key) or [{name: self.values[name] for name in (*names, "samples")}]
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(self.form.part if key == "name" else key for key in rows[0])
        writer.writerows([inert(cell) for cell in row.values()] for row in rows)


def ratio(top: Array, bottom: Array) -> Array:
    """0 where it is undefined."""
    return np.asarray(top / np.where(bottom > 1e-12, bottom, np.inf))


def macro(top: Array, bottom: Array) -> Array:
    """The mean of the ratios along the last axis, over those that are defined."""
    return ratio(ratio(top, bottom).sum(axis=-1), (bottom > 1e-12).sum(axis=-1))


def parts(names: Sequence[str], **columns: Array) -> list[dict[str, Any]]:
    rows = zip(names, *(column.tolist() for column in columns.values()), strict=True)
    return [dict(zip(("name", *columns), row, strict=True)) for row in rows]
