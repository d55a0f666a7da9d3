"""Data ready to train on: decoded, fitted to the input, and split."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from xxhash import xxh3_128

from cnnspec.data.encoding import Encoding, store_array
from cnnspec.data.fitting import FIT_VERBS, Fit, fitted_shape, layout_of
from cnnspec.data.image_cache import sizes_in_words, store_images
from cnnspec.data.labels import is_number, match_classes
from cnnspec.data.rows import Stored
from cnnspec.data.samples import Array, ArraySamples, ImageFiles, Progress, Samples, SplitName
from cnnspec.data.splitting import set_aside, shuffled_ranks
from cnnspec.data.survey import Survey
from cnnspec.data.values import IMAGE_VALUES, Values, measure
from cnnspec.data.wording import counted, listed, printable
from cnnspec.errors import DataError, UsageError
from cnnspec.layers.call import Shape

VALIDATION_SHARE = 0.1
TEST_SHARE = 0.15
MOST_HELD_OUT = 10_000
_NAMED_FILES = 20


@dataclass(frozen=True, eq=False)
class Split:
    """Some of the stored samples, with their classes. Splits share their storage."""

    labels: Array
    shape: Shape
    samples: Samples
    stored: Stored
    positions: Array
    """Where each of this split's samples is in `samples` and `stored`."""
    factor: float = 1.0

    def __len__(self) -> int:
        return len(self.positions)

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.stored.rows.dtype if self.factor == 1 else np.dtype(np.float32)

    @property
    def keys(self) -> Array:
        return np.asarray(self.stored.keys[self.positions])

    @property
    def identities(self) -> Array:
        return np.asarray(self.stored.identities[self.positions])

    def take(self, indices: ArrayLike) -> Array:
        """A new array of shape (len(indices), *shape): uint8 for images, else float32."""
        rows = self.stored.rows[self.positions[np.asarray(indices, np.intp)]].reshape(-1, *self.shape)
        return rows if self.factor == 1 else rows * np.float32(self.factor)

    def name(self, index: int) -> str:
        return self.samples.name(int(self.positions[index]))

    def subset(self, mask: Array) -> "Split":
        return replace(self, labels=self.labels[mask], positions=self.positions[mask])


@dataclass(frozen=True)
class Decoded:
    """The data's own splits, before any is divided."""

    splits: Mapping[SplitName, Split]
    encoding: Encoding
    unreadable: Mapping[str, str]
    notes: tuple[str, ...]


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
    notes: tuple[str, ...]

    @property
    def shape(self) -> Shape:
        return self.encoding.shape

    @property
    def fit(self) -> Fit:
        return self.encoding.fit

    @property
    def value_scale(self) -> float:
        """What brings the values into 0..1; 1 for signals with no bound."""
        return 1 / (self.encoding.peak or 1)


def load(
    survey: Survey,
    shape: Shape,
    *,
    fit: Fit = "stretch",
    validation: float | None = None,
    seed: int = 0,
    classes: Sequence[str] | None = None,
    progress: Progress | None = None,
) -> Dataset:
    """Decodes the data for an input of `shape` and splits it.

    `validation` is the share of the training data to validate on where the data has no such split of its
    own; 0 means none. `classes` numbers the labels in an order other than the data's.
    """
    if validation is not None and not 0 <= validation < 1:
        raise UsageError(f"validation is a share from 0 up to 1, not {validation}")
    if "train" not in survey.samples:
        raise DataError(f"{survey.name} has no labelled training data, only a {listed(survey.samples)} split")
    names = tuple(classes or survey.classes)
    if len(names) < 2:
        raise DataError(f"{survey.name} has only one class, {listed(names)}; a classifier needs two or more")
    decoded = decode(survey, tuple(shape), fit, names, progress)
    splits, notes = dict(decoded.splits), list(decoded.notes)
    trained = set(np.unique(splits["train"].labels).tolist())
    if untrained := [name for number, name in enumerate(names) if number not in trained]:
        if len(trained) < 2 or len(trained) < len(np.unique(survey.labels["train"])):
            reasons = (f"{name} ({reason})" for name, reason in decoded.unreadable.items())
            raise DataError(
                f"no training sample of {listed(untrained)} can be read. {listed(reasons)}".strip()
            )
        notes.append(f"These classes have no training samples, so cannot be learned: {listed(untrained)}.")
    notes += duplicate_notes(splits)
    held_out = "test" not in splits
    if held_out:
        splits["train"], splits["test"] = hold_out(splits["train"])
        notes.append(
            f"The data has no labelled test split, so {counted(len(splits['test']), 'sample')} are held out "
            "for testing, the same ones whatever the seed."
            if len(splits["test"])
            else "There are too few distinct samples to hold any out, so the model is not tested."
        )
    if validation == 0:
        splits.pop("validation", None)
    elif "validation" in splits:
        notes.append("Validation uses the data's own validation split.")
    else:
        splits["train"], splits["validation"] = _divide(splits["train"], validation or VALIDATION_SHARE, seed)
        if not len(splits["validation"]):
            notes.append("There are too few distinct samples to validate on any.")
    return Dataset(
        survey.name,
        splits["train"],
        splits.get("validation") or None,
        splits.get("test") or None,
        names,
        decoded.encoding,
        fingerprint(decoded.splits, names),
        held_out,
        tuple(notes),
    )


