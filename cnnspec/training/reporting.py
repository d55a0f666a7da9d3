"""Gathers what `report.html` shows, and writes it."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from cnnspec.compiler.network import Network
from cnnspec.compiler.settings import Augment, TrainSettings
from cnnspec.data.dataset import Dataset
from cnnspec.data.model_card import ModelCard
from cnnspec.data.samples import Array
from cnnspec.report.outcome import Outcome
from cnnspec.report.run_page import run_page
from cnnspec.report.scores import Answers
from cnnspec.runtime.inspection import first_layer


def write_report(
    path: Path,
    *,
    network: Network,
    model: Any,
    card: ModelCard,
    dataset: Dataset,
    history: Sequence[Mapping[str, float]],
    settings: TrainSettings,
    augment: Augment | None,
    best_epoch: int,
    test_answers: Answers | None = None,
    test_probabilities: Array | None = None,
    safe_augment: Augment | None = None,
    has_recipe: bool = False,
) -> None:
    """`best_epoch` is the one whose weights `model` has, counted from 1."""
    if dataset.test and test_probabilities is not None:
        test_answers = Answers.of(dataset.test.labels, [test_probabilities])
    outcome = Outcome(
        network=network,
        dataset=dataset,
        history=history,
        kept_epoch=best_epoch,
        settings=settings,
        augment=augment or Augment(),
        scores=test_answers.scores(dataset.classes) if test_answers else None,
        has_recipe=has_recipe,
        safe_augment=safe_augment or Augment(),
    )
    first = first_layer(model, dataset.train.take([0])[0])
    path.write_text(run_page(outcome, card.spec, test_answers, first), "utf-8", errors="replace")
