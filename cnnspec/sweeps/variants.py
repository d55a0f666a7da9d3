"""How each variant of a sweep fared: the record, the ranking, and the tables made from them."""

import csv
import io
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from math import inf
from typing import Any, Literal

from rich import box
from rich.console import JustifyMethod
from rich.table import Table
from rich.text import Text

from cnnspec.tasks.metric import LOSS, Metric
from cnnspec.text import inert, printable

Status = Literal["finished", "training", "stopped", "failed", "dropped"]
_ORDER: tuple[Status, ...] = ("finished", "training", "stopped", "failed", "dropped")


@dataclass(eq=False)
class Variant:
    values: dict[str, str]
    metric: Metric = field(default=LOSS, repr=False)
    """What it is ranked by, on the validation data."""
    number: int = 0
    status: Status = "training"
    """`dropped` by the checker, `stopped` for trailing the others, or `failed` while training."""
    reason: str = ""
    params: int | None = None
    macs: int | None = None
    epochs: int = 0
    """How many its settings ask for."""
    history: list[dict[str, float]] = field(default_factory=list, repr=False)
    kept_epoch: int = 0
    """The epoch that it is ranked by: the one whose weights it keeps or, if unfinished, its best."""
    folds: dict[str, Any] | None = None
    """Its cross-validation, which it is then ranked by."""

    @property
    def kept(self) -> Mapping[str, float]:
        if self.folds:
            return {self.metric.validation_name: self.folds["mean"], "val_loss": self.folds["loss"]}
        return self.history[self.kept_epoch - 1] if self.kept_epoch else {}

    @property
    def score(self) -> float | None:
        return self.kept.get(self.metric.validation_name)

    @property
    def figures(self) -> dict[str, float | None]:
        return {self.metric.validation_name: self.score, "val_loss": self.kept.get("val_loss")}

    def __getattr__(self, name: str) -> float | None:
        """Its validation figures are attributes, such as `val_loss`."""
        if name.startswith("val_") and name in self.figures:
            return self.figures[name]
        raise AttributeError(f"a Variant has no attribute {name!r}")

    def merit(self, row: Mapping[str, float]) -> tuple[float, float]:
        return self.metric.sign * row[self.metric.validation_name], -row["val_loss"]

    def to_json(self) -> dict[str, Any]:
        return {name: value for name, value in asdict(self).items() if name != "metric"}

    @property
    def seconds(self) -> float:
        return round(sum(row["seconds"] for row in self.history), 3)

    @property
    def epochs_trained(self) -> int:
        return len(self.history)

    def epochs_at(self, share: float) -> int:
        return max(1, round(self.epochs * share))

    def has_passed(self, share: float) -> bool:
        return self.epochs_trained >= self.epochs_at(share)

    def standing(self, share: float) -> tuple[float, float]:
        """Its best validation figures within that share of its epochs, whatever it has done since."""
        return max(map(self.merit, self.history[: self.epochs_at(share)]))

    def label(self, names: Iterable[str]) -> str:
        return printable(" ".join(f"{name}={self.values[name]}" for name in names))


def ranked(variants: Iterable[Variant]) -> list[Variant]:
    """Best first. Scores compare only after equal shares of training, so those that got further lead."""

    def place(variant: Variant) -> tuple[float, ...]:
        reached = variant.epochs_trained / variant.epochs if variant.status == "stopped" else 0
        figures = [-each for each in variant.merit(variant.kept)] if variant.kept else [inf, 0]
        return _ORDER.index(variant.status), -reached, *figures, variant.number

    return sorted(variants, key=place)


def ranking_rows(trained: Sequence[Variant], names: Sequence[str]) -> list[list[str]]:
    """The headings, then a row for each variant."""
    metric = trained[0].metric
    return [
        [
            "rank",
            *names,
            f"{'folds' if trained[0].folds else 'val'} {metric.short_name}",
            "params",
            "MACs",
            "time",
            "epochs",
            "status",
        ]
    ] + [
        [
            str(rank),
            *(printable(variant.values[name]) for name in names),
            ""
            if variant.score is None
            else metric.format(variant.score, 2)
            + (f" ± {metric.format(variant.folds['std'])}" if variant.folds else ""),
            f"{variant.params:,}",
            f"{variant.macs:,}",
            f"{variant.seconds:.1f} s",
            f"{variant.epochs_trained}/{variant.epochs}",
            variant.status,
        ]
        for rank, variant in enumerate(trained, 1)
    ]


def ranking_table(ranking: Sequence[Variant], names: Sequence[str], width: int) -> Table:
    trained = [variant for variant in ranking if variant.status != "dropped"]
    rows = ranking_rows(trained, names)
    if sum(max(map(len, column)) + 2 for column in zip(*rows, strict=True)) > width:
        # The values share one column that wraps, so that no figure is broken.
        for row, label in zip(rows, ["variant", *(variant.label(names) for variant in trained)], strict=True):
            row[1 : len(names) + 1] = [label]
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, padding=(0, 1, 0, 0))
    for place, heading in enumerate(rows[0]):
        is_value = 0 < place < len(rows[0]) - 6
        justify: JustifyMethod = "left" if is_value or heading == "status" else "right"
        table.add_column(Text(heading), justify=justify, no_wrap=not is_value, overflow="fold")
    for variant, row in zip(trained, rows[1:], strict=True):
        style = "bold green" if variant is trained[0] else "" if variant.status == "finished" else "dim"
        table.add_row(*map(Text, row), style=style)
    return table


def results_csv(ranking: Sequence[Variant], names: Sequence[str]) -> str:
    columns = [*ranking[0].figures, "params", "macs", "seconds", "epochs_trained", "status", "reason"]
    rows = [
        [
            None if each.status == "dropped" else rank,
            each.number,
            *(each.values[name] for name in names),
            *(getattr(each, column) for column in columns),
        ]
        for rank, each in enumerate(ranking, 1)
    ]
    return _csv(["rank", "variant"], names, columns, rows)


def curves_csv(ranking: Sequence[Variant], names: Sequence[str]) -> str:
    columns = list(ranking[0].history[0])
    rows = [
        [each.number, *(each.values[name] for name in names), *(row[column] for column in columns)]
        for each in ranking
        for row in each.history
    ]
    return _csv(["variant"], names, columns, rows)


def _csv(
    before: Sequence[str], names: Sequence[str], after: Sequence[str], rows: Iterable[Iterable[object]]
) -> str:
    own = [f"set_{name}" if name in (*before, *after) else name for name in names]
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(
        map(inert, row) for row in ([*before, *own, *after], *rows)
    )
    return text.getvalue()
