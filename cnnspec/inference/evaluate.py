"""`cnnspec.evaluate`."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from cnnspec.artifacts.card import ModelCard
from cnnspec.compiler.settings.reading import parse_value_range
from cnnspec.data.dataset import fingerprint
from cnnspec.data.decoding import decode
from cnnspec.data.info import DatasetInfo, survey
from cnnspec.data.readers.group_column import NO_GROUPS
from cnnspec.data.samples import Array, Progress
from cnnspec.errors import DataError
from cnnspec.inference.predictor import predictor_for
from cnnspec.inference.scored_split import scoring_split
from cnnspec.runtime.named_download import download
from cnnspec.tasks.base import Scores


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation:
    """It also has every attribute of its scores, such as `accuracy` and `per_class`."""

    scores: Scores
    split: str
    """What was scored: `test`, `validation`, `held-out` or `all`."""
    notes: tuple[str, ...]
    trained_on: int
    """How many of the scored samples the model was trained or validated on, or look like such samples."""

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "scores"), name)

    def to_json(self) -> dict[str, Any]:
        return self.scores.to_json() | {
            "split": self.split,
            "trained_on": self.trained_on,
            "notes": list(self.notes),
        }

    def __repr__(self) -> str:
        return f"<Evaluation: {self.scores.summary()}, on {self.scores.samples:,} samples ({self.split})>"


def evaluate(
    run: Any, data: Any, *, value_range: float | None = None, progress: Progress | None = None
) -> Evaluation:
    """Scores a trained model on labelled data.

    Data with a test split is scored on that, and the training data on what training held out of it.

    Args:
        run: A `Run`, an opened model, a run folder, or a `.onnx` or `.keras` file.
        data: A named set, a path, or arrays such as `(x, y)`.
        value_range: The value that stands for white in the data, where that is not clear.
        progress: Called with a label, the number done and the total.

    >>> run = cnnspec.train("dense 10 softmax", "digits", epochs=2)
    >>> cnnspec.evaluate(run, "digits").accuracy == run.test_accuracy
    True
    """
    predictor = predictor_for(run)
    card, found, white = (
        predictor.card,
        survey(data, predictor.card.stated, download=download),
        parse_value_range(value_range),
    )
    scored = scoring_split(found, card, progress, white)
    seen, exact = scored.seen, scored.seen & np.isin(scored.split.keys, card.seen["key"])
    may_be_unlisted = card.unlisted and scored.name != "held-out"
    if (may_be_unlisted or (seen & ~exact).any()) and _is_own_test_split(found, card, progress, white):
        seen, may_be_unlisted = exact, False
    scores = predictor.score(scored.split, progress)
    notes = (*scored.notes, *_flattery(seen, exact, scores, card))
    if may_be_unlisted:
        notes += (
            f"This file lists {len(card.seen):,} of its {len(card.seen) + card.unlisted:,} training samples, "
            "so others may be among these unnoticed. Its run folder lists them all.",
        )
    return Evaluation(scores, scored.name, notes, int(seen.sum()))


def _is_own_test_split(
    found: DatasetInfo, card: ModelCard, progress: Progress | None, value_range: float | None
) -> bool:
    """Then training has left out its near-copies, by a finer search than the model's marks allow."""
    if len(found.splits) > 1 and card.group != NO_GROUPS:
        with suppress(DataError):  # Splits that this model cannot read are not those it was trained on.
            targets = card.task.encode(found)
            decoded = decode(
                found, card.encoding, targets, progress, settle_scale=False, value_range=value_range
            )
            return fingerprint(decoded.splits, card.classes) == card.data_fingerprint
    return False


def _flattery(seen: Array, exact: Array, scores: Scores, card: ModelCard) -> Iterator[str]:
    sentences = []
    if exact.any():
        count = "some" if not card.lists_every_sample else "all" if exact.all() else f"{exact.sum():,}"
        sentences.append(f"The model was trained on {count} of these samples, so this score flatters it.")
    if alike := int((seen & ~exact).sum()):
        which = f"{alike:,} more" if exact.any() else f"{alike:,} of these samples"
        look = "looks like one" if alike == 1 else "look like ones"
        sentences.append(f"{which} {look} that the model has seen; any true copy flatters this score.")
    if sentences and card.lists_every_sample and not seen.all():
        metric = card.task.metrics[0]
        score = metric.format(scores.score_of(~seen), 2)
        sentences.append(f"On the other {(~seen).sum():,}, its {metric.name} is {score}.")
    if sentences:
        yield " ".join(sentences)
