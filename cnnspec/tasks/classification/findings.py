"""Classification's part of a report."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from cnnspec.tasks.classification.advice import advice
from cnnspec.tasks.classification.confusion import MOST_DRAWN, confusion_matrix
from cnnspec.tasks.classification.verdict import verdict
from cnnspec.tasks.run_summary import Findings, RunSummary

_PICTURES = 22
_MOST_EXAMPLES = 110
_EXPLAINED = 6


def findings(run: RunSummary, classes: Sequence[str]) -> Findings:
    labels, each = run.dataset.train.targets, max(1, 3 * _PICTURES // 2 // len(classes))
    order = np.random.default_rng(0).permutation(len(labels))
    examples = [
        (index, name)
        for number, name in enumerate(classes[:_MOST_EXAMPLES])
        for index in order[labels[order] == number][:each].tolist()
    ]
    details: dict[str, Any] = {}
    if run.scores:
        answers = run.scores.answers
        wrong = np.flatnonzero(answers.guesses != answers.labels)
        details = {
            "matrix": confusion_matrix(run.scores),
            "drawn": MOST_DRAWN,
            "mistakes": wrong[np.argsort(-answers.confidences[wrong], kind="stable")[:_PICTURES]].tolist(),
            "explained": _EXPLAINED,
            "labels": run.labels,
            "most_suspects": 2 * _PICTURES,
            "at_random": np.random.default_rng(0).permutation(run.scores.samples)[:_PICTURES].tolist(),
        }
    return Findings(verdict(run), [piece.text for piece in advice(run)], examples, details)
