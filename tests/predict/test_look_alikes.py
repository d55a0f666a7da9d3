"""What `evaluate` says of samples that are, or only look like, training samples."""

from importlib import import_module
from types import SimpleNamespace

import numpy as np
import pytest

from cnnspec.artifacts.card import ModelCard
from cnnspec.data.info import survey
from cnnspec.tasks.binding import Binding
from cnnspec.tasks.classification.scores import Answers
from tests.data.files import loaded

evaluation = import_module("cnnspec.inference.evaluate")


def sines(count, seed):
    generator, labels = np.random.default_rng(seed), np.arange(count) % 3
    phases = np.arange(64) * 0.3 * (labels[:, None] + 1) + 6.28 * generator.random((count, 1))
    return (np.sin(phases) + generator.normal(0, 0.05, phases.shape))[..., None], labels


TRAIN, TEST = sines(600, 0), sines(300, 1)


def evaluator(source, patch):
    """`evaluate` with the card of a model trained on `source`, which answers every sample rightly."""
    card = ModelCard.of(loaded(source), Binding.of(survey(source)).task, "dense classes", None)

    def score(split, _):
        ones = np.ones(len(split))
        return Answers(split.targets, split.targets, ones, ones).scores(card.classes, split.groups)

    patch.setattr(evaluation, "predictor_for", lambda _: SimpleNamespace(card=card, score=score))
    return lambda data: evaluation.evaluate(None, data)


@pytest.fixture
def evaluate(monkeypatch):
    return evaluator((TRAIN, TEST), monkeypatch)


def test_fresh_samples_only_look_alike(evaluate):
    said = " ".join(evaluate(sines(300, 2)).notes)
    assert "of these samples look like" in said and "trained on" not in said


def test_exact_copies_are_counted_apart(evaluate):
    train, (x, y) = loaded((TRAIN, TEST)).train, sines(300, 2)
    x[:5], y[:5] = train.take(range(5)), train.targets[:5]
    found = evaluate((x, y))
    said = " ".join(found.notes)
    assert "trained on 5 of" in said and f"{found.trained_on - 5} more look like" in said


def test_the_own_test_split_is_not_accused(evaluate):
    found = evaluate((TRAIN, TEST))
    assert (found.split, found.trained_on) == ("test", 0) and "flatters" not in " ".join(found.notes)


def test_another_test_split_is_still_checked(evaluate):
    assert evaluate((TRAIN, sines(300, 2))).trained_on > 0
