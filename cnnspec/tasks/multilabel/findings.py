"""The multi-label task's part of a report."""

from collections.abc import Sequence
from itertools import compress
from typing import Any

import numpy as np

from cnnspec.tasks import verdict
from cnnspec.tasks.run_summary import Findings, RunSummary
from cnnspec.text import counted

_FEW_OF_A_TAG = 20


def findings(run: RunSummary, classes: Sequence[str]) -> Findings:
    train, test, scores = run.dataset.train, run.dataset.test, run.scores
    details: dict[str, Any] = {}
    sentences = []
    if scores and test:
        chances, given = scores.each.shown
        wrong = np.flatnonzero((given != test.targets).any(axis=1))
        worst = wrong[np.argsort(-np.abs(chances - test.targets)[wrong].max(axis=1), kind="stable")]

        def marked(index: int) -> list[tuple[str, str, float]]:
            truth, own = test.targets[index], given[index]
            return [
                (
                    classes[tag],
                    "missed" if not own[tag] else "right" if truth[tag] else "extra",
                    chances[index, tag],
                )
                for tag in np.flatnonzero(truth | own)[:8]
            ]

        chosen = {
            "Surest mistakes": worst[: verdict.EXAMPLES].tolist(),
            "Random test samples": verdict.at_random(len(test)),
        }
        details = {"galleries": {title: [(i, marked(i)) for i in own] for title, own in chosen.items()}}
        weakest = [row for row in scores.weakest(3) if row["support"] and row["f1"] < 1]
        names = ", ".join(f"{verdict.named(row['name'])} (F1 {row['f1']:.0%})" for row in weakest)
        sentences.append(
            f"It gets every tag right on {scores.exact:.0%} of them."
            + f" The weakest {'tags are' if len(weakest) > 1 else 'tag is'} {names}." * bool(weakest)
        )
    counts = train.targets.sum(axis=0)
    rarest = int(counts.argmin())
    more = (
        f"Collect more of {verdict.named(classes[rarest])}, which has "
        f"{counted(int(counts[rarest]), 'training sample')}."
    )
    examples = [
        (index, ", ".join(compress(classes, train.targets[index])) or "(none)")
        for index in verdict.at_random(len(train))
    ]
    advice = [more] * bool(counts[rarest] < _FEW_OF_A_TAG)
    return verdict.findings(run, "giving every sample every tag", examples, details, sentences, advice)
