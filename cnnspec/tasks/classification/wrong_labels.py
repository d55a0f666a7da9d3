"""Finds labels that the other samples speak against, by a linear classifier that leaves each out in turn."""

from collections.abc import Sequence

import numpy as np

from cnnspec.data.parallel import one_blas_thread
from cnnspec.data.samples import Array
from cnnspec.tasks.classification.linear_head import solve_head
from cnnspec.tasks.run_summary import Doubt

_MOST_FEATURES = 256
_FEWEST_IN_A_CLASS = 5
_NEARLY_AS_GOOD = 0.03
_ODDS = 10
_LEAST_ACCURACY = 0.7
"""Most of what a worse judge doubts is its own mistake."""


@one_blas_thread()
def doubts(depths: Sequence[Array], labels: Array, is_unseen: Array, classes: Sequence[str]) -> list[Doubt]:
    """The likeliest first. Each of `depths` has a row of features for each sample, the shallowest first."""
    # A class of very few samples cannot be learned from the others, so all its labels would look wrong.
    judged = np.flatnonzero(np.bincount(labels)[labels] >= _FEWEST_IN_A_CLASS)
    present, own = np.unique(labels[judged], return_inverse=True)
    if len(present) < 2 or not (varied := [rows[judged] for rows in depths if np.ptp(rows[judged], 0).any()]):
        return []
    every = [
        solve_head([_reduced(rows)], own, np.ones(len(own)), len(present), len(present)).left_out
        for rows in varied
    ]
    # The deeper the layer, the more it has bent to fit wrong labels. So take the first that does well.
    fair = is_unseen[judged] if is_unseen[judged].any() else slice(None)
    scores = np.array([(logits.argmax(axis=1) == own)[fair].mean() for logits in every])
    if scores.max() < _LEAST_ACCURACY:
        return []
    logits = every[int(np.argmax(scores >= scores.max() - _NEARLY_AS_GOOD))]
    logits = logits - logits.max(axis=1, keepdims=True)
    against, sure = -logits[np.arange(len(own)), own], 1 / np.exp(logits).sum(axis=1)
    suspects = np.flatnonzero((against > np.log(_ODDS)) & (sure > 0.5))
    return [
        Doubt(int(judged[n]), classes[present[own[n]]], classes[present[logits[n].argmax()]], float(sure[n]))
        for n in suspects[np.argsort(-against[suspects], kind="stable")]
    ]


def _reduced(rows: Array) -> Array:
    """Along the directions that vary most, since the fit's time grows with the cube of their number."""
    if min(rows.shape) <= _MOST_FEATURES:
        return rows
    deviation = rows.std(axis=0)
    rows = (rows - rows.mean(axis=0)) / np.maximum(deviation, 1e-3 * deviation.mean())
    mixed = rows @ np.random.default_rng(0).standard_normal((rows.shape[1], _MOST_FEATURES), np.float32)
    return np.asarray(rows @ np.linalg.qr(rows.T @ mixed)[0])
