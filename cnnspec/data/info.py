"""A first look at data: its classes, counts and shape, without decoding it."""

import difflib
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from cnnspec.data.images.reading import usual_shape
from cnnspec.data.readers.arrays import read_arrays
from cnnspec.data.readers.discovery import read_path
from cnnspec.data.readers.named import CLASS_NAMES, Download, named_set, read_named
from cnnspec.data.resize import layout_of
from cnnspec.data.samples import SPLITS, Array, ImageFiles, RawDataset, Samples, SplitName
from cnnspec.errors import DataError
from cnnspec.shapes import Shape
from cnnspec.tasks.classification.labels import (
    class_numbers,
    distinct_labels,
    in_order,
    is_number,
    match_classes,
)
from cnnspec.text import counted, listed


@dataclass(frozen=True, eq=False)
class DatasetInfo:
    name: str
    classes: tuple[str, ...]
    samples: Mapping[SplitName, Samples]
    """The labelled splits that the data brings; data with no splits is all `train`."""
    labels: Mapping[SplitName, Array]
    columns: Mapping[SplitName, Mapping[str, Sequence[str]]]
    """What else the data says of each sample, by heading."""
    notes: tuple[str, ...]
    missing: Mapping[str, str]

    @property
    def counts(self) -> dict[SplitName, int]:
        """Samples in each of the data's own splits, unreadable files included."""
        return {split: len(samples) for split, samples in self.samples.items()}

    @cached_property
    def shape(self) -> Shape:
        """The input shape that suits the data."""
        first = next(iter(self.samples.values()))
        return usual_shape(first) if isinstance(first, ImageFiles) else layout_of(first.shape).shape


def find(source: Any, download: Download | None = None) -> tuple[str, RawDataset]:
    """Reads a name, a path or arrays, and says what to call them."""
    if not isinstance(source, str | os.PathLike):
        return "arrays", read_arrays(source)
    if name := named_set(source):
        return name, read_named(name, download)
    path = Path(source).expanduser()
    if source != "" and path.exists():
        # A folder called like a named set must not be mistaken for it later.
        return f"./{path}" if str(path) in CLASS_NAMES else str(path), read_path(path)
    close = difflib.get_close_matches(str(source).lower(), CLASS_NAMES, n=1)
    hint = f"did you mean `{close[0]}`?" if close else f"the named sets are {', '.join(CLASS_NAMES)}"
    raise DataError(f"there is no file, folder or data set called `{source}`; {hint}")


def survey(source: Any, *, download: Download | None = None) -> DatasetInfo:
    """Looks at a named set, a path, or arrays.

    Arrays are `(x, y)`, `((x_train, y_train), (x_test, y_test))`, or a dict with Keras's keys.
    """
    name, found = find(source, download)
    notes = list(found.notes)
    samples: dict[SplitName, Samples] = {}
    written: dict[SplitName, Array] = {}
    for split in SPLITS:
        part = found.parts.get(split)
        if part is None or not len(part.samples):
            continue
        if part.labels is None:
            notes.append(
                f"The {split} split ({counted(len(part.samples), 'sample')}) has no labels, so it is left "
                "out of scoring; `cnnspec predict` can label it."
            )
        else:
            samples[split], written[split] = part.samples, part.labels
    if not samples:
        raise DataError(" ".join([f"{name} has no labelled samples.", *found.notes]))
    if name in CLASS_NAMES:
        classes = CLASS_NAMES[name]
        labels = {split: numbers.astype(np.int32) for split, numbers in written.items()}
    else:
        classes = _classes(written)
        labels = {split: class_numbers(each, classes) for split, each in written.items()}
    columns = {split: found.parts[split].columns for split in samples}
    return DatasetInfo(name, classes, samples, labels, columns, tuple(notes), found.missing)


def _classes(written: Mapping[SplitName, Array]) -> tuple[str, ...]:
    (first, own), *others = ((split, distinct_labels(labels)) for split, labels in written.items())
    classes = in_order(own)
    for split, names in others:
        known = match_classes(names, classes)
        unknown = [name for name in names if name not in known]
        # A small sample of numbered classes may lack one by chance; a name that differs is a mistake.
        if unknown and not (known and all(map(is_number, [*classes, *unknown]))):
            raise DataError(
                f"the {split} split has classes that the {first} split lacks: {listed(unknown)}. "
                f"Classes match by name, and those of the {first} split are {listed(classes, 10)}"
            )
        classes = in_order([*classes, *unknown])
    return classes
