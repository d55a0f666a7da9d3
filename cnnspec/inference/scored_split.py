"""Chooses the samples of some data that a trained model is scored on."""

from dataclasses import dataclass, replace

import numpy as np

from cnnspec.artifacts.card import ModelCard
from cnnspec.data.dataset import fingerprint
from cnnspec.data.decoding import decode, in_full
from cnnspec.data.encoding.profile import statistics
from cnnspec.data.info import DatasetInfo
from cnnspec.data.readers.group_column import NO_GROUPS
from cnnspec.data.samples import SPLITS, Array, Progress, SplitName
from cnnspec.data.similarity.marks import recognised
from cnnspec.data.splits.dividing import hold_out
from cnnspec.data.splits.groups import grouped
from cnnspec.data.splits.split import Split
from cnnspec.text import counted


@dataclass(frozen=True)
class Scored:
    name: str
    """`test`, `validation`, `held-out` or `all`."""
    split: Split
    seen: Array
    """Whether each sample is one that the model was trained or validated on."""
    notes: list[str]


def scoring_split(
    survey: DatasetInfo, card: ModelCard, progress: Progress | None, value_range: float | None = None
) -> Scored:
    """The data's test split; for the training data, what training held out; for any other, all of it."""
    name: SplitName = next(name for name in reversed(SPLITS) if name in survey.samples)
    # A format 1 run took its test samples out of the training split even beside a validation split.
    if name == "test" or card.format > 1:
        survey = replace(survey, splits={name: survey.splits[name]})
    decoded = decode(
        survey, card.encoding, card.task.encode(survey), progress, settle_scale=False, value_range=value_range
    )
    notes, is_same = list(decoded.notes), fingerprint(decoded.splits, card.classes) == card.data_fingerprint
    column = card.group if card.group in (NO_GROUPS, *survey.splits[name].columns) else None
    splits = decoded.splits if card.format == 1 else grouped(decoded.splits, survey, column).splits
    split, called = splits[name], "all" if name == "train" else str(name)
    seen = _seen(split, card, exactly=is_same)
    if card.held_out and "train" in splits and (held_out := _held_out(splits["train"], seen, card, is_same)):
        split, seen, called = held_out, np.zeros(len(held_out), bool), "held-out"
        notes.append(
            f"This is the training data, so only its {counted(len(split), 'held-out sample')} count."
        )
        if card.format == 1 and not is_same:
            notes[-1] += " It has changed since, so some of those may have been trained on."
    if card.profile:
        some = split.spread_indices()
        found = statistics(split.take(some), card.encoding)
        notes += card.profile.notes(found, lambda index: split.name(some[index]), card.encoding)
    whole = in_full(split, card.encoding, progress)
    return Scored(called, card.task.as_scored(whole), np.isin(whole.keys, split.keys[seen]), notes)


def _seen(split: Split, card: ModelCard, exactly: bool) -> Array:
    seen = np.isin(split.keys, card.seen["key"])
    return seen if exactly or card.format == 1 else seen | recognised(card.seen["mark"], split.thumbnails)


def _held_out(train: Split, seen: Array, card: ModelCard, is_same: bool) -> Split | None:
    """If this is the training data, in whatever encoding, the groups of it that the model has not seen."""
    if card.format == 1:
        is_training_data = 2 * np.isin(card.seen["key"], train.keys).sum() > len(card.seen)
        return hold_out(train, by_first_label=True)[1] if is_training_data else None
    if card.unlisted:
        return hold_out(train)[1] if is_same else None
    is_training_data = is_same or 2 * seen.sum() > len(card.seen)
    return train.subset(~np.isin(train.groups, train.groups[seen])) if is_training_data else None
