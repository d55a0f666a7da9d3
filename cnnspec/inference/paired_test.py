"""Whether two models that were scored on the same samples differ by more than chance."""

from collections.abc import Sequence
from math import erfc, sqrt

import numpy as np

from cnnspec.data.samples import Array

_MOST_EXACT = 20_000


def paired_p(gaps: Array, groups: Array) -> float:
    """The two-sided chance of so large a total, if each group's gap were as likely to go the other way.

    For right-or-wrong results on unrelated samples, this is McNemar's exact test.
    """
    sums = np.bincount(groups, gaps)
    sizes, total = np.abs(sums[sums != 0]), abs(float(sums.sum()))
    if not total:
        return 1.0
    if sizes.sum() > _MOST_EXACT or (sizes != np.rint(sizes)).any():
        return erfc(total / sqrt(2 * np.square(sizes).sum()))
    chances = np.ones(1)  # Of each sum of the gaps that go one way.
    for size in sizes.astype(int).tolist():
        chances = (np.pad(chances, (0, size)) + np.pad(chances, (size, 0))) / 2
    return min(1.0, 2 * float(chances[: round((sizes.sum() - total) / 2) + 1].sum()))


def holm(chances: Sequence[float]) -> list[float]:
    """p-values that allow for how many there are."""
    order, adjusted = np.argsort(chances), np.empty(len(chances))
    adjusted[order] = np.maximum.accumulate(np.array(chances)[order] * np.arange(len(chances), 0, -1))
    return [min(1.0, float(each)) for each in adjusted]
