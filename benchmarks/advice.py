"""Trains runs with a known fault, follows the first piece of each report's advice, and trains again.

Target: the advice helps on every run. Scores are on 2,000 images held out of the training set, which is
where the rules were tuned; `--test` scores on the test set instead.
"""

import argparse
import re
from collections import Counter
from html import unescape
from typing import NamedTuple

import numpy as np
from loading import load_classes
from processes import print_heading, print_row
from recipe import SMALL, arrays

import cnnspec
from cnnspec.data.info import survey
from cnnspec.language.diagnostics import apply_edits
from cnnspec.tasks.classification.advice import advice
from cnnspec.tasks.classification.verdict import fitness
from cnnspec.training.finish import summary_of
from cnnspec.training.plan import make_plan
from cnnspec.training.request import Request

NARROW = "conv 2 3 relu; pool max 2; conv 4 3 relu; pool max 4; dense classes softmax"


class Case(NamedTuple):
    spec: str
    data: str
    samples: int
    settings: dict
    rare: tuple = ()
    """Classes that keep one training sample in twenty."""


CASES = {
    "overfitting": Case(SMALL, "cifar10", 1500, {"optimizer": "adam", "epochs": 25}),
    "stopped early": Case(SMALL, "fashion_mnist", 1500, {"epochs": 20, "early_stop": "patience=1"}),
    "too short": Case(SMALL, "fashion_mnist", 3000, {"optimizer": "adam", "epochs": 2}),
    "too small a net": Case(NARROW, "fashion_mnist", 5000, {}),
    "rate too high": Case(SMALL, "fashion_mnist", 3000, {"optimizer": "adam lr=0.05"}),
    "imbalanced": Case(SMALL, "fashion_mnist", 6000, {"epochs": 4}, rare=(0, 2, 4, 5, 9)),
    "22 validation images": Case(SMALL, "mnist", 220, {"optimizer": "adam", "epochs": 30}),
}


def data_of(case, on_test):
    (x, y), held_out = arrays(case.data, case.samples)
    kept = ~np.isin(y, case.rare) | (np.arange(len(y)) % 20 == 0)
    if on_test:
        found = survey(case.data)
        test = load_classes(found, found.shape, validation=0).test
        held_out = test.take(np.arange(len(test))), test.targets
    return (x[kept], y[kept]), held_out


def follow(case, data, seed):
    """The verdict, the first advice, and the accuracy before and after it."""
    settings = case.settings | {"seed": seed}
    before = cnnspec.train(case.spec, data, **settings)
    plan = make_plan(Request.of(case.spec, data, settings))
    outcome = summary_of(plan, before)
    first = advice(outcome)[0]
    after = cnnspec.train(apply_edits(case.spec, first.edits), data, **(settings | first.settings))
    words = unescape(re.sub("</?code>", "`", first.text))
    return fitness(outcome), words, 100 * before.test_accuracy, 100 * after.test_accuracy


def tally(values):
    return " / ".join(f"{value} ({count})" for value, count in Counter(values).most_common())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--only", default="", help="the runs whose name has this text")
    parser.add_argument("--test", action="store_true", help="score on the test set")
    arguments = parser.parse_args()
    print_heading("run", "verdict", "first advice", "before", "after", "gain by seed")
    for name, case in CASES.items():
        if arguments.only in name:
            data = data_of(case, arguments.test)
            results = [follow(case, data, seed) for seed in range(arguments.seeds)]
            verdicts, words, before, after = zip(*results, strict=True)
            gains = ", ".join(f"{gain:+.1f}" for gain in np.subtract(after, before))
            scores = (f"{np.mean(part):.1f}" for part in (before, after))
            print_row(name, tally(verdicts), tally(words), *scores, gains)


if __name__ == "__main__":
    main()
