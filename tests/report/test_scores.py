import numpy as np
import pytest

from cnnspec.data.model_card import probabilities
from cnnspec.report.scores import score


def test_scores_worked_by_hand():
    given = np.array([[0.8, 0.2, 0], [0.6, 0.4, 0], [0.3, 0.7, 0], [0.1, 0.9, 0]])
    scores = score(np.array([0, 0, 0, 1]), given, "abc")
    assert (scores.accuracy, scores.baseline) == (0.75, 0.75)
    assert scores.confusion.tolist() == [[2, 1, 0], [0, 1, 0], [0, 0, 0]]
    assert scores.loss == pytest.approx(-np.log(0.8 * 0.6 * 0.3 * 0.9) / 4)
    rows = [(each.precision, each.recall, each.f1, each.support) for each in scores.per_class]
    assert np.allclose(rows, [(1, 2 / 3, 0.8, 3), (0.5, 1, 2 / 3, 1), (0, 0, 0, 0)])
    assert scores.interval == pytest.approx((0.3006, 0.9544), abs=1e-4)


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
    assert np.allclose(probabilities(np.array([outputs]), head), [[0.25, 0.75]], atol=1e-4)
