"""`cnnspec.evaluate`."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from cnnspec.artifacts.card import ModelCard
from cnnspec.artifacts.trained_model import open_model
from cnnspec.compiler.settings.reading import parse_value_range
from cnnspec.data.info import survey
from cnnspec.data.samples import Array, Progress
from cnnspec.inference.predictor import Predictor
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
    """How many of the scored samples the model was trained or validated on."""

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
        run: A `Run`, a run folder or a `.keras` file.
        data: A named set, a path, or arrays such as `(x, y)`.
        value_range: The value that stands for white in the data, where that is not clear.
        progress: Called with a label, the number done and the total.

    >>> run = cnnspec.train("dense 10 softmax", "digits", epochs=2)
    >>> cnnspec.evaluate(run, "digits").accuracy == run.test_accuracy
    True
    """
    predictor = Predictor(open_model(run))
    scored = scoring_split(
        survey(data, download=download), predictor.card, progress, parse_value_range(value_range)
    )
    scores = predictor.score(scored.split, progress)
    notes = (*scored.notes, *_flattery(scored.seen, scores, predictor.card))
    return Evaluation(scores, scored.name, notes, int(scored.seen.sum()))


def _flattery(seen: Array, scores: Scores, card: ModelCard) -> Iterator[str]:
    if seen.any():
        count = "some" if card.format == 1 else "all" if seen.all() else f"{seen.sum():,}"
        note, metric = (
            f"The model was trained on {count} of these samples, so this score flatters it.",
            card.task.metrics[0],
        )
        if card.format > 1 and not seen.all():
            score = metric.format(scores.score_of(~seen), 2)
            note += f" On the other {(~seen).sum():,}, its {metric.name} is {score}."
        yield note
