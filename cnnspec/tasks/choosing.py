"""Which tasks some data may be for. Where there are several, the network's ending decides."""

import re
from contextlib import suppress

import numpy as np

from cnnspec.data.info import DatasetInfo
from cnnspec.data.numbers import amounts, is_amount
from cnnspec.data.samples import Array, ArraySamples, RawSplit, words_of
from cnnspec.errors import DataError
from cnnspec.tasks.multilabel.tags import cells_of, flags_of, separator_of
from cnnspec.tasks.segmentation.reading import looks_like_masks

_FEW_VALUES = 20
_OF_CLASSES = {
    "class",
    "classes",
    "category",
    "id",
    "breed",
    "species",
    "digit",
    "character",
    "code",
    "cluster",
}
_NEUTRAL = {"label", "labels", "target", "y"}


def likely_tasks(data: DatasetInfo) -> list[str]:
    """The likeliest first."""
    raw = data.first
    if data.stated.task:
        return [data.stated.task]
    if raw.maps is not None:
        if data.source == "masks":
            return ["segmentation", "image"]
        tasks = ["segmentation", "image"][:: 1 if looks_like_masks(raw, data.source == "pairs") else -1]
        return [*tasks, *["regression"] * isinstance(raw.maps, ArraySamples)]
    if raw.labels is None:
        return ["image"]
    # A network that gives its input back needs no labels.
    return [*_by_labels(data, raw, raw.labels), "image"]


def _by_labels(data: DatasetInfo, raw: RawSplit, labels: Array) -> list[str]:
    if data.class_names or data.source == "folders":
        return ["classification"]
    if (cells := cells_of(raw)) is None:
        along_signals = ["segmentation"] * (data.source == "arrays")
        if (flags := flags_of(raw)) is None:
            return ["regression", *along_signals]
        is_one_hot = not raw.headings and (flags.sum(axis=1) == 1).all()
        return ["classification" if is_one_hot else "multilabel", *along_signals]
    distinct = {cell for split in data.splits.values() for cell in cells_of(split) or ()}
    evidence = "none" if labels.dtype.kind in "buif" else separator_of(distinct)[1]
    as_tags = ["multilabel"] * (evidence != "none")
    if labels.dtype.kind in "uif":
        return _by_numbers(labels.ravel().astype(np.float64), raw)
    # One slip among many numbers must not turn them all into classes.
    numbers = [cell for cell in distinct if is_amount(cell) and not re.match(r"0\d", cell)]
    if len(numbers) == len(distinct - {""}) or len(numbers) > max(_FEW_VALUES, 0.8 * len(distinct)):
        with suppress(DataError):
            known = set(numbers)
            return [*_by_numbers(amounts([cell for cell in cells if cell in known], str), raw), *as_tags]
        return ["regression", *as_tags]
    return as_tags if evidence == "plain" else ["classification", *as_tags]


def _by_numbers(values: Array, raw: RawSplit) -> list[str]:
    distinct, words = np.unique(values), {word for heading in raw.headings for word in words_of(heading)}
    if len(distinct) == 2 and (raw.headings or (distinct == np.rint(distinct)).all()):
        return ["classification"]
    if not np.isfinite(distinct).all() or (distinct != np.rint(distinct)).any():
        # A few sizes or doses in a table may well be meant as classes.
        return ["regression", *["classification"] * (len(distinct) <= _FEW_VALUES and bool(raw.headings))]
    if len(distinct) <= _FEW_VALUES or words & _OF_CLASSES:
        return ["classification", "regression"]
    is_scattered = np.ptp(distinct) > 3 * len(distinct)
    is_named = not words <= _NEUTRAL
    if is_scattered and (is_named or 10 * len(distinct) > len(values)):
        return ["regression"]
    return (
        ["regression", "classification"]
        if is_named or 2 * len(distinct) > len(values)
        else ["classification", "regression"]
    )