def decode(
    survey: Survey, shape: Shape, fit: Fit, classes: Sequence[str], progress: Progress | None
) -> Decoded:
    """Every split of the data, on the scale of the first."""
    if fit not in FIT_VERBS:
        raise UsageError(f"fit is one of {', '.join(FIT_VERBS)}, not {fit!r}")
    first = next(iter(survey.samples.values()))
    if isinstance(first, ArraySamples):
        picture_shape = fitted_shape(layout_of(first.shape, shape).shape, shape)
    elif len(shape) == 3 and shape[-1] in (1, 3, 4):
        picture_shape = shape
    else:
        picture_shape = fitted_shape(survey.shape, shape)
    values = measure_splits(survey)
    peak = next(iter(values.values())).peak(picture=len(picture_shape) > 2)
    return decode_as(survey, Encoding(shape, picture_shape, fit, peak), values, classes, progress)


def measure_splits(survey: Survey) -> dict[SplitName, Values]:
    return {
        split: IMAGE_VALUES if isinstance(samples, ImageFiles) else measure(samples)
        for split, samples in survey.samples.items()
    }


def decode_as(
    survey: Survey,
    encoding: Encoding,
    values: Mapping[SplitName, Values],
    classes: Sequence[str],
    progress: Progress | None,
) -> Decoded:
    numbers, notes = _renumbering(survey.classes, classes)
    as_bytes = all(each.fits_bytes and each.factor_to(encoding.peak) == 1 for each in values.values())
    splits, unreadable = {}, dict(survey.missing)
    for split, samples in survey.samples.items():
        if isinstance(samples, ImageFiles):
            factor = encoding.image_factor()
            stored = store_images(samples, encoding, split, progress)
        else:
            factor, stored = 1.0, store_array(samples, encoding, values[split], as_bytes, progress)
            notes += encoding.array_notes(samples, values[split])
        problems = {samples.name(index): reason for index, reason in stored.unreadable.items()}
        if not len(usable := stored.usable):
            reasons = (f"{name} ({reason})" for name, reason in problems.items())
            raise DataError(f"no image of the {split} split can be read: {listed(reasons)}")
        unreadable |= problems
        splits[split] = Split(
            numbers[survey.labels[split][usable]], encoding.shape, samples, stored, usable, factor
        )
    if sizes := [
        split.stored.sizes[split.positions] for split in splits.values() if split.stored.sizes is not None
    ]:
        notes.append(encoding.fitting_note(sizes_in_words(np.concatenate(sizes))))
    if unreadable:
        reasons = (f"{name} ({reason})" for name, reason in unreadable.items())
        rest = " `cnnspec check --data … --json` lists them all." if len(unreadable) > _NAMED_FILES else ""
        notes.append(
            f"Skipped {counted(len(unreadable), 'unreadable file')}: {listed(reasons, _NAMED_FILES)}.{rest}"
        )
    return Decoded(splits, encoding, unreadable, tuple(dict.fromkeys(filter(None, [*survey.notes, *notes]))))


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


def hold_out(train: Split) -> tuple[Split, Split]:
    """The rest and a test part. No seed changes it, so that runs can be compared."""
    return _divide(train, min(TEST_SHARE, MOST_HELD_OUT / len(train)), seed=None)


def _divide(split: Split, share: float, seed: int | None) -> tuple[Split, Split]:
    ranks = split.keys if seed is None else shuffled_ranks(split.keys, seed)
    aside = set_aside(split.labels, split.identities, ranks, share)
    return split.subset(~aside), split.subset(aside)


def shared_samples(splits: Mapping[SplitName, Split]) -> dict[tuple[SplitName, SplitName], Array]:
    """For each pair of splits that overlap, the indices in the second of samples that the first has too."""
    shared = {
        (first, second): np.flatnonzero(np.isin(splits[second].identities, splits[first].identities))
        for first, second in combinations(splits, 2)
    }
    return {pair: indices for pair, indices in shared.items() if len(indices)}


def duplicate_notes(splits: Mapping[SplitName, Split]) -> list[str]:
    notes = []
    for (first, second), indices in shared_samples(splits).items():
        names = listed((splits[second].name(index) for index in indices), 3)
        notes.append(
            f"The {second} split shares {counted(len(indices), 'identical sample')} with the {first} split "
            f"({names}); duplicates flatter the {second} accuracy."
        )
    if train := splits.get("train"):
        _, first_copy, group = np.unique(train.identities, return_index=True, return_inverse=True)
        if copies := len(train) - len(first_copy):
            notes.append(
                f"The training data has {counted(copies, 'duplicate')}; copies stay on one side of a split."
            )
        if len(conflicts := np.flatnonzero(train.labels != train.labels[first_copy][group])):
            pairs = (
                f"{train.name(first_copy[group[index]])} and {train.name(index)}"
                for index in conflicts.tolist()
            )
            notes.append(f"Identical samples have different labels: {listed(pairs, 3)}.")
    return notes


def fingerprint(splits: Mapping[SplitName, Split], classes: Sequence[str]) -> str:
    digest = xxh3_128(json.dumps([classes, {name: len(split) for name, split in splits.items()}]).encode())
    for split in splits.values():
        digest.update(split.keys.astype("<u8").tobytes() + split.labels.astype("<i4").tobytes())
    return digest.hexdigest()
