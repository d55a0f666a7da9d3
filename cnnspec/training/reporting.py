"""Gathers what `report.html` shows, and writes it."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from cnnspec.compiler.network import Network
from cnnspec.compiler.settings import Augment, TrainSettings
from cnnspec.data.dataset import Dataset
from cnnspec.data.model_card import ModelCard
from cnnspec.data.samples import Array
from cnnspec.report.run_page import run_page
from cnnspec.report.scores import score
from cnnspec.report.verdict import Outcome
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
    test_probabilities: Array | None,
) -> None:
    """`best_epoch` is the one whose weights `model` has, counted from 1."""
    scores = None
    if dataset.test and test_probabilities is not None:
        scores = score(dataset.test.labels, test_probabilities, dataset.classes)
    outcome = Outcome(network, dataset, history, best_epoch, settings, augment or Augment(), scores)
    first = first_layer(model, dataset.train.take([0])[0])
    path.write_text(run_page(outcome, card.spec, test_probabilities, first), "utf-8", errors="replace")
