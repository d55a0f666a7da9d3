"""Data ready to train on: decoded, fitted to the input, and split."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from xxhash import xxh3_128

from cnnspec.data.decoding import Decoded, decode, encoding_for, in_full
from cnnspec.data.encoding.arrays import Encoding
from cnnspec.data.info import DatasetInfo, Targets
from cnnspec.data.readers.group_column import NO_GROUPS
from cnnspec.data.resize import Fit
from cnnspec.data.samples import SPLITS, Progress, SplitName
from cnnspec.data.splits.dividing import divide, hold_out
from cnnspec.data.splits.groups import grouped, without_leaks
from cnnspec.data.splits.split import Split
from cnnspec.errors import DataError, UsageError
from cnnspec.shapes import Shape
from cnnspec.text import counted, listed, with_reasons

VALIDATION_SHARE = 0.1


@dataclass(frozen=True, eq=False)
class Dataset:
    name: str
    train: Split
    validation: Split | None
    test: Split | None
    classes: tuple[str, ...]
    encoding: Encoding
    fingerprint: str
    """Of the samples' content and labels; not of their path, the seed or the input shape."""
    held_out: bool
    """Whether the test split was taken from the training data."""
    group: str | None
    """The column whose groups the splits keep together, or `none` if not even near-copies are."""
    notes: tuple[str, ...]

    @property
    def shape(self) -> Shape:
        return self.encoding.shape

    @property
    def counts(self) -> dict[str, int]:
        return {split: len(getattr(self, split) or ()) for split in SPLITS}

    @property
    def for_folds(self) -> Split:
        """The training samples, with the validation samples that were taken from them."""
        train, validation = self.train, self.validation
        return train.joined(validation) if validation and validation.stored is train.stored else train

    @property
    def fit(self) -> Fit:
        return self.encoding.fit

    @property
    def value_scale(self) -> float:
        """What brings the values into 0..1; 1 for signals with no bound."""
        return 1 / (self.encoding.peak or 1)


def load(
    survey: DatasetInfo,
    targets: Targets,
    shape: Shape,
    *,
    fit: Fit = "stretch",
    validation: float | None = None,
    seed: int = 0,
    group: str | None = None,
    value_range: float | None = None,
    layout: str | None = None,
    raw: bool = False,
    encoding: Encoding | None = None,
    format_1: bool = False,
    progress: Progress | None = None,
) -> Dataset:
    """Decodes the data for an input of `shape` and splits it.

    `validation` is the share of the training data to validate on where the data has no such split of its
    own; 0 means none. `raw` says that the network rescales the values itself, so no origin is subtracted.
    `format_1` gives the splits that a run of that format began with. `encoding` is that of a model that
    is trained already.
    """
    if validation is not None and not 0 <= validation < 1:
        raise UsageError(f"validation is a share from 0 up to 1, not {validation}")
    if "train" not in survey.samples:
        raise DataError(f"{survey.name} has no labelled training data, only a {listed(survey.samples)} split")
    classes = targets.classes
    is_new = encoding is None
    if encoding is None:
        encoding = encoding_for(survey, tuple(shape), fit, "interleaved" if format_1 else layout)
        encoding = replace(encoding, origin=()) if raw or format_1 else encoding
        encoding = replace(encoding, headings=()) if format_1 else encoding
    decoded = decode(survey, encoding, targets, progress, settle_scale=is_new, value_range=value_range)
    splits, notes = (
        dict(decoded.splits),
        [*decoded.notes, *(_unlearnable(targets, decoded) if is_new and targets.are_classes else ())],
    )
    if format_1:
        group = NO_GROUPS
    else:
        found = without_leaks(grouped(splits, survey, group))
        splits, group = dict(found.splits), found.column or group
        notes += [*found.notes, *_final_test(splits)]
    held_out = "test" not in splits
    notes += _complete(splits, validation, seed, by_first_label=format_1)
    if held_out and splits["test"] and targets.are_classes:
        notes += _untested(splits, classes)
    return Dataset(
        survey.name,
        splits["train"],
        splits.get("validation") or None,
        in_full(splits["test"], decoded.encoding, progress) or None,
        classes,
        decoded.encoding,
        fingerprint(decoded.splits, classes),
        held_out,
        group,
        tuple(notes),
    )


def _unlearnable(targets: Targets, decoded: Decoded) -> list[str]:
    trained = set(np.unique(decoded.splits["train"].strata).tolist())
    untrained = [name for number, name in enumerate(targets.classes) if number not in trained]
    if untrained and (len(trained) < 2 or len(trained) < len(np.unique(targets.strata["train"]))):
        reasons = with_reasons(decoded.unreadable)
        raise DataError(f"no training sample of {listed(untrained)} can be read. {reasons}".strip())
    return [f"These classes have no training samples, so cannot be learned: {listed(untrained)}."] * bool(
        untrained
    )


def _final_test(splits: dict[SplitName, Split]) -> list[str]:
    """Samples that choose the epoch and calibrate the model cannot also test it."""
    if "test" in splits or "validation" not in splits:
        return []
    splits["test"] = splits.pop("validation")
    return ["The data's validation split is the final test, since it has no other."]


def _complete(
    splits: dict[SplitName, Split], validation: float | None, seed: int, by_first_label: bool
) -> list[str]:
    """Takes the splits that the data lacks out of its training split."""
    notes = []
    if "test" not in splits:
        splits["train"], splits["test"] = hold_out(splits["train"], by_first_label)
        notes.append(
            f"The data has no labelled test split, so {counted(len(splits['test']), 'sample')} are held out "
            "for testing, the same ones whatever the seed."
            if len(splits["test"])
            else "There are too few distinct samples to hold any out, so the model is not tested."
        )
    if validation == 0:
        splits.pop("validation", None)
    elif splits.get("validation"):
        notes.append("Validation uses the data's own validation split.")
    else:
        share = validation or VALIDATION_SHARE
        splits["train"], splits["validation"] = divide(splits["train"], share, seed, by_first_label)
        if not len(splits["validation"]):
            notes.append("There are too few distinct samples to validate on any.")
    return notes


def _untested(splits: Mapping[SplitName, Split], classes: Sequence[str]) -> list[str]:
    names = [classes[number] for number in np.setdiff1d(splits["train"].strata, splits["test"].strata)]
    return [f"These classes have too few distinct samples or groups to be tested: {listed(names)}."] * bool(
        names
    )


def fingerprint(splits: Mapping[SplitName, Split], classes: Sequence[str]) -> str:
    digest = xxh3_128(json.dumps([classes, {name: len(split) for name, split in splits.items()}]).encode())
    for split in splits.values():
        targets = split.target_keys if split.maps else split.targets
        digest.update(
            split.keys.astype("<u8").tobytes() + targets.astype(targets.dtype.newbyteorder("<")).tobytes()
        )
    return digest.hexdigest()
