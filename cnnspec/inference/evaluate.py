"""`cnnspec.evaluate` and `cnnspec.predict`."""

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from cnnspec.artifacts.card import ModelCard, model_path, read_card
from cnnspec.compiler.settings.reading import parse_setting
from cnnspec.data.info import survey
from cnnspec.data.samples import Array, Progress
from cnnspec.errors import DataError, RunError, UsageError
from cnnspec.inference.inputs import gather
from cnnspec.inference.scored_split import scoring_split
from cnnspec.runtime.named_download import download
from cnnspec.tasks.classification.predictions import Predictions
from cnnspec.tasks.classification.scores import Scores
from cnnspec.text import listed

if TYPE_CHECKING:
    from cnnspec.training.run import Run


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation(Scores):
    split: str
    """What was scored: `test`, `validation`, `held-out` or `all`."""
    notes: tuple[str, ...]
    trained_on: int = 0
    """How many of the scored samples the model was trained or validated on."""

    def to_json(self) -> dict[str, Any]:
        return super().to_json() | {
            "split": self.split,
            "trained_on": self.trained_on,
            "notes": list(self.notes),
        }

    def __repr__(self) -> str:
        return f"<Evaluation: accuracy {self.accuracy:.2%} on {self.samples:,} samples ({self.split})>"


def evaluate(
    run: "Run | str | os.PathLike[str]",
    data: Any,
    *,
    value_range: float | None = None,
    progress: Progress | None = None,
) -> Evaluation:
    """Scores a run, run folder or `.keras` file on a named set, a path or arrays.

    Data with a test split is scored on that, and the training data on what training held out of it.
    `value_range` is the value that stands for white in the data, where that is not clear.
    """
    card, open_model = _opened(run)
    scored = scoring_split(survey(data, download=download), card, progress, _stated(value_range))
    from cnnspec.runtime.models import split_answers

    split = scored.split
    answers = split_answers(open_model(), card, split, progress)
    scores = answers.scores(card.classes, split.groups)
    notes = [*scored.notes, *_flattery(scored.seen, answers.guesses == split.labels, card)]
    return Evaluation(
        **vars(scores), split=scored.name, notes=tuple(notes), trained_on=int(scored.seen.sum())
    )


def _flattery(seen: Array, right: Array, card: ModelCard) -> Iterator[str]:
    if seen.any():
        count = "some" if card.format == 1 else "all" if seen.all() else f"{seen.sum():,}"
        note = f"The model was trained on {count} of these samples, so this score flatters it."
        is_known = card.format > 1 and not seen.all()
        yield (
            f"{note} On the other {(~seen).sum():,}, its accuracy is {right[~seen].mean():.2%}."
            if is_known
            else note
        )


def _stated(value_range: float | None) -> float | None:
    return None if value_range is None else float(parse_setting("value_range", str(value_range)))


def predict(
    run: "Run | str | os.PathLike[str]",
    inputs: Any,
    *,
    top: int = 1,
    skip_unreadable: bool = False,
    value_range: float | None = None,
    progress: Progress | None = None,
) -> Predictions:
    """Labels image files, folders, data files, arrays or Pillow images: one of them, or a list.

    An unreadable file inside a folder is listed in the result's `unreadable`. One that is named by itself
    raises DataError, unless `skip_unreadable`, so that results line up with the paths that were given.
    `value_range` is the value that stands for white in the inputs, where that is not clear.
    """
    if top < 1:
        raise UsageError(f"top is a number of classes from 1 up, not {top}")
    card, open_model = _opened(run)
    found = gather(inputs, card.encoding, card.profile, _stated(value_range))
    with found.chunks(progress) as chunks:
        from cnnspec.runtime.models import class_probabilities

        probabilities = class_probabilities(open_model(), card, chunks, len(found))
    refused = [name for name in found.unreadable if name in found.named or not found.names]
    if refused and not skip_unreadable:
        raise DataError(f"cannot read {listed(f'{name} ({found.unreadable[name]})' for name in refused)}")
    return Predictions(found.names, probabilities, card.classes, top, found.unreadable, found.notes)


def _opened(run: "Run | str | os.PathLike[str]") -> tuple[ModelCard, Callable[[], Any]]:
    """The model opens later, so that a fault in the data is told without waiting for the framework."""
    if not isinstance(run, str | os.PathLike):
        if not hasattr(run, "card"):
            raise UsageError(f"give a Run, a run folder or a `.keras` file, not {type(run).__name__}")
        return run.card, lambda: run.model
    path = model_path(run)
    card = read_card(path)

    def open_model() -> Any:
        from cnnspec.runtime.models import load_model

        model = load_model(path)
        units = max(2, model.output_shape[-1])
        if model.input_shape[1:] != card.input_shape or units != len(card.classes):
            raise RunError(
                f"{path} is damaged: its model does not suit the input and classes that it records"
            )
        return model

    return card, open_model
