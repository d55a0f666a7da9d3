"""Labels as people write them, to class names and class numbers."""

import re
from collections.abc import Iterable, Sequence

import numpy as np

from cnnspec.data.info import DatasetInfo, Targets
from cnnspec.data.names import match_classes
from cnnspec.data.samples import Array, SplitName
from cnnspec.errors import DataError
from cnnspec.text import listed, printable

MAX_CLASSES = 10_000


def flat_labels(labels: Array, origin: str) -> Array:
    """One whole number or one text a sample, from (N,), (N, 1) or one-hot rows."""
    if labels.ndim == 2 and labels.shape[1] == 1:
        labels = labels[:, 0]
    if labels.dtype.kind == "O" and all(isinstance(label, str | int) for label in labels.flat):
        labels = labels.astype(str)
    if labels.ndim == 1 and labels.dtype.kind == "S":
        return np.char.decode(labels, "utf-8", "replace")
    if labels.ndim == 1 and labels.dtype.kind in "UTb":
        return np.array(labels.tolist(), str)
    if labels.ndim not in (1, 2) or labels.dtype.kind not in "buif":
        raise DataError(
            f"{origin} has shape {labels.shape} and type {labels.dtype}; "
            "it needs one label a sample: a whole number, a text or a one-hot row"
        )
    if labels.ndim == 2:
        one_hot = ((labels == 1).sum(axis=1) == 1) & ((labels != 0).sum(axis=1) == 1)
        if not one_hot.all():
            row = int(np.argmin(one_hot))
            raise DataError(
                f"{origin} is not one-hot: row {row} marks {np.count_nonzero(labels[row])} classes. "
                "Give each sample exactly one class; for several, say `--task multilabel`"
            )
        return np.asarray(labels.argmax(axis=1))
    whole = np.isfinite(labels) & (labels == np.round(labels))
    if not whole.all():
        row = int(np.argmin(whole))
        raise DataError(f"{origin}[{row}] is {labels[row]}, which is not a class: use whole numbers or text")
    return labels.astype(np.int64)


def is_number(label: str) -> bool:
    return re.fullmatch(r"[-+]?[0-9]{1,18}", label) is not None


def in_order(names: Iterable[str]) -> tuple[str, ...]:
    """Numbers by value and anything else as Keras sorts class folders."""
    distinct = sorted(set(names))
    if len(distinct) > MAX_CLASSES:
        raise DataError(
            f"the data has {len(distinct):,} different labels ({listed(distinct, 3)}), past the limit of "
            f"{MAX_CLASSES:,} classes; are they ids or measurements?"
        )
    return tuple(sorted(distinct, key=int) if all(map(is_number, distinct)) else distinct)


def _distinct(data: DatasetInfo, split: SplitName) -> tuple[list[str], Array]:
    """The split's different labels, and each sample's place among them."""
    raw = data.splits[split]
    if raw.labels is None or raw.against_classes:
        raise DataError(raw.against_classes or f"{data.name} has a map for each sample, not a class")
    if len(raw.headings) > 1:
        raise DataError(f"{raw.labels_origin} has the columns {listed(raw.headings)}, not one class a sample")
    distinct, places = np.unique(flat_labels(raw.labels, raw.labels_origin), return_inverse=True)
    return [str(label) for label in distinct.tolist()], places


def classes_of(data: DatasetInfo) -> tuple[str, ...]:
    if data.class_names:
        return data.class_names
    (first, own), *others = ((split, _distinct(data, split)[0]) for split in data.splits)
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


def class_targets(data: DatasetInfo, classes: tuple[str, ...]) -> Targets:
    """Each sample's place among `classes`, which may be a trained model's and not the data's own."""
    own = classes_of(data)
    renumbered, notes = _renumbering(own, classes)
    numbers = {}
    for split in data.splits:
        names, places = _distinct(data, split)
        matched = {name: int(name) for name in names} if data.class_names else match_classes(names, own)
        numbers[split] = renumbered[[matched[name] for name in names]][places]
    return Targets(numbers, numbers, classes, notes, are_classes=True)


def _renumbering(own: Sequence[str], classes: Sequence[str]) -> tuple[Array, list[str]]:
    places = match_classes(own, classes)
    if len(places) == len(own):
        return np.array([places[name] for name in own], np.int32), []
    # Only the full run 0..N-1 is safe to read as places: labels that start at 1 would all be off by one.
    if list(own) == [str(number) for number in range(len(classes))] and not any(map(is_number, classes)):
        note = f"The labels are numbers, read in the model's order of classes: 0 is {printable(classes[0])}."
        return np.arange(len(classes), dtype=np.int32), [note]
    unknown = (name for name in own if name not in places)
    raise DataError(
        f"the data has classes that the model does not know: {listed(unknown)}. "
        f"Classes match by name, and the model's are {listed(classes, 10)}"
    )
