"""Chooses the samples of some data that a trained model is scored on."""

from dataclasses import replace

import numpy as np

from cnnspec.data.dataset import Split, decode_as, fingerprint, hold_out, measure_splits
from cnnspec.data.model_card import ModelCard
from cnnspec.data.samples import SPLITS, Progress
from cnnspec.data.survey import Survey
from cnnspec.data.wording import counted


def scoring_split(survey: Survey, card: ModelCard, progress: Progress | None) -> tuple[str, Split, list[str]]:
    """The data's test split; for the training data, what training held out; for any other, all of it.

    Also gives what those samples are called, and notes for the user.
    """
    if "test" in survey.samples:
        survey = replace(survey, samples={"test": survey.samples["test"]})
    decoded = decode_as(survey, card.encoding, measure_splits(survey), card.classes, progress)
    splits, notes = decoded.splits, list(decoded.notes)
    marks = np.array([int(key, 16) for key in card.training_keys], np.uint64)
    if card.held_out and "train" in splits and 2 * np.isin(marks, splits["train"].keys).sum() > len(marks):
        held_out = hold_out(splits["train"])[1]
        if len(held_out):
            note = (
                f"This is the training data, so only its {counted(len(held_out), 'held-out sample')} count."
            )
            if fingerprint(splits, card.classes) != card.data_fingerprint:
                note += " It has changed since, so some of those may have been trained on."
            return "held-out", held_out, [*notes, note]
    name = next(name for name in reversed(SPLITS) if name in splits)
    if np.isin(marks, splits[name].keys).any():
        notes.append("The model was trained on some of these samples, so this score flatters it.")
    return "all" if name == "train" else name, splits[name], notes
