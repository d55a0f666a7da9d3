"""A first look at data: its splits, labels and shape, without decoding it."""

import difflib
import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from cnnspec.data.images.reading import usual_shape
from cnnspec.data.maps import MapReader
from cnnspec.data.readers.arrays import read_arrays
from cnnspec.data.readers.discovery import read_path
from cnnspec.data.readers.named import CLASS_NAMES, Download, named_set, read_named
from cnnspec.data.readers.table import NoColumnError
from cnnspec.data.resize import layout_of
from cnnspec.data.samples import (
    SPLITS,
    Array,
    ImageFiles,
    RawDataset,
    RawSplit,
    Samples,
    SplitName,
    TargetSource,
)
from cnnspec.data.stated import FOLDERS, UNSTATED, Stated
from cnnspec.errors import DataError
from cnnspec.shapes import Shape
from cnnspec.text import counted

IMBALANCED = 3
"""The ratio of the largest class to the smallest from which imbalance is worth a word."""


class NoLabelsError(DataError):
    """Data has samples, but nothing to learn of them."""


class Targets(NamedTuple):
    """What a task makes of the labels, for each split."""

    values: Mapping[SplitName, Array]
    strata: Mapping[SplitName, Array]
    """A kind for each sample, from 0 up. Every split that is made gets its share of each."""
    classes: tuple[str, ...]
    notes: Sequence[str] = ()
    maps: MapReader | None = None
    """For targets that are maps. `values` then has each sample's place among them."""
    are_classes: bool = False
    """Whether the strata are the classes."""


@dataclass(frozen=True, eq=False)
class DatasetInfo:
    name: str
    splits: Mapping[SplitName, RawSplit]
    """The labelled splits that the data brings; data with no splits is all `train`."""
    class_names: tuple[str, ...]
    """What a named set's class numbers stand for."""
    notes: tuple[str, ...]
    missing: Mapping[str, str]
    source: TargetSource = "arrays"
    doubt: str = ""
    stated: Stated = UNSTATED
    reading: Mapping[str, str] = field(default_factory=dict)
    surveys: dict[str, Any] = field(default_factory=dict)
    """What tasks have found out by reading all the targets, which they do once."""

    @property
    def first(self) -> RawSplit:
        """The training split, if there is one."""
        return next(iter(self.splits.values()))

    @property
    def samples(self) -> dict[SplitName, Samples]:
        return {name: split.samples for name, split in self.splits.items()}

    @property
    def counts(self) -> dict[SplitName, int]:
        """Samples in each of the data's own splits, unreadable files included."""
        return {split: len(samples) for split, samples in self.samples.items()}

    @cached_property
    def shape(self) -> Shape:
        """The input shape that suits the data."""
        first = next(iter(self.samples.values()))
        return usual_shape(first) if isinstance(first, ImageFiles) else layout_of(first.shape).shape


def find(source: Any, download: Download | None = None, stated: Stated = UNSTATED) -> tuple[str, RawDataset]:
    """Reads a name, a path or arrays, and says what to call them."""
    if not isinstance(source, str | os.PathLike):
        return "arrays", read_arrays(source)
    if name := named_set(source):
        return name, read_named(name, download)
    path = Path(source).expanduser()
    if source != "" and path.exists():
        # A folder called like a named set must not be mistaken for it later.
        return f"./{path}" if str(path) in CLASS_NAMES else str(path), read_path(path, stated)
    close = difflib.get_close_matches(str(source).lower(), CLASS_NAMES, n=1)
    hint = f"did you mean `{close[0]}`?" if close else f"the named sets are {', '.join(CLASS_NAMES)}"
    raise DataError(f"there is no file, folder or data set called `{source}`; {hint}")


def _find_for_model(source: Any, download: Download | None, stated: Stated) -> tuple[str, RawDataset]:
    """Other data may lack the files and columns that were named for the training data."""
    plain = replace(stated, labels=None, sample=None, split=None)
    for each in dict.fromkeys([stated, plain]):
        try:
            return find(source, download, each)
        except NoColumnError as error:
            lacking = error
    # One column of labels may have another heading, but other numbers are not the ones that it learned.
    if len(stated.target) == 1:
        with suppress(DataError):
            name, found = find(source, download, replace(plain, target=()))
            if stated.task != "regression" or not any(part.headings for part in found.parts.values()):
                return name, found
    raise lacking


def survey(source: Any, stated: Stated = UNSTATED, *, download: Download | None = None) -> DatasetInfo:
    """Looks at a named set, a path, or arrays.

    Arrays are `(x, y)`, `((x_train, y_train), (x_test, y_test))`, or a dict with Keras's keys.
    """
    name, found = (
        _find_for_model(source, download, stated) if stated.is_trained else find(source, download, stated)
    )
    if stated.target and not stated.is_trained and found.source not in ("table", "masks", "pairs"):
        raise DataError(f"`target` names columns, but {name} has no table of labels")
    if stated.labels not in (None, FOLDERS) and not stated.is_trained and found.source == "arrays":
        raise DataError(f"`labels` names a file beside images, but {name} has arrays")
    notes, has_maps = list(found.notes), any(part.maps for part in found.parts.values())
    splits: dict[SplitName, RawSplit] = {}
    for split in SPLITS:
        part = found.parts.get(split)
        if part is None or not len(part.samples):
            continue
        if not part.has_targets and (has_maps or not stated.wants_maps):
            notes.append(
                f"The {split} split ({counted(len(part.samples), 'sample')}) has no labels, so it is left "
                "out of scoring; `cnnspec predict` can label it."
            )
        else:
            splits[split] = part
    if not splits:
        raise NoLabelsError(found.doubt or " ".join([f"{name} has no labelled samples.", *found.notes]))
    named = CLASS_NAMES.get(name, ())
    return DatasetInfo(
        name, splits, named, tuple(notes), found.missing, found.source, found.doubt, stated, found.reading
    )


def map_targets(
    data: DatasetInfo, classes: tuple[str, ...], read: MapReader, notes: Sequence[str]
) -> Targets:
    places = {split: np.arange(count) for split, count in data.counts.items()}
    return Targets(places, {split: np.zeros_like(own) for split, own in places.items()}, classes, notes, read)
