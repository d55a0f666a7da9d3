"""The samples that an int8 model is calibrated and scored on. The test split is never among them."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from cnnspec.artifacts.card import ModelCard
from cnnspec.compiler.resolve import stored_settings
from cnnspec.data.dataset import load
from cnnspec.data.info import survey
from cnnspec.data.samples import Array, Progress
from cnnspec.data.splits.split import Split
from cnnspec.errors import UsageError
from cnnspec.runtime.named_download import download

_CALIBRATED, _CHECKED, _VALIDATED = 200, 400, 10_000
_MOST_VALUES = 64_000_000


@dataclass(frozen=True)
class CalibrationData:
    samples: Array
    """Training samples, as the model takes them."""
    train: Split
    """More of them to score, since a small validation split hides a loss of one point."""
    validation: Split | None
    is_the_runs: bool


def _some(split: Split, count: int, last: bool = False) -> Split:
    """The samples' hashes are in no order, so those at either end are a fair choice."""
    order = np.argsort(split.keys)
    return split.subset(np.sort(order[-count:] if last else order[:count]))


def calibration_data(card: ModelCard, source: Any, progress: Progress | None) -> CalibrationData:
    """With the splits that the run had, if this is its data."""
    if source is None:
        raise UsageError("int8 is calibrated on the training data; say where that is with `--data`")
    settings, found = stored_settings(card.spec), survey(source, card.stated, download=download)
    dataset = load(
        found,
        card.task.encode(found),
        card.input_shape,
        encoding=card.encoding,
        validation=settings.validation,
        seed=settings.seed or 0,
        group=settings.group,
        value_range=settings.value_range,
        format_1=card.format == 1,
        progress=progress,
    )
    train, validation = (each and card.task.as_scored(each) for each in (dataset.train, dataset.validation))
    assert train
    chosen = _some(train, min(_CALIBRATED, max(8, _MOST_VALUES // int(np.prod(card.input_shape)))))
    return CalibrationData(
        chosen.take(np.argsort(chosen.keys)).astype(np.float32),
        _some(train, _CHECKED, last=True),
        validation and _some(validation, _VALIDATED),
        dataset.fingerprint == card.data_fingerprint,
    )
