"""What `check --data` says about the data."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from rich import box
from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from cnnspec.compiler.settings.values import TrainSettings
from cnnspec.data.decoding import decode, encoding_for
from cnnspec.data.info import IMBALANCED, DatasetInfo
from cnnspec.data.samples import Progress, RawSplit
from cnnspec.data.splits.groups import grouped, shared_samples, without_leaks
from cnnspec.data.splits.split import Split
from cnnspec.shapes import Shape, format_shape
from cnnspec.tasks.base import Task
from cnnspec.text import amount, counted, printable, shortened

_MOST_ROWS, _SHOWN_ROWS = 20, 3


def data_summary(
    survey: DatasetInfo,
    task: Task,
    shape: Shape | None,
    settings: TrainSettings,
    progress: Progress | None = None,
) -> dict[str, Any]:
    """Reads all of the data as training would, and describes it as JSON.

    Data that cannot be fitted to the input `shape` raises DataError. Decoded images are cached for `train`.
    """
    encoding, targets = (
        encoding_for(survey, shape or survey.shape, settings.fit or "stretch", settings.layout),
        task.encode(survey),
    )
    decoded = decode(survey, encoding, targets, progress, settle_scale=True, value_range=settings.value_range)
    found = grouped(decoded.splits, survey, settings.group)
    splits = found.splits
    counts = {name: task.counts(split) for name, split in splits.items()}
    training = next(iter(counts.values()))
    imbalance = float(training.max() / training[training > 0].min()) if training.any() else 1.0
    notes = [*decoded.notes, *without_leaks(found).notes]
    if empty := [name for name, count in zip(task.classes, training, strict=False) if not count]:
        notes.append(f"No readable training samples in: {printable(', '.join(empty))}.")
    if imbalance >= IMBALANCED and task.has_classes:
        notes.append(
            f"The classes are imbalanced: the largest has {imbalance:.1f} times the samples of the smallest. "
            "`train { class_weight balanced }` makes them count equally."
        )
    values = next(iter(splits.values())).targets
    columns = zip(task.classes, values.T, strict=True) if values.dtype.kind == "f" else ()
    sizes = {format_shape(survey.shape): sum(map(len, splits.values()))}
    if files := [s.stored.sizes[s.positions] for s in splits.values() if s.stored.sizes is not None]:
        distinct, totals = np.unique(np.concatenate(files), axis=0, return_counts=True)
        sizes = {
            format_shape(distinct[i].tolist()): int(totals[i]) for i in np.argsort(-totals, kind="stable")
        }
    return {
        "name": survey.name,
        "task": task.name,
        "description": task.description,
        "shape": list(survey.shape),
        "classes": list(task.classes),
        "samples": {name: len(split) for name, split in splits.items()},
        "class_counts": {
            name: dict(zip(task.classes, c.tolist(), strict=False)) for name, c in counts.items()
        },
        "values": {
            name: {"lowest": float(own.min()), "median": float(np.median(own)), "highest": float(own.max())}
            for name, own in columns
        },
        "sizes": sizes,
        "value_range": decoded.encoding.peak,
        "group": found.column,
        "reading": {
            "sample": survey.reading.get("sample", "each row"),
            "target": survey.reading.get("target", "its label")
            if task.name != "image" or survey.first.maps
            else "the sample itself",
            "split": survey.reading.get(
                "split", "the data's own" if len(splits) > 1 else "none; cnnspec makes them"
            ),
            "group": f"the column `{found.column}`, and copies" if found.column else "only copies",
        },
        "rows": [
            row
            for name, split in splits.items()
            for row in _rows(survey.splits[name], name, split, found.column)
        ],
        "imbalance": imbalance,
        "unreadable": [{"path": path, "reason": reason} for path, reason in decoded.unreadable.items()],
        "shared": [
            {"splits": list(pair), "samples": [splits[pair[1]].name(index) for index in indices]}
            for pair, indices in shared_samples(splits).items()
        ],
        "notes": notes,
    }


def _rows(raw: RawSplit, name: str, split: Split, column: str | None) -> Iterator[dict[str, str]]:
    """A few from all over the split."""
    for index in np.unique(split.positions[np.linspace(0, len(split) - 1, _SHOWN_ROWS).astype(int)]).tolist():
        group = raw.columns[column][index] if column and column in raw.columns else ""
        yield {
            "sample": raw.samples.name(index),
            "target": raw.target_in_words(index),
            "split": name,
            "group": group,
        }


def _reading(summary: Mapping[str, Any]) -> RenderableType:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    for heading, how in summary["reading"].items():
        table.add_column(
            Text.assemble(heading.capitalize(), (f"\n{printable(how)}", "not bold dim")),
            overflow="fold",
            vertical="top",
        )
    for row in summary["rows"]:
        table.add_row(*(Text(shortened(printable(cell), 80)) for cell in row.values()))
    return table


def _table(summary: Mapping[str, Any]) -> RenderableType:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, caption_justify="left")
    if summary["values"]:
        table.add_column("Column")
        for heading in ("Lowest", "Median", "Highest"):
            table.add_column(heading, justify="right")
        for name, own in summary["values"].items():
            table.add_row(Text(printable(name)), *map(amount, own.values()))
        return table
    classes, counts, are_pixels = (
        summary["classes"],
        summary["class_counts"],
        summary["task"] == "segmentation",
    )
    table.show_footer = True
    table.add_column(
        "Tag" if summary["task"] == "multilabel" else "Class", "samples" if are_pixels else "all"
    )
    for split, total in summary["samples"].items():
        table.add_column(split.capitalize(), f"{total:,}", justify="right")
    if len(classes) > _MOST_ROWS:
        table.caption = f"The {_MOST_ROWS // 2} largest and smallest classes"
        by_size = sorted(classes, key=next(iter(counts.values())).get, reverse=True)
        classes = by_size[: _MOST_ROWS // 2] + by_size[-_MOST_ROWS // 2 :]
    for name in classes:
        shares = (f"{each[name] / max(sum(each.values()), 1):.2%}" for each in counts.values())
        table.add_row(
            Text(printable(name)),
            *(shares if are_pixels else (f"{each[name]:,}" for each in counts.values())),
        )
    return table if classes else ""


def data_table(summary: Mapping[str, Any]) -> RenderableType:
    """What `data_summary` gave, for a terminal."""
    sizes = [f"{size} ({count:,})" for size, count in summary["sizes"].items()]
    samples, joint = (
        counted(sum(summary["samples"].values()), "sample"),
        " in" if summary["task"] == "classification" else ";",
    )
    heading = f"Data {printable(summary['name'])}: {samples}{joint} {summary['description']}"
    rest = f" and {len(sizes) - 3:,} more" if len(sizes) > 3 else ""
    notes = (Text.assemble(("note: ", "bold yellow"), note) for note in summary["notes"])
    return Group(
        Text(heading, "bold"),
        Text(f"Sizes: {', '.join(sizes[:3])}{rest}"),
        _reading(summary),
        _table(summary),
        *notes,
    )
