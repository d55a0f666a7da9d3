import json
import tracemalloc
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import cnnspec
from cnnspec.drawing.html import _environment
from cnnspec.tasks.classification.confusion import MOST_DRAWN, confusion_matrix
from cnnspec.tasks.classification.predictions import Predictions
from cnnspec.tasks.classification.scores import Answers, ClassificationScores
from cnnspec.tasks.classification.task import Classification
from cnnspec.tasks.run_summary import LabelCheck
from tests.report.outcomes import score


def test_scores_worked_by_hand():
    given = np.array([[0.8, 0.2, 0], [0.6, 0.4, 0], [0.3, 0.7, 0], [0.1, 0.9, 0]])
    scores = score(np.array([0, 0, 0, 1]), given, "abc")
    assert (scores.accuracy, scores.baseline) == (0.75, 0.75)
    assert scores.confusion.tolist() == [[2, 1, 0], [0, 1, 0], [0, 0, 0]]
    assert scores.loss == pytest.approx(-np.log(0.8 * 0.6 * 0.3 * 0.9) / 4)
    rows = [(each.precision, each.recall, each.f1, each.support) for each in scores.per_class]
    assert np.allclose(rows, [(1, 2 / 3, 0.8, 3), (0.5, 1, 2 / 3, 1), (0, 0, 0, 0)])
    assert scores.interval == pytest.approx((0.3006, 0.9544), abs=1e-4)
    assert scores.confidence == pytest.approx(0.75)


@pytest.mark.parametrize(("classes", "form"), [(3, list), (1000, list), (1001, dict)])
def test_json_reads_back(classes, form):
    generator = np.random.default_rng(0)
    labels, given = generator.integers(0, classes, 500), generator.dirichlet(np.ones(classes), 500)
    expected = np.zeros((classes, classes), int)
    np.add.at(expected, (labels, given.argmax(1)), 1)
    scores = Answers.of(labels, np.array_split(given, 7)).scores([str(n) for n in range(classes)])
    saved = json.loads(json.dumps(scores.to_json()))
    read = ClassificationScores.from_json(saved)
    assert isinstance(saved["confusion"], form) and read.to_json() == saved
    assert np.array_equal(read.confusion, expected)
    assert read.loss == pytest.approx(-np.log(given[np.arange(500), labels]).mean())


def test_scores_of_the_first_release_have_no_confidence():
    run = cnnspec.open_run(Path(__file__).parents[1] / "training/format1/finished")
    assert run.scores.confidence is None and "confidence" not in run._repr_html_()
    assert run.scores.confusion.tolist() == run.metrics["test"]["confusion"]


def test_ten_thousand_classes_need_no_square_array():
    labels = np.arange(10_000, dtype=np.int16)
    guesses = np.where(labels % 100, labels, 9999 - labels)
    batches = (np.float32(part[:, None] == labels) for part in np.split(guesses, 200))
    tracemalloc.start()
    try:
        scores = ClassificationScores.from_json(
            Answers.of(labels, batches).scores(labels.astype(str)).to_json()
        )
        matrix, commonest = confusion_matrix(scores), scores.commonest_confusions(1)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert (
        scores.accuracy == 0.99
        and [(a.name, b.name, n) for a, b, n in commonest] == [("0", "9999", 1)]
        and len(matrix) < 100_000
    )
    assert peak < len(labels) ** 2 / 2
    details = {"matrix": matrix, "drawn": MOST_DRAWN, "mistakes": [], "at_random": []}
    details |= {"explained": 0, "labels": LabelCheck(), "most_suspects": 0}
    template = _environment.get_template(Classification(()).template).module
    sections = template.sections(scores, details, None, SimpleNamespace(heated=lambda *_: []))
    assert "weakest 100 of 10,000" in sections


@pytest.mark.parametrize("top", [1, 3, 9])
def test_predictions_rank_equal_classes_in_order(top):
    given = np.random.default_rng(0).integers(0, 3, (300, 5)) / 10
    results = Predictions(["x"] * 300, given, "abcde", top, {}, ())
    expected = [sorted(zip("abcde", row, strict=True), key=lambda pair: -pair[1])[:top] for row in given]
    assert [list(each.top) for each in results] == expected


@pytest.mark.parametrize(
    ("outputs", "head"),
    [
        ([0.25, 0.75], "softmax"),
        ([0.75], "sigmoid"),
        ([np.log(3)], "logits"),
        ([500, 500 + np.log(3)], "logits"),
    ],
)
def test_every_head_gives_probabilities(outputs, head):
    assert np.allclose(
        Classification((), head)._probabilities(np.array([outputs])), [[0.25, 0.75]], atol=1e-4
    )
