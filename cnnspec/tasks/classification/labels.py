"""Labels as people write them, to class names and class numbers."""

import re
import unicodedata
from collections.abc import Iterable, Sequence

import numpy as np

from cnnspec.data.samples import Array
from cnnspec.errors import DataError
from cnnspec.text import listed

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
                "Multi-label data and soft labels cannot be used; give each sample exactly one class"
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


def match_classes(names: Iterable[str], classes: Sequence[str]) -> dict[str, int]:
    """Each name's place among `classes`: the same name, or else the only one that differs just in case."""

    def folded(name: str) -> str:
        return unicodedata.normalize("NFC", name).strip().casefold()

    exact = {name: index for index, name in enumerate(classes)}
    loose: dict[str, list[int]] = {}
    for name, index in exact.items():
        loose.setdefault(folded(name), []).append(index)
    matched = {}
    for name in names:
        candidates = [exact[name]] if name in exact else loose.get(folded(name), [])
        if len(candidates) == 1:
            matched[name] = candidates[0]
    return matched


def distinct_labels(labels: Array) -> list[str]:
    return [str(label) for label in np.unique(labels).tolist()]


def class_numbers(labels: Array, classes: Sequence[str]) -> Array:
    distinct, inverse = np.unique(labels, return_inverse=True)
    names = [str(label) for label in distinct.tolist()]
    places = match_classes(names, classes)
    return np.array([places[name] for name in names], np.int32)[inverse]
