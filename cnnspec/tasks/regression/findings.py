"""Regression's part of a report."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from cnnspec.data.samples import Array
from cnnspec.drawing.charts import scatter_chart
from cnnspec.tasks import verdict
from cnnspec.tasks.run_summary import Findings, RunSummary
from cnnspec.text import amount

_MOST_CHARTS, _MOST_POINTS = 8, 1500
_WEAK_R2 = 0.1


def _in_words(values: Array) -> str:
    return " · ".join(map(amount, values[:4].tolist())) + " …" * (len(values) > 4)


def findings(run: RunSummary, columns: Sequence[str], deviation: Array) -> Findings:
    train, test, scores = run.dataset.train, run.dataset.test, run.scores
    rising = np.argsort(train.targets[:, 0], kind="stable")
    spread = rising[np.unique(np.linspace(0, len(train) - 1, verdict.EXAMPLES).astype(int))].tolist()
    details: dict[str, Any] = {}
    sentences = []
    if scores and test:
        answers, some = scores.each.shown, verdict.at_random(len(test), _MOST_POINTS)
        worst = np.argsort(-np.abs((answers - test.targets) / deviation).mean(axis=1), kind="stable")
        details = {
            "charts": [
                scatter_chart(name, test.targets[some, index].tolist(), answers[some, index].tolist())
                for index, name in enumerate(columns[:_MOST_CHARTS])
            ],
            "galleries": {
                title: [
                    (index, _in_words(test.targets[index]), _in_words(answers[index])) for index in indices
                ]
                for title, indices in (
                    ("Largest errors", worst[: verdict.EXAMPLES].tolist()),
                    ("Random test samples", some[: verdict.EXAMPLES]),
                )
            },
        }
        for row in scores.weakest(1):
            sentences.append(
                f"It explains {max(row['r2'], 0):.0%} of the variance of {verdict.named(row['name'])}"
                f"{', its weakest column' * (len(columns) > 1)}, and is off by {amount(row['mae'])} on "
                "average."
            )
    no_signal = (
        "On validation data it explains almost none of the variance. Check that a person could tell the "
        "value from a sample."
    )
    return verdict.findings(
        run,
        f"always giving the test samples' {'median' if len(columns) == 1 else 'mean'}",
        [(index, _in_words(train.targets[index])) for index in spread],
        details,
        sentences,
        [no_signal] * (run.kept.get("val_r2", 1) < _WEAK_R2),
    )
